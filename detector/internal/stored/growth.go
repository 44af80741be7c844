package stored

import (
	"math"
	"slices"
	"time"
)

const (
	// A trend holds trendPoints means over period, as many over twice that, and so on: from a minute and a half up to a day.
	period, trendPoints, trendLevels = 15 * time.Second, 6, 11
	// A period with few draws borrows from those before it, up to periodDraws.
	periodDraws = 32
	// A rise is sure from sureSigmas standard deviations, and each half of it from halfSigmas.
	sureSigmas, halfSigmas = 5, 2
	// A rise that falls below this share of its earlier pace is levelling off.
	steadyPace = 0.9
)

// point is the mean of a figure over a period.
type point struct{ value, variance float64 }

func mean(a, b point) point { return point{(a.value + b.value) / 2, (a.variance + b.variance) / 2 / 2} }

// exceeds reports whether p is above q by so many standard deviations.
func (p point) exceeds(q point, sigmas float64) bool {
	return p.value-q.value > sigmas*math.Sqrt(p.variance+q.variance)
}

// level holds the latest points of one length, oldest first.
type level struct {
	points [trendPoints]point
	added  int
}

// trend is the course of a figure, in levels whose periods double.
type trend struct{ levels []level }

func (t *trend) add(p point) {
	for i := range trendLevels {
		if i == len(t.levels) {
			t.levels = append(t.levels, level{})
		}
		l := &t.levels[i]
		copy(l.points[:], l.points[1:])
		if l.points[trendPoints-1], l.added = p, l.added+1; l.added%2 == 1 {
			return
		}
		p = mean(l.points[trendPoints-2], p)
	}
}

// climbs reports whether each point is above the one before.
func (l *level) climbs(sigmas float64) bool {
	for i := 1; i < trendPoints; i++ {
		if !l.points[i].exceeds(l.points[i-1], sigmas) {
			return false
		}
	}
	return l.added >= trendPoints
}

// slows reports whether its latest two steps rose clearly less than the two before.
func (l *level) slows() bool {
	const last = trendPoints - 1
	early, middle, late := l.points[1], l.points[last-2], l.points[last]
	expected := point{middle.value + steadyPace*(middle.value-early.value), early.variance + 2*2*middle.variance}
	return expected.exceeds(late, halfSigmas)
}

// rise returns how much it rises in a period, if that is sure and both its halves have a part in it.
func (l *level) rise() (perPeriod float64, sure bool) {
	const apart = trendPoints - 2
	early, middle, late := mean(l.points[0], l.points[1]), mean(l.points[2], l.points[3]), mean(l.points[apart], l.points[apart+1])
	sure = l.added >= trendPoints && late.exceeds(early, sureSigmas) && middle.exceeds(early, halfSigmas) && late.exceeds(middle, halfSigmas)
	return (late.value - early.value) / apart, sure
}

// perHour returns the sure and steady rise of a group's bytes, or zero. Draws are too noisy to tell a steady rise from a
// step or a curve, so the servers' own count of keys must show that, unless the values themselves grow clearly.
func (t *trend) perHour(keys *trend) float64 {
	// A long level is slow to show that the rise has ended, so a shorter one must agree.
	goesOn := func(i int) bool {
		l := &keys.levels[max(i-2, 0)]
		return l.points[trendPoints-1].exceeds(l.points[trendPoints-3], 0)
	}
	for i := min(len(t.levels), len(keys.levels)) - 1; i >= 0; i-- {
		own, witness := &t.levels[i], &keys.levels[i]
		if !witness.climbs(0) || !goesOn(i) {
			if witness = own; !own.climbs(halfSigmas) {
				continue
			}
		}
		if witness.slows() || own.slows() {
			return 0
		}
		if rise, sure := own.rise(); sure {
			return rise / (period << i).Hours()
		}
	}
	return 0
}

// closePeriod adds a point to the trends when one is due. Each rests on the draws of its own period, so that their errors are independent.
func (s *Sample) closePeriod() {
	now := s.model.Now
	if now.Sub(s.periodAt) < period {
		return
	}
	from := s.periodAt
	if s.periodAt = from.Add(period); now.Sub(s.periodAt) >= period { // the first, or one after a gap
		s.periodAt, s.lasting = now, trend{}
		for _, g := range s.groups.all {
			g.growth = trend{}
		}
		return
	}
	points, held := map[*Group]point{}, 0.0
	for st, scale := range s.drawnStrata {
		if st.expiring {
			continue
		}
		held += scale * float64(st.keys)
		first := slices.IndexFunc(st.draws, func(d draw) bool { return d.at > from })
		if enough := max(len(st.draws)-periodDraws, 0); first < 0 || first > enough {
			first = enough
		}
		addPoints(points, st.draws[first:], scale)
	}
	s.lasting.add(point{value: held})
	for _, g := range s.groups.all {
		if p, drawn := points[g]; drawn || len(g.growth.levels) > 0 {
			g.growth.add(p)
		}
	}
}

// addPoints adds what some draws from one stratum say of each group's bytes.
func addPoints(points map[*Group]point, draws []draw, scale float64) {
	type sums struct{ plain, squared float64 }
	byGroup, n := map[*Group]sums{}, float64(len(draws))
	for _, d := range draws {
		sum, bytes := byGroup[d.key.group], scale*float64(d.among)*float64(d.size)
		byGroup[d.key.group] = sums{sum.plain + bytes, sum.squared + bytes*bytes}
	}
	for g, sum := range byGroup {
		value := sum.plain / n
		points[g] = point{points[g].value + value, points[g].variance + max(sum.squared/n-value*value, 0)/n}
	}
}
