package live

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
	"github.com/drover/drover/collector/live/keysample"
	"github.com/drover/drover/collector/live/plan"
)

// poll follows the node's load, role and flags, answers probes and samples keys, until ctx ends. Whether the
// node is up is for the main stream to judge, so failures are passed over.
//
// What the server has refused is seldom asked again, as each refusal lands in its error counts.
func (s *session) poll(ctx context.Context, c *control) error {
	defer context.AfterFunc(ctx, c.interrupt)()
	if s.source.opts.HotKeys {
		var ranking sync.WaitGroup
		ctx, stop := context.WithCancel(ctx)
		defer ranking.Wait()
		defer stop()
		ranking.Go(func() { s.rankKeys(ctx) })
	}
	recheck := time.NewTicker(s.source.timing.recheck)
	defer recheck.Stop()
	nextPage := time.NewTimer(0)
	defer nextPage.Stop()
	probes, probeGap := s.source.probes, (<-chan time.Time)(nil)
	var flushes flushCount
	s.countCalls(s.readCalls(ctx, c), &flushes, true)
	for polls := 0; ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-recheck.C:
			polls++
			calls := s.readCalls(ctx, c)
			if err := s.recheck(ctx, c, polls); err != nil {
				return err
			}
			s.countCalls(calls, &flushes, false)
			s.locked(func() {
				s.measure(time.Now())
				s.report()
			})
		case key := <-probes:
			s.answerProbe(ctx, c, key)
			probes, probeGap = nil, time.After(s.source.timing.probeGap)
		case <-probeGap:
			probes = s.source.probes
		case <-nextPage.C:
			nextPage.Reset(s.sampleKeys(ctx, c))
		case <-s.source.requestNews:
			signal(s.windowNews)
		}
	}
}

// expectMisses is for keys whose TTL is about to be asked.
func (s *session) expectMisses(hashes ...uint64) {
	s.locked(func() {
		if !s.continuous { // MONITOR shows whose miss it is
			s.source.ownMisses.expect(time.Now(), hashes...)
		}
	})
}

func (s *session) answerProbe(ctx context.Context, c *control, key collector.KeyRef) {
	s.expectMisses(key.Hash)
	a, ok := c.probe(ctx, key, &s.keys)
	s.mu.Lock()
	defer s.mu.Unlock()
	if ok {
		s.send(a.batch())
	}
	if !ok || a.millis != keysample.NoKey {
		s.source.ownMisses.claim(key.Hash, time.Now())
	}
}

func (s *session) recheck(ctx context.Context, c *control, polls int) error {
	const retryEvery = 10
	s.mu.Lock()
	survey := s.survey
	s.mu.Unlock()
	wasReplica, retry := survey.Info.Replica, polls%retryEvery == 0
	if survey.Info.Known || retry && !survey.Info.at.IsZero() {
		if fresh, err := c.readInfo(ctx, survey.Info); err == nil && fresh.Known {
			survey.Info = fresh
			s.source.tell(fresh)
		} else if err == nil {
			survey.Info.Known, survey.Info.tellsMemory, survey.Info.refusal = false, false, fresh.refusal
		}
	}
	if survey.flags.known {
		if fresh, err := c.readNotifications(ctx); err == nil && fresh.known {
			survey.flags.flags = fresh.flags
		}
	}
	if survey.LimitKnown {
		c.readLimit(ctx, &survey)
	}
	if !s.source.opts.NoMonitor {
		survey.monitors.read(ctx, c, &survey)
	}
	s.locked(func() { survey.OtherMonitors = survey.monitors.others(s.own) })
	if survey.lacksLease() && (retry || survey.LeaseRefusal == nil || hasCode(survey.LeaseRefusal, "CLUSTERDOWN")) {
		if key, refusal, err := c.findLease(ctx, &survey); err == nil {
			survey.lease, survey.LeaseRefusal = key, refusal
		}
	}

	s.locked(func() {
		if !survey.flags.known {
			survey.flags = s.survey.flags
		}
		s.survey = survey
		s.plan.SetLoad(survey.Info.Load)
		s.judge(time.Now())
	})
	if survey.Info.Replica != wasReplica {
		return errChanged
	}
	_ = s.setFlags(ctx, c) // the next poll tries again
	return nil
}

// flushCount is the server's own count of flushes, when it was last asked.
type flushCount struct {
	calls uint64
	at    time.Time
}

func (s *session) countsFlushes() bool {
	return s.survey.Info.Known && !s.survey.Info.Replica && !s.continuous && !s.source.opts.BesideCapture
}

// readCalls returns nil if the node does not tell.
func (s *session) readCalls(ctx context.Context, c *control) *calls {
	var known bool
	if s.locked(func() { known = s.survey.Info.Known }); !known || c.hidesCalls {
		return nil
	}
	r, err := c.do(ctx, command.OwnInfo, "commandstats")
	c.hidesCalls = hasCode(err, "ERR", "NOPERM")
	calls := parseCalls(strings.Join(r.items, ""))
	if calls != nil {
		s.source.sent.addOthers(*calls)
	}
	return calls
}

// countCalls takes in the node's own counts while MONITOR is not on all the time. They bound the estimates,
// and show the flushes, which send no notification.
func (s *session) countCalls(calls *calls, last *flushCount, first bool) {
	var needed bool
	if s.locked(func() { needed = s.survey.Info.Known && (first || !s.continuous) && !s.source.opts.BesideCapture }); !needed {
		*last = flushCount{}
	}
	if !needed || calls == nil {
		return
	}
	s.locked(func() {
		s.writeCalls = &calls.writes
		if info := s.survey.Info; info.tellsLookups {
			s.plan.Count(plan.Counts{Commands: info.theirs.commands, Reads: info.theirs.lookups, Writes: calls.writes})
		}
		if s.countsFlushes() && !last.at.IsZero() && calls.flushes > last.calls {
			s.sendEvent(collector.OpFlush, collector.AllDatabases, last.at)
		}
	})
	*last = flushCount{calls.flushes, time.Now()}
}
