package detector

import (
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/keyshape"
)

const (
	// noAnswer is how long misses may pile up with no fill before they are taken for loads.
	noAnswer = 5 * time.Second
	// On a busy server the key may be filled and deleted unseen, so windows must show some of the misses.
	leastMissesInWindows = 3
)

// pileUp follows the misses of a cached key until its first fill. If the origin never answers,
// they are all there is to see of a stampede.
type pileUp struct {
	id uint64
	// locked is true once a lock for the key has been asked for.
	locked   bool
	lockTTL  time.Duration
	clients  clientTally
	incident *incident
	// missesInWindows counts those whose fill, if it came at once, would have been seen on a busy server.
	missesInWindows int
	looked          bool
}

func (d *Detector) watchPileUp(k *keyState, p *pattern, e *collector.Event) {
	knownCached := k.has(wasLoaded) || k.has(wasCached) && !k.has(holdsFlag) && (k.loss == expired || p.isCache())
	if !knownCached || p.habits.otherUse() || p.habits.sliding() && !p.isCache() {
		return
	}
	t := d.track(k, e, forStampede)
	if t == nil {
		return
	}
	if t.pileUp == nil {
		t.pileUp = &pileUp{id: keyshape.ID(d.batch.Key(e))}
		d.tracked.watch(t)
	}
	t.pileUp.clients.add(d.hostOf(e), uint64(e.Weight))
}

func (d *Detector) reviewPileUp(t *trackedKey) {
	k, pile, p := t.state, t.pileUp, d.patternOf(t)
	// Only a script, which may have been the fill, leaves readers waiting after a write.
	over := k.presence != missed || k.writtenAt > k.waitingSince || d.now.Sub(k.seenAt) > noAnswer || d.lostAt >= k.waitingSince
	// Misses alone are weak evidence, so it takes several times the usual number.
	waited := d.now.Sub(k.waitingSince)
	due := !over && pile.incident == nil && !pile.locked && int(k.waiting) >= 3*p.thresholds.StampedeLoads && waited > p.patience()
	if due && d.sources.stateOf(t.node).Sampled && pile.missesInWindows < leastMissesInWindows {
		if due = false; waited >= noAnswer-time.Second && !pile.looked {
			d.askForLook(t.node, d.now, float64(k.waiting)/waited.Seconds())
			pile.looked = true
		}
	}
	if due && waited >= noAnswer {
		in := d.newIncident(Stampede, p, t, k.waitingSince)
		in.Cause, in.Unconfirmed, in.clients, in.TTLSeconds = causeOf(k, t.key, k.waitingSince), true, &pile.clients, k.ttl().Seconds()
		in.Misses = uint64(k.waiting)
		d.addLoads(in, d.now, in.Misses)
		d.open(in)
		pile.incident = in
	}
	if in := pile.incident; in != nil && k.presence == missed && uint64(k.waiting) > in.Misses {
		d.addLoads(in, d.now, uint64(k.waiting)-in.Misses)
		in.Misses = uint64(k.waiting)
	}
	if over || d.ending {
		if pile.incident != nil {
			d.end(pile.incident, k.seenAt)
		}
		t.pileUp = nil
	}
}

// resumePileUp hands a key's pile-up over to its burst, when the first fill has come at last.
func (d *Detector) resumePileUp(t *trackedKey) {
	pile, b := t.pileUp, t.burst
	if pile == nil {
		return
	}
	if t.pileUp = nil; pile.locked {
		b.locked, b.lockTTL = true, pile.lockTTL
	}
	if in := pile.incident; in != nil {
		// The loads that timed out will never show as fills, so the misses stay the measure.
		d.addLoads(in, d.now, b.misses-min(in.Misses, b.misses))
		in.Misses, in.LoadSeconds = b.misses, d.now.Sub(in.start).Seconds()
		in.counted = b.misses - min(b.loads, b.misses)
		b.incident = in
	}
}
