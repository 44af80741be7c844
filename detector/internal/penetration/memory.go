package penetration

import (
	"fmt"
	"math/bits"

	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/detector/internal/normal"
)

// Memory is a pattern's normal lookups of absent ids, as they are stored.
type Memory struct {
	Absent normal.LevelMemory `json:"absent,omitzero"`
	Hits   normal.LevelMemory `json:"hits,omitzero"`
	Days   normal.DaysMemory  `json:"days,omitzero"`
	// Risen is true if they were above that at the end.
	Risen bool `json:"risen,omitempty"`
}

// Memory returns what there is to store of a pattern.
func (j *Judge) Memory(p *model.Pattern) Memory {
	s := j.patterns.Of(p)
	if was := s.flow.recalled; was != nil && was.Risen && s.fresh.incident == nil && j.Model.Resuming(j.Model.Now) {
		return *was
	}
	return Memory{Absent: s.flow.absent.Memory(), Hits: s.flow.hits.Memory(), Days: s.flow.days.Memory(), Risen: s.fresh.incident != nil}
}

// Gist changes when the normal becomes known, or doubles or halves at a rate that counts.
func (m *Memory) Gist() string {
	const few = 4
	level := m.Absent.Level()
	return fmt.Sprint(m.Risen, level.Known(), bits.Len(uint(m.Absent.Mean/few)))
}

// Recall takes in what an earlier run has stored of a pattern.
func (j *Judge) Recall(p *model.Pattern, from *Memory) {
	f := &j.patterns.Of(p).flow
	if f.days = from.Days.Days(); j.Model.Resumed() {
		f.recalled = from
	}
}
