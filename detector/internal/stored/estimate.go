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

// blocks is a stratum's draws as they were last counted, sorted by group so that a question about one costs only its own.
type blocks struct {
	exposures []float64
	// groups are in the order of their latest draws.
	groups []*Group
	hits   map[*Group][]hit
}

type hit struct {
	key         *key
	size, block uint32
}

func cutIntoBlocks(draws []draw) blocks {
	b := blocks{hits: map[*Group][]hit{}}
	for rest := draws; len(rest) > 0; {
		from, exposure := max(len(rest)-max((len(draws)-len(rest))/blockGrowth, firstBlock), 0), 0.0
		for _, d := range rest[from:] {
			g := d.key.group
			if exposure += 1 / float64(d.among); b.hits[g] == nil {
				b.groups = append(b.groups, g)
			}
			b.hits[g] = append(b.hits[g], hit{d.key, d.size, uint32(len(b.exposures))})
		}
		rest, b.exposures = rest[:from], append(b.exposures, exposure)
	}
	return b
}

// tally sums up the members of a set of a group's keys, in the blocks that agree.
func (b *blocks) tally(g *Group, isMember func(*key) bool) tally {
	tallies := make([]tally, len(b.exposures))
	for i := range tallies {
		tallies[i].exposure = b.exposures[i]
	}
	for _, h := range b.hits[g] {
		if isMember(h.key) {
			tallies[h.block].count(h.size)
		}
	}
	return sinceChange(tallies)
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
	st.blocks = cutIntoBlocks(wholePasses(st.draws))
	agreed := make([]tally, len(st.groups))
	left, variance := float64(st.keys), math.SmallestNonzeroFloat64
	for i, g := range st.groups {
		agreed[i] = st.tally(g, func(*key) bool { return true })
		left, variance = left-agreed[i].keys(), variance+agreed[i].variance()
	}
	shares, sum := make([]float64, len(agreed)), math.SmallestNonzeroFloat64
	for i, t := range agreed {
		shares[i] = max(t.keys()+left*(t.variance()/variance), 0)
		sum += shares[i]
	}
	for i, g := range st.groups {
		keys, bytes := agreed[i].scaledTo(scale * float64(st.keys) * (shares[i] / sum))
		if g.Keys, g.bytes = g.Keys+keys, g.bytes+bytes; !st.expiring {
			g.lastingKeys, g.lastingBytes = g.lastingKeys+keys, g.lastingBytes+bytes
		}
	}
}
