package live

import (
	"reflect"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/live/plan"
)

// measure turns the totals since the last time into rates.
func (s *session) measure(now time.Time) {
	const memory = 5 * time.Second
	elapsed, spent := now.Sub(s.reported), s.plan.TakeSpent().Seconds()
	s.coverage.Add(s.watched.Seconds(), elapsed, memory)
	s.missCoverage.Add(s.listened.Seconds(), elapsed, memory)
	s.cost.Add(spent, elapsed, memory)
	if !s.sampled {
		s.coverage = plan.Meter{}
	}
	if !s.plan.MissesSampled() {
		s.missCoverage = plan.Meter{}
	}
	s.costSeconds += spent
	s.watched, s.listened, s.reported = 0, 0, now
}

// report tells what the session can see, once it is attached.
func (s *session) report() {
	if !s.isAttached {
		return
	}
	if !s.state.Up {
		s.attaches++
		s.source.log.Info("Watching Redis")
	}
	state := s.sight()
	if reflect.DeepEqual(state.MonitorOff, s.state.MonitorOff) {
		state.MonitorOff = s.state.MonitorOff // states are compared with ==
	}
	s.warnOfGaps(state)
	s.setState(state)
}

func (s *session) sight() collector.SourceState {
	flags, info, opts := s.survey.flags, s.survey.Info, s.source.opts
	state := s.upState(info)
	state.Commands, state.Sampled, state.CountsFlushes = s.continuous || s.sampled, s.sampled, s.countsFlushes()
	state.WriteCalls = s.writeCalls
	state.RanksKeys, state.Replicas = s.source.ranking.Load(), info.Replicas
	if s.continuous && s.can.Together || !s.continuous && s.maySubscribe() {
		state.Misses, state.Evictions, state.Writes = flags.misses(), flags.evictions(), flags.writes()
	}
	state.Remedy = s.remedy().String()
	s.keyState(&state)
	switch {
	case opts.BesideCapture:
		state.BesideCapture, state.Misses, state.Writes = true, false, false
	case opts.NoMonitor:
		state.MonitorRemedy = "Give --redis.monitor-budget a value above 0%."
	case !state.Commands && !s.mayMonitor():
		state.MonitorOff = s.monitorOff()
		state.MonitorRemedy = state.MonitorOff.String()
	}
	state.Cost, state.CostSeconds, state.CommandRate = s.cost.Rate(), s.costSeconds, info.CommandRate
	if state.Commands {
		if state.Coverage = 1; s.sampled {
			state.Coverage = min(s.coverage.Rate(), 0.99)
		}
	}
	if state.Misses {
		state.MissesSampled = s.plan.MissesSampled() && !s.continuous
		if state.MissCoverage = 1; state.MissesSampled {
			state.MissCoverage = min(s.missCoverage.Rate(), 0.99)
		}
	}
	return state
}

// warnOfGaps logs each lack once.
func (s *session) warnOfGaps(state collector.SourceState) {
	if remedy := state.Remedy; remedy != "" && remedy != s.warned && (s.survey.flags.known || s.survey.flags.flags == "") {
		s.warned = remedy
		unseen := "scans of absent ids and eviction storms"
		if state.BesideCapture {
			unseen = "expiries and evictions"
		} else if !state.Commands {
			unseen = "stampedes, waves, scans and avalanches"
		}
		s.source.log.Warn("Without keyspace notifications, " + unseen + " go unseen. " + remedy)
	}
	switch {
	case state.MonitorOff != nil && !s.warnedOfMonitor:
		s.warnedOfMonitor = true
		unseen := "Hits and hot keys"
		if s.source.opts.HotKeys {
			unseen = "Hits"
		}
		s.source.log.Warn(unseen + " go unseen. " + state.MonitorRemedy)
	case state.Commands && s.warnedOfMonitor:
		s.warnedOfMonitor = false
		s.source.log.Info("MONITOR is on")
	}
}
