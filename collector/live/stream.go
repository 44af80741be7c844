package live

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
	"github.com/drover/drover/collector/live/safety"
	"github.com/drover/drover/collector/monitor"
)

const (
	// After a read of less than trickle bytes, the next waits for gather. Otherwise a quiet server
	// costs a wake-up and a batch for every command.
	trickle = 4 << 10
	gather  = 2 * time.Millisecond
	// idleTick is how late a server with nothing to do ends a lease.
	idleTick = 110 * time.Millisecond
	// printStall is the least time for which a large command keeps the server silent.
	printStall = 15 * time.Millisecond
)

// errQuit ends a stream whose turn could be ended only with its connection. Nothing is wrong with the node.
var errQuit = errors.New("the stream has quit")

// driver decides what a stream carries, and takes what it sees. The session's lock is held for each call.
type driver interface {
	// next returns the turn that is wanted, and when to ask again. busy says that an earlier one is on.
	next(now time.Time, busy bool) (t turn, again time.Duration)
	began(t turn, now time.Time)
	ended(lasted time.Duration, now time.Time)
	// missed gives a time for which the stream was off against the driver's wish.
	missed(gap time.Duration)
	// caughtUp says that all that the server sent before the given time has been taken.
	caughtUp(to time.Time)
	// stamp gives the server's time on a line of drover's own.
	stamp(at collector.Time)
	// take gets each batch, with the bytes that were read for it. urgent has next called at once.
	take(b *collector.Batch, t turn, bytes int, now time.Time) (empty *collector.Batch, urgent bool)
}

// stream is one connection. It is the reader's input, so all of it runs on one goroutine.
type stream struct {
	*session
	driver driver
	news   <-chan struct{}
	done   <-chan struct{}
	conn   *conn
	reader *monitor.Reader
	// prompt is true for windows, whose every millisecond counts.
	prompt bool

	outbox [][]string
	// awaited has a function for each command that has not been answered.
	awaited []func(refusal error)
	// wanted is the last turn sent, if any, and current the one that the replies have reached.
	wanted  *turn
	current turn
	beganAt time.Time
	// due is when to ask the driver again.
	due time.Time
	// leases counts those in flight, which last until leasedUntil. The last was sent at renewed.
	leases               int
	leasedUntil, renewed time.Time
	quitting             bool

	bytes         int
	lastStamp     collector.Time
	heard, pinged time.Time
	trickling     bool
	err           error
}

// follow reads the node as the driver says, on one connection after another, until one fails.
func (s *session) follow(ctx context.Context, d driver, news <-chan struct{}) error {
	_, prompt := d.(*windowDriver)
	var quitAt time.Time
	for {
		c, err := s.source.dial(ctx)
		if err != nil {
			return err
		}
		st := &stream{session: s, driver: d, news: news, done: ctx.Done(), conn: c, prompt: prompt}
		if err = st.greet(); err == nil {
			if !quitAt.IsZero() {
				s.locked(func() { d.missed(time.Since(quitAt)) })
			}
			err = st.run(ctx)
		}
		c.close()
		if quitAt = time.Now(); !st.quitting || !errors.Is(err, errQuit) && !isHangUp(err) {
			return err
		}
	}
}

// greet learns by what name CLIENT LIST knows the connection.
func (s *stream) greet() error {
	name := "addr=" + s.conn.LocalAddr().String()
	if s.can.RESP3 {
		hello, err := s.conn.do(command.OwnHello, "3")
		if err != nil {
			return err
		}
		name = "id=" + field(hello.items, "id")
	}
	s.locked(func() { s.own.add(name, s.prompt) })
	return nil
}

func (s *stream) run(ctx context.Context) error {
	s.heard = time.Now()
	s.reader = monitor.NewReader(s, monitor.Options{
		Node: s.source.Name(), NullMarkers: s.source.opts.NullMarkers, Live: true,
		OnReply: s.onReply, OnOwn: s.onOwn, OnTimeout: func() error { return nil }, Clock: s.serverTime,
		OnUnparsed: func(line uint64) { s.source.log.Warn("Skipped a line that cannot be read", "line", line) },
	})
	err := s.reader.Run(ctx, s.deliver)
	// A flood, or a stall of drover's own, has a backlog before the end.
	if err = cmp.Or(s.err, err, io.EOF); s.current.monitor && !s.quitting && isHangUp(err) && time.Since(s.heard) >= printStall {
		s.locked(func() { s.beforeDrop = s.survey.Info })
	}
	s.finish()
	return err
}

