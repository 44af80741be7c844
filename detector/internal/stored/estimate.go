package stored

import (
	"math"
	"slices"
)

// A stratum's draws are cut into blocks, newest first, each longer than the last. A set of keys is estimated from as many blocks
// as agree with each other: from all while it stays as it is, and from the latest few once it has changed.

const (
	firstBlock, blockGrowth = 16, 4
	// Draws disagree from this log-likelihood ratio, which chance reaches about once in a million tries.
	disagreement = 12
	// Sizes are compared only between at least fewSizes on each side.
	fewSizes = 16
	// A key of hugeKey bytes that makes up over a hugeShare of its set's drawn bytes is taken to be one of a kind.
	hugeKey, hugeShare = 1 << 20, 0.25
)

// tally sums up the draws of a set of keys in one block or more.
type tally struct {
	// exposure is the number of draws that each key of the stratum could expect.
	exposure, hits float64
	// The rest is of the hits that have a size.
	sized, bytes, logs, squaredLogs, largest float64
}

func (t *tally) count(size uint32) {
	if t.hits++; size > 0 {
		log := math.Log(float64(size))
		t.sized, t.bytes, t.logs, t.squaredLogs = t.sized+1, t.bytes+float64(size), t.logs+log, t.squaredLogs+log*log
		t.largest = max(t.largest, float64(size))
	}
}

// plus returns t with u added so many times.
func (t tally) plus(u tally, times float64) tally {
	return tally{
		t.exposure + times*u.exposure, t.hits + times*u.hits,
		t.sized + times*u.sized, t.bytes + times*u.bytes, t.logs + times*u.logs, t.squaredLogs + times*u.squaredLogs,
		max(t.largest, u.largest),
	}
}

func (t tally) keys() float64     { return t.hits / t.exposure }
func (t tally) variance() float64 { return t.keys() / t.exposure }

// scaledTo returns what a set of so many keys holds. One huge key would pass for hundreds, so it counts once.
func (t tally) scaledTo(estimate float64) (keys, bytes float64) {
	if estimate <= t.hits || t.largest < max(hugeKey, hugeShare*t.bytes) {
		return estimate, estimate * t.bytes / max(t.sized, 1)
	}
	rest := estimate * (t.hits - 1) / t.hits
	return rest + 1, rest*(t.bytes-t.largest)/max(t.sized-1, 1) + t.largest
}

// tallies sorts a stratum's draws into sets, which it lists in the order of their latest draws, each with the tally of the blocks that agree.
func tallies[Set comparable](st *stratum, setOf func(*key) (Set, bool)) ([]Set, []tally) {
	var sets []Set
	var exposures []float64
	blocks := map[Set]*[]tally{}
	draws := wholePasses(st.draws)
	for rest := draws; len(rest) > 0; {
		from, exposure := max(len(rest)-max((len(draws)-len(rest))/blockGrowth, firstBlock), 0), 0.0
		for _, d := range rest[from:] {
			exposure += 1 / float64(d.among)
			if set, ok := setOf(d.key); ok {
				of := blocks[set]
				if of == nil {
					of = new([]tally)
					sets, blocks[set] = append(sets, set), of
				}
				*of = append(*of, make([]tally, len(exposures)+1-len(*of))...)
				(*of)[len(exposures)].count(d.size)
			}
		}
		rest, exposures = rest[:from], append(exposures, exposure)
	}
	agreed := make([]tally, len(sets))
	for i, set := range sets {
		of := append(*blocks[set], make([]tally, len(exposures)-len(*blocks[set]))...)
		for b := range of {
			of[b].exposure = exposures[b]
		}
		agreed[i] = sinceChange(of)
	}
	return sets, agreed
}

// wholePasses leaves out the oldest draws where they have met only some keys once more than the rest. SCAN comes by each key in turn,
// so a small database is then counted exactly, and a huge key neither too often nor too seldom.
func wholePasses(draws []draw) []draw {
	first, passes, exposure := 0, 0.0, 0.0
	for i, d := range slices.Backward(draws) {
		if exposure += 1 / float64(d.among); exposure+0.5/float64(d.among) >= passes+1 {
			first, passes = i, passes+1
		}
	}
	return draws[first:]
}

