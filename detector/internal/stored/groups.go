package stored

import (
	"bytes"
	"iter"
	"slices"
	"time"

	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/detector/keyshape"
	"github.com/drover/drover/report"
)

const (
	longestName = 200
	maxShapes   = 256
	// When shapes have been refused, those with under one in rareShare of the keys give way, at most once in roomEvery.
	rareShare, roomEvery = 500, 30 * time.Second
)

// Group is the drawn keys of one pattern.
type Group struct {
	Name string
	// Pattern is zero if the traffic has shown no such keys.
	Pattern model.Handle[model.Pattern]
	// Keys is the estimate of how many the servers hold.
	Keys float64
	// Deadlines are those of its drawn keys that are to come or have lately passed, earliest first.
	// Their TTL is what was left when they were found.
	Deadlines []model.Deadline

	drawn                     int
	bytes                     float64
	lastingKeys, lastingBytes float64
	growth                    trend
}

// shape is a pattern of keys that no traffic has touched.
type shape struct{ name string }

// groups sorts keys by the traffic's patterns. Those that fit none are learned in a tree of their own, where they can crowd out and widen nothing.
type groups struct {
	model  *model.Model
	all    []*Group
	byName map[string]*Group

	tree   *keyshape.Tree[shape]
	shapes int
	// changes counts those of the tree, and sorted is its sum with the model's when the keys were last sorted.
	changes, sorted uint64
	crowded         bool
	roomMadeAt      model.Time
}

func (g *groups) begin() {
	g.byName = map[string]*Group{}
	g.tree = &keyshape.Tree[shape]{
		Create: func(glob string) *shape {
			if g.shapes == maxShapes {
				return nil
			}
			g.shapes, g.changes = g.shapes+1, g.changes+1
			return &shape{glob}
		},
		Merge:   func(_, _ *shape) { g.shapes, g.changes = g.shapes-1, g.changes+1 },
		Rename:  func(s *shape, glob string) { s.name, g.changes = glob, g.changes+1 },
		Matters: func(*shape) bool { return false },
	}
}

func (g *groups) admit(k *key, name []byte) {
	if g.tree == nil {
		g.begin()
	}
	if k.group = g.of(name, true); len(name) <= longestName {
		k.name = bytes.Clone(name)
	}
}

// of returns a key's group. The tree counts the keys that it learns from, so it is told of each once.
func (g *groups) of(name []byte, isNew bool) *Group {
	if p := g.model.KnownPattern(name); p != nil {
		group := g.named(p.Name)
		group.Pattern = p.ID
		return group
	}
	var s *shape
	if !isNew {
		s = g.tree.Peek(name)
	}
	if s == nil {
		s = g.tree.Find(name)
	}
	if s == nil {
		g.crowded = true
		return g.named(report.OverflowPattern)
	}
	return g.named(s.name)
}

func (g *groups) named(name string) *Group {
	if g.byName[name] == nil {
		g.byName[name] = &Group{Name: name}
		g.all = append(g.all, g.byName[name])
	}
	return g.byName[name]
}

// sort gives each group its keys and their deadlines, as the patterns are now, and drops the groups that have none.
func (g *groups) sort(keys iter.Seq[*key], count int) {
	now := g.model.Now
	if g.crowded && now.Sub(g.roomMadeAt) >= roomEvery {
		g.crowded, g.roomMadeAt = false, now
		g.tree.Forget(func(s *shape) bool {
			if group := g.byName[s.name]; group != nil && (group.drawn == 0 || rareShare*group.drawn >= count) {
				return false
			}
			g.tree.Merge(s, nil)
			return true
		})
	}
	for _, group := range g.all {
		group.drawn, group.Deadlines = 0, nil
	}
	changed := g.outdated()
	g.sorted = g.changes + g.model.PatternChanges()
	for k := range keys {
		if changed && k.name != nil {
			k.group = g.of(k.name, false)
		}
		if k.group.drawn++; k.deadline > now.Add(-model.LapseMemory) {
			k.group.Deadlines = append(k.group.Deadlines, model.NewDeadline(k.hash, k.deadline, k.lead))
		}
	}
	g.all = slices.DeleteFunc(g.all, func(group *Group) bool {
		if slices.SortFunc(group.Deadlines, model.ByDeadline); group.drawn == 0 {
			delete(g.byName, group.Name)
		}
		return group.drawn == 0
	})
}

// outdated reports whether a pattern has come, gone or been renamed since the keys were sorted.
func (g *groups) outdated() bool { return g.sorted != g.changes+g.model.PatternChanges() }
