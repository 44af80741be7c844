package live

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/collector"
)

// errChanged ends a session whose survey no longer holds.
var errChanged = errors.New("the node has changed")

// session is one attachment to a node, on three connections. The main stream carries notifications
// and, while the budget allows, MONITOR. Otherwise a second stream opens MONITOR in short windows.
// The control connection asks questions.
type session struct {
	*node
	can Abilities
	// windowNews wakes the planner of windows.
	windowNews chan struct{}

	// mu guards the rest, and the node.
	mu     sync.Mutex
	survey Survey
	// continuous is true while the main stream's leases include MONITOR; sampled turns true once
	// the last of those has ended. windowOpen is true while the second stream has a lease.
	continuous, sampled, windowOpen bool
	missesSampled                   bool
	// seenCost is the share of a core that MONITOR took while it was last on.
	seenCost meter
	bursts   burstTable
	// The totals since the last report of the state.
	watched, listened, spent time.Duration
	reported                 time.Time
	coverage, missCoverage   meter
	cost                     meter
}

func (n *node) newSession(survey Survey) *session {
	s := &session{node: n, can: survey.Abilities, survey: survey, windowNews: make(chan struct{}, 1), reported: time.Now()}
	s.continuous = s.mayMonitor() && s.affordable(1) && s.monitorBudget.level(time.Now()) > 0
	s.sampled = s.mayMonitor() && !s.continuous
	return s
}

func (n *node) attach(ctx context.Context, control *control, survey Survey) error {
	s := n.newSession(survey)
	s.warnOfGaps()

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.follow(ctx, &mainPlan{session: s}) })
	group.Go(func() error { return s.openWindows(ctx) })
	group.Go(func() error { return s.poll(ctx, control) })
	return group.Wait()
}

// mayMonitor reports whether MONITOR is allowed, wanted and safe.
func (s *session) mayMonitor() bool {
	return s.can.Monitor && !s.source.opts.NoMonitor && (s.survey.Guarded() || s.source.opts.Unguarded)
}

// expectedCost is the share of a core that MONITOR would take if it were on.
func (s *session) expectedCost() float64 {
	if !s.survey.Info.Known {
		return s.seenCost.rate()
	}
	return s.survey.Info.MonitorCost()
}

// affordable reports whether MONITOR could stay on within the given part of the budget.
func (s *session) affordable(part float64) bool {
	return s.monitorBudget.unlimited() || s.expectedCost() <= part*s.monitorBudget.share
}

func (s *session) notifications() notifications {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.survey.flags
}

// learnFlags takes in what the events prove of a server that hides its flags.
func (s *session) learnFlags(misses, evictions bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	misses = misses && !s.source.opts.BesideCapture
	if flags := &s.survey.flags; !flags.known && (misses && !flags.misses() || evictions && !flags.evictions()) {
		flags.infer('m', misses)
		flags.infer('e', evictions)
		s.report()
	}
}

func (s *session) observeStamp(stamp collector.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.offset.observe(stamp, time.Now())
}

func (s *session) serverTime() collector.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return collector.TimeOf(time.Now()).Add(-s.offset.shift())
}

// charge books the cost of a batch that took the given bytes, and reports whether that has
// overdrawn the budget so far that the leases in flight must not run their course.
func (s *session) charge(b *collector.Batch, l lease, bytes int, now time.Time) (overdrawn bool) {
	const overdraft = 5 * time.Millisecond
	notifications := bytes / notificationSize
	if l.monitor {
		notifications = 0
		for i := range b.Events {
			if e := &b.Events[i]; e.Outcome == collector.Miss || e.Flags&collector.Notified != 0 {
				notifications++
			}
		}
		commands := float64(b.Commands)
		cost := s.survey.Info.printCost(commands, float64(bytes-notifications*notificationSize)-smallLine*(commands+leaseLines))
		s.monitorBudget.spend(cost, now, l.focus)
		s.spent += cost
		s.seenCost.add(cost.Seconds(), 0, time.Second)
	}
	cost := time.Duration(notifications) * notificationCost
	s.notificationBudget.spend(cost, now, false)
	s.spent += cost
	return l.monitor && s.monitorBudget.level(now) < -overdraft
}

// leaseLines is about how many lines' worth of bytes a lease's own replies take.
const leaseLines = 6

// forward puts a batch on drover's clock, leaves out what another node reports, and sends it on.
func (s *session) forward(b *collector.Batch, now time.Time) *collector.Batch {
	s.offset.correct(b.Events, now)
	if s.survey.Info.Replica && s.source.place().PrimaryWatched {
		b.KeepOnlyReads()
	}
	return s.send(b)
}

// dither turns a weight into whole numbers with the right mean.
type dither float64

func (d *dither) next(weight float64) uint32 {
	whole, rest := math.Modf(float64(*d) + weight)
	*d = dither(rest)
	return uint32(whole)
}

func (s *session) wakeWindows() {
	select {
	case s.windowNews <- struct{}{}:
	default:
	}
}
