// Package whatif says what the same reads would have led to under other TTLs, and in a cache of other sizes. It replays a sample of
// the keys, chosen by their hashes. Each pattern has a share of its own, and busy keys are the likelier to stay in it.
package whatif

import (
	"cmp"
	"math"
	"math/rand/v2"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
)

// Replay follows the sample of one keyspace.
type Replay struct {
	model   *model.Model
	studies model.PerPattern[study]
	// random has a fixed seed, so that a recording always gives the same report.
	random *rand.Rand
	view   view
	sample sample
	ladder ladder

	// now counts from origin. It is zero until the replay begins.
	origin model.Time
	now    millis
	// evictedAt is when the server last evicted a key of the sample.
	evictedAt millis
	// readsBefore are the model's, when the replay began.
	readsBefore float64
	sweeps      sweeps
	// lastingSize is that of the keys without a TTL, by the server's own word.
	lastingSize mean
}

// verdict is what the model has made of a write.
type verdict struct {
	filled, data, marker bool
	// lapsed is true if the key has expired, and a reader is loading it.
	lapsed bool
	// name is the room that the key's name takes.
	name int
}

// New returns a replay that watches m.
func New(m *model.Model) *Replay {
	r := &Replay{model: m, studies: model.AttachToPatterns[study](m), random: rand.New(rand.NewPCG(1, 1))}
	m.Watch.Watcher = r
	return r
}

// Restart forgets all.
func (r *Replay) Restart() {
	for k := range r.sample.all {
		r.sample.remove(k)
	}
	r.now, r.evictedAt, r.sweeps = 0, 0, sweeps{}
	r.studies.Reset(r.model)
	r.model.Watch.Unmark()
	for p := range r.model.Patterns() {
		p.SetWatchShare(1)
	}
}

func (r *Replay) begin() {
	if r.sample.room() == 0 {
		r.sample = newSample(fewestKeys, r.random)
	}
	r.view, _ = viewOf(&r.model.Sources)
	r.origin, r.ladder, r.readsBefore = r.model.Now.Add(-time.Millisecond), newLadder(&r.view, r.sample.room()), 0
	r.readsBefore = r.reads()
}

func (r *Replay) setClock() { r.now = millisOf(r.model.Now.Sub(r.origin)) }

// reads returns the number of all keys since the replay began.
func (r *Replay) reads() (n float64) {
	for p := range r.model.Patterns() {
		n += float64(p.Reads())
	}
	return n - r.readsBefore
}

// evicting reports whether the server has lately evicted keys.
func (r *Replay) evicting() bool {
	const lately, nearlyFull = 60 * second, 0.05
	return r.evictedAt != 0 && r.now.minus(r.evictedAt) < lately || r.view.spare() < nearlyFull*r.view.limit
}

// SawKey is part of model.Watcher.
func (r *Replay) SawKey(state *model.Key, p *model.Pattern, e *collector.Event, filled bool) {
	if r.now == 0 {
		r.begin()
	}
	k := r.sample.find(e.Hash)
	if k == nil && !p.Watches(e.Hash) || e.Flags&collector.Failed != 0 {
		return
	}
	r.setClock()
	s := r.studies.Of(p)
	if k != nil && e.Op == collector.OpRead && r.now < k.soonest && e.Outcome != collector.Miss { // most are hits in all worlds
		k.idle, k.used, k.reads, k.facts = r.now-k.used, r.now, k.reads+1, k.facts|wasRead
		s.pauses.reads[stepOf(k.idle)]++
		return
	}
	if k == nil {
		if k = r.take(p, s, e); k == nil {
			return
		}
	}
	if k.pattern = p.ID; s.since == 0 || e.Op.Stores() {
		s.learn(p, r.now)
	}
	if s.writes.add(e, state.HoldsData()); r.view.partial {
		r.glimpse(k, s, e)
	} else if e.Flags&collector.Sampled == 0 {
		r.replay(k, s, e, verdict{
			filled: filled, data: state.HoldsData(), marker: state.HoldsMarker(),
			lapsed: state.Loss() == model.Expired && state.Waiting() > 0, name: r.model.NameBytes(e),
		})
	}
}

// take adds a key to the sample, unless making room for it has left it out.
func (r *Replay) take(p *model.Pattern, s *study, e *collector.Event) *key {
	if len(r.sample.free) == 0 && !r.grow() {
		if r.thin(); !p.Watches(e.Hash) || len(r.sample.free) == 0 {
			return nil
		}
	}
	k := r.sample.add(key{hash: e.Hash})
	k.weight, k.first, k.used, k.db, k.shard = float32(1/p.WatchShare()), r.now, r.now, uint8(e.DB), r.shard()
	k.size = cmp.Or(uint32(s.size.value), unknownSize)
	r.model.Watch.Mark(e.Hash)
	return k
}

// shard tells the parts of a cluster apart, for the source of the latest batch.
func (r *Replay) shard() uint8 {
	if source := r.model.Source(); source.Cluster {
		return uint8(xxh3.HashString(source.Shard))
	}
	return 0
}

