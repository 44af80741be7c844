package detector

import (
	"cmp"
	"slices"
	"time"

	"github.com/drover/drover/collector"
)

const (
	// An id is missed repeatedly from repeatedMisses unfilled misses within repeatedWithin.
	repeatedMisses = 10
	repeatedWithin = 2 * time.Second
	// recentTrouble is how long an incident stays among the targets.
	recentTrouble = 10 * time.Second
)

// Targets is what mitigation needs to know of one keyspace. Unlike a Report it holds every busy key,
// and it is never shown.
type Targets struct {
	Keyspace string
	// Watched is true when every command on every node is seen.
	Watched bool
	// ScriptsHidden is true when scripts run whose own commands are not seen, as in a capture.
	ScriptsHidden bool
	// ReadsUnseen is true when a node gives no read rates, so that none of its keys is ever popular.
	ReadsUnseen bool
	// Keys lists the keys that are being read, busiest first.
	Keys []BusyKey
	// Busiest lists the top keys of the window, whether or not they are cached now.
	Busiest []TopKey
	// OtherUses holds the globs of the patterns that are markers, locks, sessions or counters.
	OtherUses []string
	// Waves holds the globs of the patterns with a wave forecast, and Turns the time slots in use.
	Waves []Wave
	Turns []Turn
	// Incidents holds the stampedes and avalanches that have begun lately.
	Incidents []Incident
	// Losses counts the flushes, restarts and avalanches so far.
	Losses uint64
}

// BusyKey is a key that is read often.
type BusyKey struct {
	DB       uint32
	Key      string
	ReadRate float64
	// Popular is true from the pattern's threshold on.
	Popular bool
	// Data is false for a key that is known to hold a marker, a flag or a lock, or to be no cache's.
	Data bool
	// Unfilled is true when it is missed over and over, and nobody fills it.
	Unfilled bool
	Absent   bool
	// LostAt is when a key that was being hit went missing, or else zero.
	LostAt time.Time
	// Deadline, TTL and LoadTime are zero if unknown.
	Deadline      time.Time
	TTL, LoadTime time.Duration
}

// Wave is a set of keys that are due together.
type Wave struct {
	Glob  string
	DueAt time.Time
}

// Turn is the next turn of a pattern's time slot.
type Turn struct {
	Glob   string
	At     time.Time
	Period time.Duration
	Keys   uint64
}

// Targets returns a snapshot that shares nothing that changes with the detector.
func (d *Detector) Targets() *Targets {
	out := &Targets{Keyspace: d.config.Keyspace, Busiest: d.reportTopKeys(), Losses: d.losses}
	out.Watched = !d.sources.some(func(s *collector.SourceState) bool {
		if s.BesideCapture {
			return !d.sources.some(isCapture)
		}
		return !s.Log && !s.Replica && (!s.Up || !s.Commands || s.Sampled || s.Encrypted || s.Flaw != "")
	})
	out.ScriptsHidden = d.sources.some(func(s *collector.SourceState) bool { return s.Scripts })
	out.ReadsUnseen = d.sources.some((*collector.SourceState).LacksReadRates)
	for _, t := range d.tracked.all[1:] {
		if t.state != nil && !t.field {
			out.Keys = append(out.Keys, d.busyKey(t, out.Watched))
		}
	}
	slices.SortFunc(out.Keys, func(a, b BusyKey) int { return cmp.Compare(b.ReadRate, a.ReadRate) })

	d.patterns.each(func(p *pattern) {
		if !p.mayBeCache() {
			out.OtherUses = append(out.OtherUses, p.glob)
			return
		}
		if at, period, ok := p.slots.nextTurn(d.now); ok && p.recentReadRate(d.now, 2*time.Second) >= p.thresholds.PopularRate {
			out.Turns = append(out.Turns, Turn{p.glob, at.UTC(), period, max(p.slots.keys, p.slots.lastKeys)})
		}
		for _, f := range p.wave.forecasts {
			if f.Cause == CauseExpiry {
				out.Waves = append(out.Waves, Wave{p.glob, f.DueAt})
			}
		}
	})
	for _, in := range d.incidents.open {
		out.Incidents = append(out.Incidents, in.Incident)
	}
	for _, in := range slices.Backward(d.incidents.ended) {
		if d.now.UTC().Sub(in.End) > recentTrouble {
			break
		}
		out.Incidents = append(out.Incidents, in)
	}
	return out
}

// Losses returns what Targets has under that name.
func (d *Detector) Losses() uint64 { return d.losses }

// Now returns the event time.
func (d *Detector) Now() time.Time { return d.now.UTC() }

func (d *Detector) busyKey(t *trackedKey, watched bool) BusyKey {
	k, p, rate := t.state, d.lastPatternOf(t), t.readRate(d.now)
	if d.now.Sub(k.seenAt) > time.Second && t.estimate.samples == 0 {
		rate = 0 // the average lags behind a key that is no longer read
	}
	usable := p.mayBeCache() && len(t.key) < collector.MaxKeyLen
	key := BusyKey{
		DB: t.db, Key: t.key, ReadRate: rate, Popular: rate >= p.thresholds.PopularRate, Absent: k.absent(),
		Data: usable && !k.has(holdsNull|holdsFlag), TTL: k.ttl(), LoadTime: cmp.Or(k.loadTime.duration(), p.loadTimes.typical()),
	}
	if k.deadline != 0 && !k.absent() {
		key.Deadline = k.deadline.UTC()
	}
	// A key that held data is most likely being loaded, and one whose marker has just expired is not.
	wait, waited := min(p.patience(), 4*p.loadTimes.slow+step), d.now.Sub(k.waitingSince)
	if k.has(wasCached) {
		wait = max(p.patience(), repeatedWithin)
	}
	// Where hits go unseen, that the key was removed shows that it was there.
	removed := !watched && !k.has(holdsNull) && (k.loss == deleted || k.loss == expired || k.loss == evicted)
	if k.absent() && (k.has(wasCached) || removed) {
		key.LostAt = k.waitingSince.UTC()
	}
	key.Unfilled = usable && k.presence == missed && k.writtenAt <= k.waitingSince &&
		k.waiting >= repeatedMisses && waited >= wait && d.now.Sub(k.seenAt) < time.Second &&
		(t.pileUp == nil || !t.pileUp.locked) && float64(k.waiting)*repeatedWithin.Seconds() >= repeatedMisses*min(waited, time.Minute).Seconds()
	return key
}

// observeOwn takes in one of drover's own writes. It changes what is known of the key, and is no traffic.
func (d *Detector) observeOwn(e *collector.Event) {
	k := d.keys.find(e.Hash)
	if k == nil || d.patterns.all[k.pattern] == d.patterns.vacant {
		return
	}
	switch p := d.patterns.all[k.pattern]; e.Op {
	case collector.OpSet:
		if e.Flags&collector.IfAbsent == 0 || k.presence != present {
			if k.presence == missed && k.has(bookedAbsent) {
				e.Class = collector.ClassNull // the rule's marker, whatever it looks like
			}
			d.store(k, p, e)
		}
	case collector.OpExpire:
		if !k.absent() {
			d.setDeadline(k, p, e.TTL)
		}
	case collector.OpDelete:
		d.vanish(k, p, deleted)
	default:
	}
}
