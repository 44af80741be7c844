package live

import (
	"cmp"
	"context"
	"io"
	"os"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/monitor"
)

const (
	// After a read of less than trickle bytes, the next waits for gather. Otherwise a quiet server
	// costs a wake-up and a batch for every command.
	trickle = 4 << 10
	gather  = 2 * time.Millisecond
)

// stream is one attached connection. It is the reader's input, so all of it runs on one goroutine.
type stream struct {
	node   *node
	conn   *conn
	reader *monitor.Reader

	flags    notifications
	readings chan notifications
	answers  chan answer

	heard     time.Time
	trickling bool
	// pinged is when the last PING left. While it is unanswered, pingTime is the server's time then.
	pinged   time.Time
	pingTime collector.Time
	waiting  bool
}

func newStream(n *node, c *conn) *stream {
	s := &stream{node: n, conn: c, readings: make(chan notifications), answers: make(chan answer, maxWaitingProbes), heard: time.Now()}
	s.reader = monitor.NewReader(s, monitor.Options{
		Node:        n.source.Name(),
		NullMarkers: n.source.opts.NullMarkers,
		Live:        true,
		OnReply:     s.pong,
		OnTimeout:   s.checkAlive,
		OnUnparsed:  func(line uint64) { n.source.log.Warn("Skipped a line that cannot be read", "line", line) },
		Clock:       s.now,
	})
	s.reader.SetMonitoring(true)
	return s
}

// run reads until the connection fails or ctx ends.
func (s *stream) run(ctx context.Context) error {
	return cmp.Or(s.reader.Run(ctx, s.deliver), io.EOF)
}

func (s *stream) setFlags(flags notifications) {
	s.flags = flags
	s.reader.SetMisses(flags.misses())
	s.node.see(flags)
}

func (s *stream) now() collector.Time {
	s.node.clock.observe(s.reader.LastTime())
	return s.node.clock.now()
}

// Read does what is due between reads, then waits for the stream for one heartbeat at most.
func (s *stream) Read(p []byte) (int, error) {
	select {
	case flags := <-s.readings:
		s.setFlags(flags)
	default:
	}
	if !s.flags.known {
		if flags := inferred(s.reader.Misses(), s.reader.Evictions()); flags != s.flags {
			s.setFlags(flags)
		}
	}
	for len(s.answers) > 0 {
		s.deliverAnswer(<-s.answers)
	}
	if s.trickling {
		time.Sleep(gather)
	}
	if err := s.ping(); err != nil {
		return 0, err
	}
	if err := s.conn.SetReadDeadline(time.Now().Add(s.node.source.timing.heartbeat)); err != nil {
		return 0, err
	}
	n, err := s.conn.in.Read(p)
	if s.trickling = n > 0 && n < min(trickle, len(p)); n > 0 {
		s.heard = time.Now()
	}
	return n, err
}

// ping sends a PING when no command has been seen for a heartbeat. The answer shows that the
// connection is alive, and its MONITOR line gives the server's time with no event still in flight.
func (s *stream) ping() error {
	heartbeat := s.node.source.timing.heartbeat
	if s.waiting || time.Since(s.pinged) < heartbeat || time.Since(s.node.clock.arrived) < heartbeat {
		return nil
	}
	s.pinged, s.pingTime, s.waiting = time.Now(), s.now(), true
	return s.conn.send([]string{monitor.OwnPing})
}

// pong takes the answer to a PING. A refusal adds no line, but still proves that everything from
// before the PING has arrived.
func (s *stream) pong(reply monitor.Reply) {
	s.waiting = false
	if reply.IsError() {
		s.reader.Flush()
		s.node.advance(s.pingTime)
	}
}

func (s *stream) checkAlive() error {
	limit := s.node.source.timing.silence
	// Silence with no PING out means that drover itself stood still.
	if s.waiting && time.Since(s.heard) > limit && time.Since(s.pinged) > limit/2 {
		return os.ErrDeadlineExceeded
	}
	return nil
}

func (s *stream) deliver(b *collector.Batch) *collector.Batch {
	b.Until = s.reader.LastTime()
	s.node.clock.observe(b.Until)
	return s.node.sink(b)
}
