package live

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
)

const (
	maxWaitingProbes = 64
	probeACL         = "+pttl +select ~*"
	// longestTTL keeps a deadline within the range of collector.Time.
	longestTTL = 100 * 365 * 24 * time.Hour
	// PTTL answers these in place of milliseconds.
	noTTL, noKey = -1, -2
)

// Probe asks for the TTL of a key; the answer comes in the stream as an OpTTL event. It never
// blocks, and any goroutine may call it. It reports false if the question is not taken: too many
// are waiting, or the server has refused one.
func (s *Source) Probe(key collector.KeyRef) bool {
	if s.probesRefused.Load() || key.Node != "" && key.Node != s.Name() {
		return false
	}
	select {
	case s.probes <- key:
		return true
	default:
		return false
	}
}

// answer is what PTTL said of a key, and when.
type answer struct {
	key    collector.KeyRef
	millis int64
	at     time.Time
}

func (c *control) probe(ctx context.Context, key collector.KeyRef) (answer, bool) {
	if c.source.probesRefused.Load() {
		return answer{}, false
	}
	wasOpen := c.conn != nil
	millis, err := c.askTTL(ctx, key)
	if wasOpen && c.conn == nil { // the server may have closed it for being idle
		millis, err = c.askTTL(ctx, key)
	}
	if refusal, ok := errors.AsType[serverError](err); ok && refused(err) && hasCode(err, "NOPERM", "ERR") {
		// Only the code is logged: the rest of a refusal may quote the key.
		code, _, _ := strings.Cut(string(refusal), " ")
		c.source.probesRefused.Store(true)
		c.source.log.Warn("Redis refused PTTL or SELECT, so a key is forecast only once drover has seen it written. "+
			"To forecast older keys too, add these ACL rules and restart drover: "+probeACL, "answer", code)
	}
	return answer{key, millis, time.Now()}, err == nil
}

func (c *control) askTTL(ctx context.Context, key collector.KeyRef) (millis int64, _ error) {
	if key.DB != c.db {
		if _, err := c.do(ctx, command.OwnSelect, strconv.FormatUint(uint64(key.DB), 10)); err != nil {
			return 0, err
		}
		c.db = key.DB
	}
	r, err := c.do(ctx, command.OwnPTTL, key.Key)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(strings.Join(r.items, " "), 10, 64)
}

// batch holds the answer. It may have overtaken events, so it does not move time on.
func (a answer) batch() *collector.Batch {
	b := &collector.Batch{}
	e := b.Add([]byte(a.key.Key), nil)
	e.Op, e.Hash, e.DB, e.Outcome = collector.OpTTL, a.key.Hash, a.key.DB, collector.Hit
	e.Time = collector.TimeOf(a.at).Add(-idleLag)
	switch {
	case a.millis == noKey:
		e.Outcome = collector.Miss
	case a.millis != noTTL:
		e.TTL = time.Duration(min(a.millis, longestTTL.Milliseconds()))*time.Millisecond + idleLag
	}
	return b
}
