package live

import (
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/collector/monitor"
)

// process tells one run of a server from the next. Either field is zero if the server hides it.
type process struct {
	runID string
	// connID is the number of drover's connection. A process counts its connections upwards.
	connID uint64
}

// identify asks on the stream's own connection, so the answer is of the process that is watched.
func identify(c *conn, hello reply) (process, error) {
	var p process
	if i := slices.Index(hello.items, "id"); i >= 0 && i+1 < len(hello.items) {
		p.connID, _ = strconv.ParseUint(hello.items[i+1], 10, 64)
	}
	info, err := c.do(monitor.OwnInfo, "server")
	if err != nil && !refused(err) {
		return p, err
	}
	_, rest, _ := strings.Cut(strings.Join(info.items, ""), "\nrun_id:")
	p.runID, _, _ = strings.Cut(rest, "\r")
	return p, nil
}

// replaces reports whether p is certainly a newer process than old. Without run ids, it misses one
// that has already taken more connections than old had when drover attached.
func (p process) replaces(old process) bool {
	if p.runID != "" && old.runID != "" {
		return p.runID != old.runID
	}
	return p.connID != 0 && p.connID <= old.connID
}
