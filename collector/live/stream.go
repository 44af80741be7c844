package live

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
	"github.com/drover/drover/collector/monitor"
)

const (
	// After a read of less than trickle bytes, the next waits for gather. Otherwise a quiet server
	// costs a wake-up and a batch for every command.
	trickle = 4 << 10
	gather  = 2 * time.Millisecond
)

// errHangUp ends a stream at once, by closing its connection. Nothing is wrong with the node.
var errHangUp = errors.New("the stream was ended early")

// planner decides what a stream watches, and takes what it sees.
type planner interface {
	// next returns the lease to queue, or how long to wait before asking again.
	next(inFlight int) (l lease, wait time.Duration)
	// wake is signalled when the answer of next may have changed.
	wake() <-chan struct{}
	began(l lease)
	// ended gives the time that l really lasted, and how long the stream was off before it.
	ended(l lease, lasted, gap time.Duration)
	// take gets each batch, with the bytes that were read for it.
	take(b *collector.Batch, l lease, bytes int) (empty *collector.Batch, err error)
}

// stream is one connection. It is the reader's input, so all of it runs on one goroutine.
type stream struct {
	*session
	plan   planner
	conn   *conn
	reader *monitor.Reader
	done   <-chan struct{}

	// queued holds the leases in flight, the current one first.
	queued  []lease
	current lease
	ended   lease
	// beganAt is by drover's clock. firstStamp and lastEnd are by the server's, and zero without MONITOR.
	beganAt             time.Time
	firstStamp, lastEnd collector.Time
	lastStamp           collector.Time

	bytes         int
	heard, pinged time.Time
	// unanswered is true until a server without leases has shown that the streams are on.
	unanswered bool
	trickling  bool
	stalls     int
	err        error
}

// follow reads the node as plan says, on one connection after another, until one fails.
func (s *session) follow(ctx context.Context, plan planner) error {
	for {
		c, err := s.source.dial(ctx)
		if err != nil {
			return err
		}
		st := &stream{session: s, plan: plan, conn: c, done: ctx.Done(), heard: time.Now()}
		st.reader = monitor.NewReader(st, monitor.Options{
			Node: s.source.Name(), NullMarkers: s.source.opts.NullMarkers, Live: true,
			OnReply: st.onReply, OnOwn: st.onOwn, OnTimeout: st.checkAlive, Clock: s.serverTime,
			OnUnparsed: func(line uint64) { s.source.log.Warn("Skipped a line that cannot be read", "line", line) },
		})
		err = cmp.Or(st.reader.Run(ctx, st.deliver), io.EOF)
		c.close()
		if len(st.queued) > 0 && !st.beganAt.IsZero() {
			st.finishLease()
		}
		if !errors.Is(err, errHangUp) {
			return err
		}
	}
}

// Read does what is due between reads, then waits for the stream.
func (s *stream) Read(p []byte) (int, error) {
	if s.trickling && !s.current.focus {
		time.Sleep(gather)
	}
	timeout, renew := s.source.timing.heartbeat, s.renewLeases
	if !s.can.Leases() {
		renew = s.renewByHand
	}
	if s.err == nil {
		s.err = renew()
	}
	if s.err != nil {
		return 0, s.err
	}
	if !s.can.Leases() {
		timeout = min(timeout, s.current.span-time.Since(s.beganAt))
	}
	if err := s.conn.SetReadDeadline(time.Now().Add(max(timeout, time.Millisecond))); err != nil {
		return 0, err
	}
	n, err := s.conn.in.Read(p)
	if s.trickling = n > 0 && n < min(trickle, len(p)); n > 0 {
		s.heard, s.bytes = time.Now(), s.bytes+n
	}
	return n, err
}

// renewLeases keeps leases queued on the server. With none in flight, it waits until there is one.
func (s *stream) renewLeases() error {
	var commands [][]string
	for len(s.queued) < leasesInFlight {
		l, ok, err := s.nextLease()
		if err != nil {
			return err
		}
		if !ok {
			break
		}
		s.queued, commands = append(s.queued, l), append(commands, l.commands(s.conn, s.can)...)
	}
	if commands == nil {
		return nil
	}
	s.pinged = time.Now()
	return s.conn.send(commands...)
}

