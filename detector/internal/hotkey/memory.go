package hotkey

import (
	"cmp"
	"slices"

	"github.com/drover/drover/detector/internal/normal"
)

// Memory is what is known of the keys that are hot or nearly so, as it is stored.
type Memory struct {
	Keys []keyMemory `json:"keys"`
}

type keyMemory struct {
	// Identity is a hash.
	Identity uint64             `json:"identity"`
	Days     *normal.DaysMemory `json:"days,omitempty"`
	// Level is set if the key was warm at the end, and Risen is true if it was then above that level.
	Level *normal.LevelMemory `json:"level,omitempty"`
	Risen bool                `json:"risen,omitempty"`
}

// Memory returns what there is to store.
func (j *Judge) Memory() Memory {
	m, keys := j.Model, map[uint64]keyMemory{}
	for t := range m.TrackedKeys {
		s, warm := j.keys.Of(t), stillWarm*m.LastPatternOf(t).Thresholds.HotKeyRate
		if risen := s.fresh.incident != nil; risen || s.standing.incident != nil || max(t.MeanReads, t.WriteRate) >= warm {
			keys[identity(m, t)] = keyMemory{Level: new(s.usual.Memory()), Risen: risen}
		}
	}
	for id, was := range j.recalled {
		if was.Risen && !keys[id].Risen && m.Resuming(m.Now) {
			keys[id] = was
		}
	}
	for id, days := range j.days.byKey {
		k := keys[id]
		k.Days = new(days.Memory())
		keys[id] = k
	}
	var out Memory
	for id, k := range keys {
		k.Identity = id
		out.Keys = append(out.Keys, k)
	}
	slices.SortFunc(out.Keys, func(a, b keyMemory) int { return cmp.Compare(a.Identity, b.Identity) })
	return out
}

// Recall takes in what an earlier run has stored.
func (j *Judge) Recall(from *Memory) {
	j.days.byKey, j.recalled = map[uint64]*normal.Days{}, map[uint64]keyMemory{}
	for _, k := range from.Keys {
		if k.Days != nil && len(j.days.byKey) < maxRemembered {
			j.days.byKey[k.Identity] = new(k.Days.Days())
		}
		if k.Level != nil && j.Model.Resumed() {
			j.recalled[k.Identity] = k
		}
	}
}