// Read does what is due between reads, then waits for the stream. It times out once for each heartbeat of silence.
func (s *stream) Read(p []byte) (int, error) {
	if s.trickling && !s.prompt {
		time.Sleep(gather)
	}
	heartbeat, began := s.source.timing.heartbeat, time.Now()
	for {
		if s.err == nil {
			s.err = s.steer(time.Now())
		}
		if s.err != nil {
			return 0, s.err
		}
		// If drover itself stood still, the answer may be waiting in the socket, so it gets one more whole heartbeat.
		wait, overdue := heartbeat, len(s.awaited) > 0 && min(time.Since(s.heard), time.Since(s.pinged)) > s.source.timing.silence
		if s.mayAsk() && !overdue {
			wait = min(wait, max(time.Until(s.due), time.Millisecond))
		}
		if !s.current.isOn() && len(s.awaited) == 0 {
			s.rest(wait)
			continue
		}
		if err := s.conn.SetReadDeadline(time.Now().Add(wait)); err != nil {
			return 0, err
		}
		n, err := s.conn.in.Read(p)
		if s.trickling = n > 0 && n < min(trickle, len(p)); n > 0 {
			s.heard, s.bytes = time.Now(), s.bytes+n
		}
		if n == 0 && isTimeout(err) && overdue {
			s.err = silenceError{}
		} else if n > 0 || !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(began) >= heartbeat {
			return n, err
		}
	}
}

// silenceError is a timeout that the reader does not pass over.
type silenceError struct{}

func (silenceError) Error() string   { return "the stream has gone silent" }
func (silenceError) Timeout() bool   { return true }
func (silenceError) Temporary() bool { return false }

// rest waits while nothing can arrive.
func (s *stream) rest(wait time.Duration) {
	select {
	case <-time.After(wait):
	case <-s.news:
		s.due = time.Time{}
	case <-s.done:
		s.err = context.Canceled
	}
}

func (s *stream) mayAsk() bool { return s.leases < leasesInFlight && !s.quitting }

// steer brings the connection in line with what the driver wants, and keeps up the heartbeat.
func (s *stream) steer(now time.Time) error {
	select {
	case <-s.news:
		s.due = time.Time{}
	default:
	}
	for s.mayAsk() && !now.Before(s.due) {
		s.mu.Lock()
		s.learnFlags(s.reader.Misses(), s.reader.Evictions())
		s.reader.SetMisses(s.survey.flags.misses() && s.current.subscribe)
		t, again := s.driver.next(now, s.leases > 0 || s.current.isOn() || s.wanted != nil && s.wanted.isOn() && s.wanted.lease == 0)
		s.mu.Unlock()
		if s.due = now.Add(again); t.lease > 0 || s.wanted == nil || t != *s.wanted {
			s.change(t, now)
		}
	}
	if len(s.awaited) == 0 && now.Sub(s.pinged) >= s.source.timing.heartbeat {
		// A refusal, too, shows that the connection is alive.
		s.queue([]string{command.OwnPing}, func(error) { s.catchUp(now) })
	}
	if len(s.outbox) == 0 {
		return nil
	}
	commands := s.outbox
	s.outbox, s.pinged = nil, now
	return s.conn.send(commands...)
}

func (s *stream) change(t turn, now time.Time) {
	if last := s.wanted; last != nil && last.isOn() && last.lease == 0 {
		if s.end(); s.quitting {
			return
		}
	}
	commands := t.commands(s.can)
	for i, args := range commands {
		begins, ends := i == opener(commands), t.lease > 0 && i == len(commands)-1
		s.queue(args, func(refusal error) {
			if refusal != nil && t.isOn() {
				s.fail(args[0], refusal)
			} else if begins {
				s.begin(t)
			} else if ends {
				s.leases--
				s.finish()
				s.catchUp(time.Now())
			}
		})
	}
	if t.lease > 0 {
		s.renew(t.lease, now)
	}
	s.wanted = &t
}

// renew books a lease that is about to be sent.
func (s *stream) renew(span time.Duration, now time.Time) {
	covered := leasesInFlight * span
	if s.leases > 0 {
		covered += idleTick
	}
	if gap := now.Sub(s.renewed) - covered; gap > 0 && s.wanted != nil && s.wanted.lease > 0 {
		s.locked(func() { s.driver.missed(gap) })
	}
	if s.leasedUntil.Before(now) {
		s.leasedUntil = now
	}
	s.leases, s.renewed, s.leasedUntil = s.leases+1, now, s.leasedUntil.Add(span)
	s.due = s.leasedUntil.Add(-leasesInFlight * span) // a server that does not block must not be flooded
}

