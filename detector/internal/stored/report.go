package stored

import (
	"cmp"
	"math"
	"slices"

	"github.com/drover/drover/report"
)

const (
	// maxUntouched is the most patterns without traffic that a report lists. The rest are added up.
	maxUntouched = 64
	// Fewer than fewKeys that were drawn say too little to be scaled up.
	fewKeys = 4
)

// AddTo gives a report's patterns what is stored of them, and adds those that have had no traffic.
func (s *Sample) AddTo(r *report.Report) {
	if !s.begun {
		return
	}
	listed := map[string]int{}
	for i := range r.Patterns {
		// That a pattern has not been drawn shows it to be empty only if most keys have been.
		if listed[r.Patterns[i].Pattern] = i; s.thorough {
			r.Patterns[i].Stored = &report.Stored{}
		}
	}
	largest := slices.Clone(s.groups.all)
	slices.SortStableFunc(largest, func(a, b *Group) int { return cmp.Or(cmp.Compare(b.bytes, a.bytes), cmp.Compare(b.Keys, a.Keys)) })
	room, held := maxUntouched, float64(s.HeldKeys())
	for _, g := range largest {
		if isNew := g.drawn == 0; isNew || g.drawn < fewKeys && g.Keys > float64(2*g.drawn) {
			continue
		}
		name, stored := g.Name, s.storedOf(g)
		if _, ok := listed[name]; !ok {
			if stored.Keys == 0 {
				continue
			}
			if room--; room < 0 && maxUntouched*g.Keys < held {
				name = report.OverflowPattern
			}
		}
		if _, ok := listed[name]; !ok {
			listed[name], r.Patterns = len(r.Patterns), append(r.Patterns, report.PatternStats{Pattern: name})
		}
		p := &r.Patterns[listed[name]]
		p.Stored = p.Stored.Plus(stored)
	}
	slices.SortFunc(r.Patterns, report.ByTraffic)
}

func (s *Sample) storedOf(g *Group) *report.Stored {
	whole := func(x float64) uint64 { return uint64(math.Round(x)) }
	return &report.Stored{
		Keys: whole(g.Keys), Bytes: whole(g.bytes), KeysWithoutTTL: whole(g.lastingKeys), BytesWithoutTTL: whole(g.lastingBytes),
		GrowthPerHour: g.growth.perHour(&s.lasting),
	}
}
