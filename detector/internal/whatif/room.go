package whatif

import "github.com/drover/drover/detector/internal/model"

const (
	// mostKeys take 2 MiB. Keyspaces share them, down to fewestKeys each.
	fewestKeys, mostKeys = 1000, 14000
	// A recording is read as fast as drover can go, and the replay's work grows with its sample. So there that stays as small as
	// will do: fileKeys for the curve of sizes, and patternKeys for each pattern's loads.
	fileKeys, patternKeys = 5000, 750
	// Each thinning leaves the patterns with the most keys thinTo of their share, until a thinShare part of the sample is free.
	thinTo, thinShare = 0.75, 8
	// A pattern that is no cache counts only toward the memory, so it may have a cacheFavour part as many keys as one that is.
	cacheFavour = 4
)

// grow moves the keys to a larger sample, if there may be one and it is needed. It reports whether it did.
func (r *Replay) grow() bool {
	old := r.sample
	room := min(max(old.room()+old.room()*3/4, fileKeys), mostKeys/max(r.model.Config.Keyspaces, 1))
	if room <= old.room() || !r.model.Source().Live && old.room() >= fileKeys && r.largestClaim() >= patternKeys {
		return false
	}
	r.sample = newSample(room, r.random)
	for i := range r.ladder.rungs {
		c := &r.ladder.rungs[i]
		c.evictable, c.pool = newPlaces(room), nil
	}
	for k := range old.all {
		k = r.sample.add(*k)
		for i := range r.ladder.rungs {
			c := &r.ladder.rungs[i]
			c.hold(k, k.due[c.world])
		}
	}
	return true
}

// claim is how much of the sample a pattern counts as having.
func (r *Replay) claim(p *model.Pattern) int {
	if p.MayBeCache() {
		return r.studies.Of(p).keys
	}
	return r.studies.Of(p).keys * cacheFavour
}

// largestClaim counts each pattern's keys anew.
func (r *Replay) largestClaim() (most int) {
	for p := range r.model.Patterns() {
		r.studies.Of(p).keys = 0
	}
	for k := range r.sample.all {
		r.studies.Of(r.patternOf(k)).keys++
	}
	for p := range r.model.Patterns() {
		most = max(most, r.claim(p))
	}
	return most
}

// thin makes room in the sample, at the cost of the patterns that have most of it. A key stays while its draw is below its
// pattern's share times its importance, and its weight is the inverse of the least that this has been. So the weights are unbiased.
func (r *Replay) thin() {
	const rounds = 64 // after so many, a share is next to nothing
	for round := 0; round < rounds && len(r.sample.free) < r.sample.room()/thinShare; round++ {
		most := r.largestClaim()
		for p := range r.model.Patterns() {
			if s := r.studies.Of(p); float64(r.claim(p)) >= thinTo*float64(most) {
				p.SetWatchShare(p.WatchShare() * thinTo)
				s.keysBefore = s.keys
			}
		}
		for k := range r.sample.all {
			chance := min(1/float64(k.weight), r.patternOf(k).WatchShare()*k.importance(r.now))
			if model.Draw(k.hash) >= chance {
				r.drop(k)
			} else {
				r.reweigh(k, float32(1/chance), k.size)
			}
		}
	}
}
