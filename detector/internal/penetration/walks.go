package penetration

import (
	"cmp"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/model"
)

const (
	// A walk's next id is at most ahead further on. One up to behind back is its own too, as a scan's workers overtake each other.
	ahead, behind = 32, 256
	// Of random ids in that range a ninth are further on, so a walk must step on with a third.
	stepShare = 3
	// A walk of fewer than firmSteps gives way to a new one.
	firmSteps             = 4
	maxWalks, recentSlots = 8, 256
)

// walks finds the lookups that go through ids in order, up or down, among any number of others.
type walks struct {
	// recent holds the latest ids by their neighbourhood.
	recent *[recentSlots]uint64
	all    [maxWalks]walk
	// turn is the place that was last given to a new walk.
	turn int
	sure evidence
}

type walk struct {
	head uint64
	down bool
	// These count the current second. Lookups of the latest id again are neither steps nor strays.
	lookups, steps, strays float64
	first, last            eventtime.Time
	suspect                suspect
}

// distance returns how far beyond the walk's head an id is.
func (w *walk) distance(id uint64) int64 {
	if w.down {
		return int64(w.head - id)
	}
	return int64(id - w.head)
}

func (ws *walks) find(id uint64) *walk {
	for i := range ws.all {
		if w := &ws.all[i]; w.head != 0 && id != 0 && w.distance(id) <= ahead && w.distance(id) >= -behind {
			return w
		}
	}
	return nil
}

// lookUp takes in an id that has missed. settled is true if it is known to have found nothing.
func (ws *walks) lookUp(id uint64, at eventtime.Time, weight float64, settled bool) {
	w := ws.find(id)
	if w == nil {
		ws.mayBegin(id, at)
		return
	}
	if d := w.distance(id); d > 0 {
		w.head, w.steps = id, w.steps+1
	} else if d < 0 {
		w.strays++
	}
	if w.lookups, w.first, w.last = w.lookups+weight, cmp.Or(w.first, at), at; settled {
		w.suspect.seen += weight
	}
}

func (ws *walks) mayBegin(id uint64, at eventtime.Time) {
	if id == 0 {
		return
	}
	if ws.recent == nil {
		ws.recent = new([recentSlots]uint64)
	}
	slot := &ws.recent[id/ahead%recentSlots]
	before := *slot
	if *slot = id; before/ahead != id/ahead || before == id {
		return
	}
	for range ws.all {
		ws.turn = (ws.turn + 1) % maxWalks
		if w := &ws.all[ws.turn]; w.suspect.since == 0 && w.steps < firmSteps {
			*w = walk{head: id, down: id < before, lookups: 2, first: at, last: at}
			return
		}
	}
}

func (ws *walks) glimpse(g *model.Glimpse, at eventtime.Time) {
	switch w := ws.find(g.Number); {
	case g.What == model.NotifiedMiss:
		ws.lookUp(g.Number, at, 1, false)
	case w == nil:
	case g.What == model.WindowMiss:
		w.suspect.seen++
	case g.What == model.WindowFill:
		w.suspect.fills++
	}
}

func (ws *walks) closeSecond(p *model.Pattern, settled eventtime.Time) {
	ws.sure = evidence{}
	for i := range ws.all {
		w := &ws.all[i]
		s := &w.suspect
		ordered := w.steps >= firmSteps && stepShare*w.steps >= w.steps+w.strays
		if ordered || s.sure && w.steps > w.strays {
			s.since, s.last, s.loads = cmp.Or(s.since, w.first), w.last, s.loads+w.lookups
		}
		if wasSure := s.sure; s.since == 0 || !s.judge(p, settled, true) || !ordered && !wasSure {
			*w = walk{}
			continue
		}
		if s.sure {
			ws.sure.add(s)
		}
		w.lookups, w.steps, w.strays, w.first = 0, 0, 0, 0
	}
}

// take returns the new loads of the sure walks.
func (ws *walks) take() (loads float64) {
	for i := range ws.all {
		if s := &ws.all[i].suspect; s.sure {
			loads += s.take()
		}
	}
	return loads
}