// end ends a turn that stands. RESET keeps the connection but logs it out, which a user who has logged in
// by certificate cannot undo. QUIT works for everyone, and everywhere.
func (s *stream) end() {
	login := s.conn.loginCommand()
	if !s.can.Reset || s.conn.hasCertificate && login == nil {
		s.quitting = true
		s.queue([]string{command.OwnQuit}, func(error) { s.err = cmp.Or(s.err, errQuit) })
		return
	}
	s.queue([]string{command.OwnReset}, func(refusal error) {
		s.fail(command.OwnReset, refusal)
		s.finish()
	})
	if login != nil {
		s.queue(login, func(refusal error) { s.fail(command.OwnAuth, refusal) })
	}
	if s.can.RESP3 {
		s.queue([]string{command.OwnHello, "3"}, func(refusal error) { s.fail(command.OwnHello, refusal) })
	}
}

func (s *stream) queue(args []string, answered func(refusal error)) {
	s.outbox, s.awaited = append(s.outbox, args), append(s.awaited, answered)
}

// fail ends the stream at a refusal: the node's role or slots, or drover's rights, have changed. The
// first is the cause of those behind it.
func (s *stream) fail(name string, refusal error) {
	if refusal != nil && s.err == nil {
		s.err = commandError{strings.ToUpper(name), refusal}
	}
}

func (s *stream) onReply(r monitor.Reply) {
	if len(s.awaited) == 0 || len(r.Items) > 0 && string(r.Items[0]) == "pmessage" {
		return
	}
	var refusal error
	if r.IsError() {
		refusal = newServerError(string(r.Text))
	}
	answered := s.awaited[0]
	s.awaited = append(s.awaited[:0], s.awaited[1:]...)
	answered(refusal)
}

func (s *stream) onOwn(bytes int, at collector.Time) {
	s.bytes -= bytes // whoever sent it has paid for it
	if s.prompt && s.current.monitor {
		s.locked(func() { s.driver.stamp(at) })
	}
}

func (s *stream) begin(t turn) {
	if s.err != nil {
		return
	}
	s.reader.Flush()
	s.reader.SetMonitoring(t.monitor)
	s.current, s.beganAt = t, time.Now()
	if t.monitor {
		s.due = time.Time{}
	}
	s.locked(func() {
		s.reader.SetMisses(s.survey.flags.misses() && t.subscribe)
		s.driver.began(t, s.beganAt)
	})
}

func (s *stream) finish() {
	s.reader.SetMonitoring(false)
	s.reader.Flush()
	if s.current.isOn() {
		s.locked(func() {
			s.learnFlags(s.reader.Misses(), s.reader.Evictions())
			s.driver.ended(time.Since(s.beganAt), time.Now())
		})
	}
	if s.current = (turn{}); s.wanted != nil && !s.wanted.isOn() {
		s.due = time.Time{}
	}
}

func (s *stream) catchUp(to time.Time) {
	s.reader.Flush()
	s.locked(func() { s.driver.caughtUp(to) })
}

func (s *stream) deliver(b *collector.Batch) *collector.Batch {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if stamp := s.reader.LastTime(); stamp != s.lastStamp {
		s.lastStamp = stamp
		s.offset.observe(stamp, now)
	}
	large := s.current.monitor && (s.reader.TakeLongestScript() >= safety.LongScript || holdsLargeCommand(b, s.bytes))
	if large {
		s.guard.SawLargeCommand(now)
		s.judge(now)
	}
	b, urgent := s.driver.take(b, s.current, s.bytes, now)
	if s.bytes = 0; urgent || large {
		s.due = time.Time{}
	}
	return b
}

// holdsLargeCommand looks at a batch that took the given bytes. Only one long line makes those many,
// and it can take four for each of the command's.
func holdsLargeCommand(b *collector.Batch, bytes int) bool {
	for i := 0; bytes >= safety.LargeCommand && i < len(b.Events); i++ {
		if b.Events[i].Size >= safety.LargeCommand {
			return true
		}
	}
	return bytes >= 4*safety.LargeCommand
}