func (s *stream) nextLease() (l lease, ok bool, err error) {
	for {
		l, wait := s.plan.next(len(s.queued))
		if wait == 0 || len(s.queued) > 0 {
			l.asked = time.Now()
			return l, wait == 0, nil
		}
		select {
		case <-time.After(wait):
		case <-s.plan.wake():
		case <-s.done:
			return l, false, context.Canceled
		}
		s.heard, s.lastEnd = time.Now(), 0
	}
}

// renewByHand plays leases on a server that cannot end them: drover hangs up when their time is over.
func (s *stream) renewByHand() error {
	if len(s.queued) == 0 {
		l, _, err := s.nextLease()
		if err != nil {
			return err
		}
		s.queued, s.unanswered = append(s.queued, l), true
		s.beginLease()
		s.pinged = time.Now()
		return s.conn.send(append(l.opening(s.conn, s.can), []string{command.OwnPing})...)
	}
	if time.Since(s.beganAt) >= s.current.span {
		s.finishLease()
		l, wait := s.plan.next(0)
		if wait > 0 || l.monitor != s.current.monitor {
			return errHangUp
		}
		s.queued = append(s.queued, l)
		s.beginLease()
	}
	if heartbeat := s.source.timing.heartbeat; time.Since(s.heard) >= heartbeat && time.Since(s.pinged) >= heartbeat {
		s.pinged = time.Now()
		return s.conn.send([]string{command.OwnPing})
	}
	return nil
}

func (s *stream) onReply(r monitor.Reply) {
	if s.unanswered && !r.IsError() {
		s.unanswered = false
		s.plan.began(s.current)
	}
	switch {
	case r.IsError():
		// A refused PING still shows that the connection is alive. Anything else means that the node's
		// role or drover's rights have changed. The first error is the cause of those behind it.
		if s.err == nil && (s.can.Leases() || s.can.Ping) {
			s.err = newServerError(string(r.Text))
		}
	case !s.can.Leases() || len(s.queued) == 0:
	case r.Type == '%':
		s.beginLease()
	case string(r.Text) == "RESET":
		s.finishLease()
	}
}

func (s *stream) onOwn(name []byte, at collector.Time) {
	if s.firstStamp == 0 && string(name) == command.OwnWait {
		s.firstStamp = at
	}
}

func (s *stream) beginLease() {
	s.reader.Flush()
	s.current, s.beganAt, s.firstStamp = s.queued[0], time.Now(), 0
	s.reader.SetMonitoring(s.current.monitor)
	s.reader.SetMisses(s.notifications().misses() && s.can.Subscribe)
	if !s.unanswered {
		s.plan.began(s.current)
	}
}

func (s *stream) finishLease() {
	s.reader.Flush()
	s.learnFlags(s.reader.Misses(), s.reader.Evictions())
	lasted, gap, end := time.Since(s.beganAt), time.Duration(0), collector.Time(0)
	if s.firstStamp != 0 {
		end = s.reader.LastTime()
		if !s.can.Ping {
			end = max(end, s.firstStamp.Add(s.current.span))
		}
		if stamped := end.Sub(s.firstStamp); s.current.couldSpan(stamped) {
			lasted = stamped
		}
		if stamped := s.firstStamp.Sub(s.lastEnd); s.lastEnd != 0 && s.ended.couldSpan(stamped) {
			gap = stamped
		}
	}
	s.ended = s.current
	s.queued, s.beganAt, s.lastEnd = append(s.queued[:0], s.queued[1:]...), time.Time{}, end
	s.observeClock()
	s.plan.ended(s.current, lasted, gap)
}

func (s *stream) observeClock() {
	if stamp := s.reader.LastTime(); stamp != s.lastStamp {
		s.lastStamp = stamp
		s.observeStamp(stamp)
	}
}

func (s *stream) checkAlive() error {
	// If drover itself stood still, the answer may be waiting in the socket.
	limit := s.source.timing.silence
	if s.stalls++; time.Since(s.heard) < limit {
		s.stalls = 0
	}
	if s.stalls > 1 {
		return os.ErrDeadlineExceeded
	}
	return nil
}

func (s *stream) deliver(b *collector.Batch) *collector.Batch {
	s.observeClock()
	b, err := s.plan.take(b, s.current, s.bytes)
	s.bytes, s.err = 0, cmp.Or(s.err, err)
	return b
}
