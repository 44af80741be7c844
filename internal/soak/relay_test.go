//go:build soak

package soak

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/internal/shop"
)

// relay copies PostgreSQL's log to the file that drover follows, with the times of a wrong clock.
type relay struct {
	path  string
	from  *os.File
	clock wrongClock
	// executed counts the shop's statements, and others the driver's own.
	executed, others atomic.Int64

	mu sync.Mutex
	to *os.File
}

func newRelay(t *testing.T, source string) *relay {
	from, err := os.Open(source)
	must(t, err)
	_, err = from.Seek(0, io.SeekEnd)
	must(t, err)
	r := &relay{path: filepath.Join(t.TempDir(), "postgresql.log"), from: from}
	must(t, r.open())
	t.Cleanup(func() { _ = errors.Join(r.from.Close(), r.to.Close()) })
	return r
}

func (r *relay) open() (err error) {
	r.to, err = os.OpenFile(r.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	return err
}

func (r *relay) start(t *testing.T) {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		in, line := bufio.NewReader(r.from), ""
		for shop.Sleep(t.Context(), 50*time.Millisecond) == nil {
			var lines strings.Builder
			for {
				part, err := in.ReadString('\n')
				if line += part; err != nil {
					break
				}
				lines.WriteString(r.pass(line))
				line = ""
			}
			r.mu.Lock()
			if _, err := r.to.WriteString(lines.String()); err != nil {
				t.Errorf("relay the log: %v", err)
			}
			r.mu.Unlock()
		}
	})
}

// pass counts a line, and moves its time.
func (r *relay) pass(line string) string {
	stamp, rest := line[:min(len(line), len(time.DateTime))], line[min(len(line), len(time.DateTime)):]
	at, err := time.Parse(time.DateTime, stamp)
	if err != nil {
		return line
	}
	skew := time.Duration(r.clock.steady.Load())
	if strings.Contains(rest, "  execute ") {
		r.executed.Add(1)
		skew = r.clock.next() // so that a wild time is a statement's
	} else if strings.Contains(rest, "  statement: ") {
		r.others.Add(1)
	}
	return at.Add(skew).Format(time.DateTime) + rest
}

func (r *relay) rename() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return errors.Join(os.Rename(r.path, r.path+".1"), r.to.Close(), r.open())
}

func (r *relay) copyTruncate() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	content, err := os.ReadFile(r.path)
	_ = os.Remove(r.path + ".1") // as logrotate does, so that the copy is a new file
	return errors.Join(err, os.WriteFile(r.path+".1", content, 0o600), r.to.Truncate(0))
}