// sinceChange sums up the blocks that have come since the latest change.
func sinceChange(blocks []tally) (all tally) {
	for _, b := range blocks {
		all = all.plus(b, 1)
	}
	var newer tally
	cut, most := 0, float64(disagreement)
	for i, b := range blocks[:len(blocks)-1] {
		newer = newer.plus(b, 1)
		older := all.plus(newer, -1)
		if ratio := max(surprise(newer, all)+surprise(older, all), sizeSurprise(newer, older, all)); ratio > most {
			cut, most = i+1, ratio
		}
	}
	if cut > 0 {
		return sinceChange(blocks[:max(cut-1, 1)]) // the change may lie within the last of them
	}
	return all
}

// surprise is a part's share of the log-likelihood ratio of two Poisson rates against one.
func surprise(part, all tally) float64 {
	if part.hits < 1 {
		return 0
	}
	return part.hits * math.Log(part.keys()/all.keys())
}

// sizeSurprise is that of two mean sizes against one. Logarithms, and a least variance, keep a few odd keys from passing for a change.
func sizeSurprise(a, b, all tally) float64 {
	const leastVariance = 0.1
	if min(a.sized, b.sized) < fewSizes {
		return 0
	}
	mean, gap := all.logs/all.sized, a.logs/a.sized-b.logs/b.sized
	return gap * gap * a.sized * b.sized / all.sized / (2 * max(all.squaredLogs/all.sized-mean*mean, leastVariance))
}

// Count brings the estimates up to date.
func (s *Sample) Count() {
	if !s.begun {
		return
	}
	if s.countedAt = s.model.Now; s.stale || s.groups.outdated() {
		s.stale, s.thorough = false, uint64(s.draws) >= s.HeldKeys()
		s.groups.sort(s.eachKey, len(s.keys))
		for _, g := range s.groups.all {
			g.Keys, g.bytes, g.lastingKeys, g.lastingBytes = 0, 0, 0, 0
		}
		for st, scale := range s.drawnStrata {
			st.share(scale)
		}
	}
	s.closePeriod()
	s.Counted.Send(s.groups.all)
}

// drawnStrata yields those that have draws, each with the factor by which it also stands for the shards that have none.
func (s *Sample) drawnStrata(yield func(*stratum, float64) bool) {
	held, drawn := map[place]float64{}, map[place]float64{}
	anyShard := func(st *stratum) place { return place{db: st.db, expiring: st.expiring} }
	for _, st := range s.strata {
		if held[anyShard(st)] += float64(st.keys); len(st.draws) > 0 {
			drawn[anyShard(st)] += float64(st.keys)
		}
	}
	for _, st := range s.strata {
		if len(st.draws) > 0 && !yield(st, held[anyShard(st)]/drawn[anyShard(st)]) {
			return
		}
	}
}

// share deals the stratum's keys out to the groups. What their estimates leave of the server's own count goes to those that are least sure.
func (st *stratum) share(scale float64) {
	groups, agreed := tallies(st, func(k *key) (*Group, bool) { return k.group, true })
	left, variance := float64(st.keys), math.SmallestNonzeroFloat64
	for _, t := range agreed {
		left, variance = left-t.keys(), variance+t.variance()
	}
	shares, sum := make([]float64, len(agreed)), math.SmallestNonzeroFloat64
	for i, t := range agreed {
		shares[i] = max(t.keys()+left*(t.variance()/variance), 0)
		sum += shares[i]
	}
	for i, g := range groups {
		keys, bytes := agreed[i].scaledTo(scale * float64(st.keys) * (shares[i] / sum))
		if g.Keys, g.bytes = g.Keys+keys, g.bytes+bytes; !st.expiring {
			g.lastingKeys, g.lastingBytes = g.lastingKeys+keys, g.lastingBytes+bytes
		}
	}
}