// SawOther is part of model.Watcher.
func (r *Replay) SawOther(e *collector.Event) {
	if r.now == 0 || e.Flags&collector.Failed != 0 {
		return
	}
	if r.setClock(); e.Op == collector.OpFlush || e.Op == collector.OpRestart {
		all, shard := e.Op == collector.OpRestart || e.Flags&collector.AllDatabases != 0, r.shard()
		for k := range r.sample.all {
			if (all || k.db == uint8(e.DB)) && k.shard == shard {
				r.remove(k, r.studies.Of(r.patternOf(k)))
			}
		}
		return
	}
	if e.Op == collector.OpStored && e.TTL == 0 && e.Size > 0 {
		r.lastingSize.add(float64(e.Size))
	}
	k := r.sample.find(e.Hash)
	if k == nil {
		return
	}
	s := r.studies.Of(r.patternOf(k))
	if e.Size > 0 && (k.is(inherited) || r.view.partial) {
		r.resize(k, e.Size)
		k.facts |= measured
		s.noteSize(e.Size)
	}
	if r.view.hitless && e.TTL > 0 && k.written != 0 && k.real != 0 { // notifications tell no TTL
		s.noteLife(lifeOf(e.TTL).plus(r.now.minus(k.written)))
	}
}

func (r *Replay) patternOf(k *key) *model.Pattern {
	return cmp.Or(r.model.Pattern(k.pattern), r.model.Overflow())
}

// makeRoom has each miniature cache evict what it must.
func (r *Replay) makeRoom() {
	if l := &r.ladder; l.limit == 0 && l.rungs[0].used*l.scale > l.top {
		l.climb(&r.view, &r.sample, r.evicting())
	}
	for i := range r.ladder.rungs {
		if c := &r.ladder.rungs[i]; c.used > c.room {
			if c.makeRoom(r.sample.keys, r.now, r.random); c.full && c.filled.at == 0 {
				c.filled = c.mark(r.reads(), r.now)
			}
		}
	}
}

// AddTo fills in a report's options, and its patterns' unread values.
func (r *Replay) AddTo(out *report.Report) {
	out.MemoryOptions = []report.MemoryOption{}
	byName := make(map[string]*model.Pattern, len(out.Patterns))
	for p := range r.model.Patterns() {
		byName[p.Name] = p
	}
	at := watch{
		view: &r.view, now: r.sweeps.at, window: millisOf(r.model.Now.Sub(r.model.WindowStart)), scale: r.ladder.scale,
		error: min(float64(out.Dropped.Events)/float64(max(out.Events, 1)), 1),
	}
	actual := served{allReads: r.reads(), now: r.now, error: at.error}
	if at.room = math.Inf(1); r.view.limit == 0 && r.evicting() && !r.view.partial {
		at.room = r.ladder.held * at.scale
	} else if r.view.limit > 0 {
		at.room = r.view.limit - r.view.base()
	}
	var early, found, lingering, sized, unsized float64
	for i := range out.Patterns {
		stats := &out.Patterns[i]
		p := byName[stats.Pattern] // nil for one that only the key sample has met
		if stats.TTLOptions = []report.TTLOption{}; at.now == 0 || p == nil {
			continue
		}
		s := r.studies.Of(p)
		actual.hidden += s.hiddenLoads(stats, &r.view)
		at.reads = float64(p.Reads() - s.readsBefore)
		actual.reads, actual.loads = actual.reads+float64(stats.Reads), actual.loads+float64(stats.OriginLoads)
		actual.misses += float64(min(max(stats.Misses, stats.OriginLoads), stats.Reads))
		if early += s.early; s.mayBeWarm(at.now) {
			if found += max(s.found, s.unsure); s.begins(at.now) {
				lingering += max(s.found, s.unsure)
			}
		}
		if s.size.n > 0 {
			sized += s.stock.held + 1
		} else {
			unsized += s.stock.held
		}
		if p == r.model.Overflow() {
			continue
		}
		if stats.Reads > 0 && (p.IsCache() || p.MayBeCache() && (stats.Fills > 0 || p.SeemsCache())) {
			stats.TTLOptions = append(stats.TTLOptions, s.ttlOptions(stats, p.Sliding(), at)...)
		}
		if !r.view.hitless && !r.view.readsElsewhere && at.error == 0 && !p.CountsOrLocks() && !p.IsMarker() {
			stats.Unread = s.unread(stats, at)
		}
	}
	const warmShare = 0.01
	actual.warm = found > warmShare*early || r.view.partial
	actual.evicting = r.evicting()
	actual.holdsMore = lingering > warmShare*early && r.view.used == 0 && r.evictedAt == 0
	// Without the hits there is no miss ratio, and without a limit or a word from the server no size to go by.
	if actual.reads > 0 && !r.view.hitless && sized > unsized && (!r.view.partial || r.view.used > 0) {
		out.MemoryOptions = r.ladder.options(&r.view, actual)
		for i := range out.MemoryOptions {
			out.MemoryOptions[i].Keyspace = r.model.Config.Keyspace
		}
	}
}
