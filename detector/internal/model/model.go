// Package model turns events into facts about keys and patterns, whatever their source: what is cached, what is
// missing, and what has been loaded from the origin. Only its code changes them: judges read its exported fields, and never
// write them. It opens no incident.
package model

import (
	"cmp"
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/report"
)

// Time is a point in event time.
type Time = eventtime.Time

const step = eventtime.Step

// Model holds all that is known of the keys of one server or cluster. It is not safe for concurrent use.
type Model struct {
	eventtime.Clock
	Config Config
	Signals
	Sources Sources
	History CacheHistory
	// Watch must be given its Watcher before the first batch.
	Watch Watch
	// Lapsing, if set, reports whether many keys of a pattern that no traffic has shown are known to have just expired.
	Lapsing func(*Pattern) bool

	keys     keyTable
	tracked  trackedKeys
	patterns patternSet
	ranking  ranking
	sizes    sizes
	fields   fieldTable
	pending  pendingMisses
	markers  markerIndex
	gaps     gapHistory
	sampling sampling
	hits     hitSampler
	triggers triggers
	log      logLink
	hosts    hostNames
	clients  clientIndex
	earlier  earlier

	// batch is the one being observed; it holds the events' keys and clients.
	batch *collector.Batch
	sight sight
	// reclassed is a copy of one of its events, with the class that its value has in its pattern.
	reclassed collector.Event

	originLoads                uint64
	commands, unparsed, events uint64
	dropped                    report.Dropped
	// warmth keeps the reads in warm from being optimised away.
	warmth uint64
}

// sight is what the source of a batch can see. It is worked out once for the batch.
type sight struct {
	*collector.SourceState
	// replies is true for a capture, and hidesHits for notifications alone.
	replies, hidesHits bool
	// inOrder is true for the only source, if that is a recording.
	inOrder bool
}

// New returns a model that has seen nothing. Its clock drives driven.
func New(config Config, driven eventtime.Driven) *Model {
	m := &Model{Clock: eventtime.NewClock(driven), Config: config, keys: newKeyTable(config.Keyspaces), ranking: ranking{commands: newTopKeys(topKeysBytes)}}
	m.patterns.init(&m.Config, &m.Now, &m.log)
	m.tracked.init(&m.Config)
	return m
}

// Observe takes in a batch's news of its source, and its events. It keeps no reference to the batch.
func (m *Model) Observe(batch *collector.Batch) {
	m.batch, m.ranking.ranked = batch, nil
	m.commands += batch.Commands
	m.unparsed += batch.Unparsed
	m.events += uint64(batch.Traffic())
	m.dropped.Events += batch.Dropped

	if now := batch.State; now != nil && now.WriteCalls != nil {
		before := cmp.Or(m.Sources.Of(batch.Node).WriteCalls, now.WriteCalls)
		m.History.writeCalls.add(m.Now, *now.WriteCalls-min(*before, *now.WriteCalls))
	}
	state, interrupted := m.Sources.Update(batch, m.Now)
	m.sight = sight{SourceState: state, replies: state.Capture, hidesHits: hidesHits(state), inOrder: !state.Live && len(m.Sources.all) <= 1}
	if state.Capture {
		m.noteGaps(batch)
	}
	if (interrupted || batch.Dropped > 0 && !state.Capture) && !state.Log && !state.BesideCapture {
		m.loseEvents()
	}
	if len(batch.Statements) > 0 || state.Log && batch.IDSpace != 0 {
		m.log.idSpace = batch.IDSpace
	}
	if state.Sampled {
		m.noteSampling()
	}

	m.growKeys()
	m.warm(batch.Events)
	for i := range batch.Events {
		e := &batch.Events[i]
		if !m.StepTo(e.Time) && e.Op != collector.OpTTL && e.Op != collector.OpStored {
			m.Follow(e.Time, batch.Events[i+1:], m.sight.inOrder)
		}
		m.observe(e)
	}
	m.glimpseHits(batch.Events)
	m.weigh(batch.Events)
	m.batch = nil
}

// warm reads the memory that events will need, in a loop so short that the cache misses overlap.
func (m *Model) warm(events []collector.Event) {
	if m.keys.pairs == nil {
		return
	}
	top, sum := *m.ranking.commands.Window(), uint64(0)
	for i := range events {
		pair := &m.keys.pairs[m.keys.pairOf(events[i].Hash)]
		sum += pair[0].hash + pair[1].hash + uint64(top.Warm(events[i].Hash))
	}
	m.warmth = sum
}

// Source returns the state of the source of the latest batch.
func (m *Model) Source() *collector.SourceState { return m.sight.SourceState }

// PassTime moves time on as far as the latest batch has promised that nothing older will come.
func (m *Model) PassTime(until Time) {
	// A log has no say in the time of a cache that is watched beside it.
	if until > m.Now && (!m.sight.Log || m.Sources.OnlyLogs()) {
		m.Follow(until, nil, m.sight.inOrder)
	}
}

// loseEvents keeps a gap in the events from looking like misses that were never filled.
func (m *Model) loseEvents() {
	m.History.EventsLostAt = m.Now
	m.pending.forget()
}

// ReviewLoads settles what has waited long enough: misses with no fill, and runs of fills.
func (m *Model) ReviewLoads() {
	m.resolveMisses()
	m.reviewRuns()
}

// ReviewPatterns closes the step that ends at the given time, for each pattern that had traffic in it or that
// review has last called busy.
func (m *Model) ReviewPatterns(at Time, review func(*Pattern) (busy bool)) {
	m.History.commands.add(at, uint64(m.Sources.CommandRate()))
	m.patterns.active = slices.DeleteFunc(m.patterns.active, func(p *Pattern) bool {
		m.reviewUse(p)
		m.record(p, at)
		m.reviewNullValues(p, at)
		if m.Sampling() {
			m.sampleSurge(p, at)
			m.boundFills(p, at)
		}
		if !p.usage.allHit && eventtime.IsWhole(at, time.Second) {
			p.usage.allHit = p.alwaysHits(at)
		}
		p.active = review(p)
		return !p.active
	})
	m.noteReading(at)
}

// Tidy makes room for new patterns, and starts a new window when that is due.
func (m *Model) Tidy(at Time) {
	if m.Every(time.Second, at) {
		m.patterns.makeRoom()
		m.hits.pace(m.events)
	}
	if m.Rotate(at, m.Config.Window) {
		m.rankTracked()
		m.ranking.rotate()
		m.sampling.inWindow.Rotate(false)
		m.patterns.rotate()
	}
}

// Idle reports whether the reviews have nothing to do until the next event.
func (m *Model) Idle() bool {
	return len(m.patterns.active) == 0 && m.tracked.live == 0 && len(m.pending.misses) == 0
}

// ForgetTimes drops all that was measured against a clock that has been restarted. Counts stay.
func (m *Model) ForgetTimes() {
	m.pending.forget()
	m.tracked.init(&m.Config)
	m.keys.reset()
	m.markers, m.fields, m.gaps = markerIndex{}, fieldTable{}, gapHistory{}
	m.History = CacheHistory{BulkLosses: m.History.BulkLosses}
	m.sampling.at, m.sampling.requests, m.triggers = 0, nil, triggers{}
	m.hits.until, m.earlier = 0, earlier{}
	m.Sources.forgetTimes()
	m.patterns.forgetTimes()
}
