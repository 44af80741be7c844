package live

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/live/plan"
	"github.com/drover/drover/collector/live/safety"
)

// errChanged ends a session whose survey no longer holds.
var errChanged = errors.New("the node has changed")

// session is one attachment to a node, on three connections. The main stream carries notifications
// and, while the budget allows, MONITOR. Otherwise a second stream opens MONITOR in short windows.
// The control connection asks questions.
type session struct {
	*node
	can Abilities
	// These tell a stream to ask its driver again.
	mainNews, windowNews chan struct{}

	// mu guards the rest, and the node.
	mu      sync.Mutex
	survey  Survey
	limits  safety.Node
	verdict safety.Verdict
	own     ownClients
	// These say what the main stream carries: MONITOR, or the notifications that go with windows.
	isAttached, continuous, sampled bool
	// The totals since the last report of the state.
	watched, listened      time.Duration
	reported               time.Time
	coverage, missCoverage plan.Meter
	cost                   plan.Meter
	// writeCalls is the node's own count, as last read.
	writeCalls *uint64
}

func (n *node) newSession(survey Survey) *session {
	now := time.Now()
	s := &session{
		node: n, can: survey.Abilities, survey: survey, reported: now,
		mainNews: make(chan struct{}, 1), windowNews: make(chan struct{}, 1),
	}
	s.keys.failures, s.keys.notBefore = 0, now
	s.plan.Attach(survey.Info.Load, now)
	s.judge(now)
	return s
}

func (n *node) attach(ctx context.Context, control *control, survey Survey) error {
	s := n.newSession(survey)
	if err := s.setFlags(ctx, control); err != nil {
		return err
	}
	s.judge(time.Now())

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.follow(ctx, &mainDriver{session: s}, s.mainNews) })
	group.Go(func() error { return s.openWindows(ctx) })
	group.Go(func() error { return s.poll(ctx, control) })
	err := group.Wait()
	if _, inStream := errors.AsType[commandError](err); inStream && s.isAttached && (refused(err) || hasCode(err, "MASTERDOWN", "TRYAGAIN")) {
		return errChanged // a slot has moved, or a right is gone: a new survey finds what is left
	}
	return err
}

func (s *session) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// learnFlags takes in what the events prove of a server that hides its flags.
func (s *session) learnFlags(misses, evictions bool) {
	misses = misses && !s.source.opts.BesideCapture
	if flags := &s.survey.flags; !flags.known && (misses && !flags.misses() || evictions && !flags.evictions()) {
		flags.infer('m', misses)
		flags.infer('e', evictions)
		s.report()
	}
}

func (s *session) serverTime() collector.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return collector.TimeOf(time.Now()).Add(-s.offset.shift())
}

// forward puts a batch on drover's clock, leaves out what another node reports, and sends it on.
func (s *session) forward(b *collector.Batch, now time.Time) *collector.Batch {
	s.offset.correct(b.Events, now)
	if s.survey.Info.Replica && s.source.place().PrimaryWatched {
		b.KeepOnlyReads()
	}
	return s.send(b)
}

func signal(news chan<- struct{}) {
	select {
	case news <- struct{}{}:
	default:
	}
}
