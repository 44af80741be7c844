package live

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
)

// poll follows the node's load, role and flags, and answers probes, until ctx ends. Whether the
// node is up is for the main stream to judge, so failures are passed over.
//
// It sets no flags: whoever turns them off while drover is attached has a reason. What the server
// has refused is not asked again, as each refusal lands in its error counts.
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
	var flushes flushCount
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-recheck.C:
			if err := s.recheck(ctx, c); err != nil {
				return err
			}
			s.lookForFlush(ctx, c, &flushes)
		case key := <-s.source.probes:
			s.answerProbe(ctx, c, key)
			pause(ctx, s.source.timing.probeGap)
		case <-s.source.lookNews:
			s.wakeWindows()
		}
	}
}

func (s *session) answerProbe(ctx context.Context, c *control, key collector.KeyRef) {
	s.mu.Lock()
	if !s.continuous { // MONITOR shows whose miss it is
		s.source.ownMisses.expect(key.Hash, time.Now())
	}
	s.mu.Unlock()
	a, ok := c.probe(ctx, key)
	s.mu.Lock()
	defer s.mu.Unlock()
	if ok {
		s.send(a.batch())
	}
	if !ok || a.millis != noKey {
		s.source.ownMisses.claim(key.Hash, time.Now())
	}
}

func (s *session) recheck(ctx context.Context, c *control) error {
	s.mu.Lock()
	info, flags := s.survey.Info, s.survey.flags
	s.mu.Unlock()
	wasReplica := info.Replica
	if info.Known {
		if fresh, err := c.readInfo(ctx, info); err == nil && fresh.Known {
			info = fresh
			s.source.tell(info)
		}
	}
	if flags.known {
		if fresh, err := c.readNotifications(ctx); err == nil && fresh.known {
			flags.flags = fresh.flags
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.survey.Info = info; flags.known {
		s.survey.flags = flags
	}
	if info.Replica != wasReplica {
		return errChanged
	}
	if s.state.Up {
		s.measure(time.Now())
		s.warnOfGaps()
		s.report()
	}
	return nil
}

// flushCount is the server's own count of flushes, when it was last asked.
type flushCount struct {
	calls uint64
	at    time.Time
}

// lookForFlush finds the flushes that happen while MONITOR is off. They send no notification.
func (s *session) lookForFlush(ctx context.Context, c *control, last *flushCount) {
	s.mu.Lock()
	needed := s.survey.Info.Known && !s.survey.Info.Replica && (s.sampled || !s.mayMonitor()) && !s.source.opts.BesideCapture
	s.mu.Unlock()
	if !needed {
		*last = flushCount{}
		return
	}
	r, err := c.do(ctx, command.OwnInfo, "commandstats")
	if err != nil {
		return
	}
	calls := countFlushes(strings.Join(r.items, ""))
	if !last.at.IsZero() && calls > last.calls {
		s.mu.Lock()
		s.sendEvent(collector.OpFlush, collector.AllDatabases, last.at)
		s.mu.Unlock()
	}
	*last = flushCount{calls, time.Now()}
}

// measure turns the totals since the last time into rates.
func (s *session) measure(now time.Time) {
	const memory = 5 * time.Second
	elapsed := now.Sub(s.reported)
	s.coverage.add(s.watched.Seconds(), elapsed, memory)
	s.missCoverage.add(s.listened.Seconds(), elapsed, memory)
	s.cost.add(s.spent.Seconds(), elapsed, memory)
	if !s.sampled {
		s.coverage = meter{}
	}
	if !s.missesSampled {
		s.missCoverage = meter{}
	}
	s.costSeconds += s.spent.Seconds()
	s.watched, s.listened, s.spent, s.reported = 0, 0, 0, now
}

// report tells what the session can see.
func (s *session) report() {
	flags, info := s.survey.flags, s.survey.Info
	if !s.state.Up {
		s.attaches++
		s.source.log.Info("Watching Redis")
	}
	state := s.upState(info)
	state.Commands, state.RanksKeys, state.Replicas = s.mayMonitor(), s.source.ranking.Load(), info.Replicas
	if s.can.Subscribe {
		state.Misses, state.Evictions, state.Writes = flags.misses(), flags.evictions(), flags.writes()
	}
	state.Remedy, state.MonitorRemedy = s.remedy(), s.monitorRemedy()
	state.Sampled, state.MissesSampled = s.sampled, s.missesSampled
	if s.source.opts.BesideCapture {
		state.BesideCapture, state.Misses, state.Writes, state.MissesSampled = true, false, false, false
	}
	state.Cost, state.CostSeconds, state.CommandRate = s.cost.rate(), s.costSeconds, info.CommandRate
	if state.Commands {
		if state.Coverage = 1; s.sampled {
			state.Coverage = min(s.coverage.rate(), 0.99)
		}
	}
	if state.Misses {
		if state.MissCoverage = 1; s.missesSampled {
			state.MissCoverage = min(s.missCoverage.rate(), 0.99)
		}
	}
	s.setState(state)
}

func (s *session) remedy() string {
	if !s.can.Subscribe {
		return "PSUBSCRIBE is refused. Grant +psubscribe &" + channelPattern + "."
	}
	flags := s.survey.flags
	flags.needWrites = !s.mayMonitor()
	return flags.remedy()
}

// monitorRemedy says how to get MONITOR, or nothing if it is on.
func (s *session) monitorRemedy() string {
	switch {
	case s.mayMonitor(), s.source.opts.BesideCapture:
		return ""
	case !s.can.Monitor:
		return "MONITOR is refused. Grant +monitor, if the service has it."
	case s.source.opts.NoMonitor:
		return "MONITOR is off. Give --redis.monitor-budget a value above 0%."
	}
	limit := "a pubsub limit in client-output-buffer-limit"
	if headroom, limited := s.survey.Info.Headroom(); limited {
		limit = fmt.Sprintf("%s that fits in the node's %d MiB of spare memory", limit, headroom>>20)
	}
	return "MONITOR stays off, because nothing would keep a stalled reader from filling the node's memory. " +
		"On a primary, grant +wait. Otherwise set " + limit + ", or accept the risk with --redis.monitor-unguarded."
}

// warnOfGaps logs each lack once.
func (s *session) warnOfGaps() {
	if remedy := s.remedy(); remedy != "" && remedy != s.warned && (s.survey.flags.known || s.survey.flags.flags == "") {
		s.warned = remedy
		unseen := "scans of absent ids and eviction storms"
		if s.source.opts.BesideCapture {
			unseen = "expiries and evictions"
		}
		s.source.log.Warn("Without keyspace notifications, " + unseen + " go unseen. " + remedy)
	}
	if !s.mayMonitor() && !s.warnedOfMonitor && !s.source.opts.NoMonitor {
		s.warnedOfMonitor = true
		s.source.log.Warn("Hits and hot keys go unseen. " + s.monitorRemedy())
	}
}
