package detector

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/internal/hotkey"
	"github.com/drover/drover/detector/internal/incident"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/detector/internal/penetration"
	"github.com/drover/drover/detector/internal/sqlmatch"
	"github.com/drover/drover/report"
)

// The names of a Memory's parts. They and the JSON in them are stored, so every later release must read them.
const (
	cachePart     = "cache"
	hotKeysPart   = "hot_keys"
	incidentsPart = "incidents"
	patternPart   = "pattern/" // and a hash
)

// Memory is what a detector has learned, for another to go on from. It shares nothing that changes with either.
type Memory struct {
	cache     model.Memory
	hotKeys   hotkey.Memory
	incidents []incident.Memory
	patterns  []patternMemory
}

type patternMemory struct {
	model.PatternMemory
	Absent penetration.Memory   `json:"absent,omitzero"`
	Link   *sqlmatch.LinkMemory `json:"link,omitempty"`
	waves  []report.Forecast
}

// gist changes when a verdict or a forecast would, and seldom while the evidence only drifts.
func (p *patternMemory) gist() uint64 {
	text := fmt.Append(nil, p.Gist(), p.Absent.Gist(), p.Link.Gist())
	for _, wave := range p.waves {
		const stepsPerDoubling = 8
		text = fmt.Append(text, wave.DueAt.Unix(), int(stepsPerDoubling*math.Log2(float64(wave.DistinctKeys+1))))
	}
	return xxh3.Hash(text)
}

// Names says which keys and patterns may be stored as they are.
type Names struct{ Key, Pattern func(string) bool }

// Memory returns what has been learned, or nil if that is nothing yet.
func (d *Detector) Memory() *Memory {
	if d.model.First == 0 {
		return nil
	}
	m := &Memory{cache: d.model.Memory(), hotKeys: d.hotKeys.Memory(), incidents: d.incidents.Memories()}
	for p, learned := range d.model.PatternMemories {
		m.patterns = append(m.patterns, patternMemory{learned, d.scans.Memory(p), d.sql.Memory(p), slices.Clone(d.waves.Due(p))})
	}
	return m
}

// recall calls Config.Recall once a batch says what time it is, since that decides how much still holds.
func (d *Detector) recall(batch *collector.Batch) {
	now := batch.Until
	if len(batch.Statements) > 0 {
		now = cmp.Or(batch.Statements[0].Time, now)
	}
	if len(batch.Events) > 0 {
		now = cmp.Or(batch.Events[0].Time, now)
	}
	if now == 0 {
		return
	}
	m := d.unrecalled()
	if d.unrecalled = nil; m == nil {
		return
	}
	d.model.Recall(&m.cache, now)
	d.hotKeys.Recall(&m.hotKeys)
	d.incidents.Recall(m.incidents, m.cache.At.UTC())
	for i := range m.patterns {
		from := &m.patterns[i]
		if p := d.model.RecallPattern(&from.PatternMemory, now); p != nil {
			if d.scans.Recall(p, &from.Absent); from.Link != nil {
				d.sql.Recall(p, from.Link)
			}
		}
	}
}

// Part is a piece of a Memory that can be stored apart.
type Part struct {
	// Gist is zero if every change matters. Otherwise a change that leaves it the same can wait, and the part be recalled beside later ones.
	Gist   uint64
	Encode func() ([]byte, error)
}

func partOf[T any](gist uint64, content *T) Part {
	return Part{gist, func() ([]byte, error) { return json.Marshal(content) }}
}

// Parts returns the parts of m by name. Patterns that may not be named are left out. Keys are there as plain hashes, against which a guess
// can be tried, so the parts are for storing sealed.
func (m *Memory) Parts(names Names) map[string]Part {
	incidents := slices.Clone(m.incidents)
	for i, past := range incidents {
		if in := &past.Incident; in.Key != "" && !names.Key(in.Key) || !names.Pattern(in.Pattern) {
			incidents[i] = past.Unnamed()
		}
	}
	parts := map[string]Part{cachePart: partOf(0, &m.cache), hotKeysPart: partOf(0, &m.hotKeys), incidentsPart: partOf(0, &incidents)}
	for i := range m.patterns {
		if p := &m.patterns[i]; names.Pattern(p.Path.Glob) {
			parts[fmt.Sprintf("%s%016x", patternPart, xxh3.HashString(p.Path.Glob))] = partOf(p.gist(), p)
		}
	}
	return parts
}

// ReadMemory takes encoded parts. It passes over parts that it does not know, and returns nil if there are none to go on from.
func ReadMemory(parts map[string][]byte) (*Memory, error) {
	m := &Memory{}
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		var err error
		switch data := parts[name]; {
		case name == cachePart:
			err = json.Unmarshal(data, &m.cache)
		case name == hotKeysPart:
			err = json.Unmarshal(data, &m.hotKeys)
		case name == incidentsPart:
			err = json.Unmarshal(data, &m.incidents)
		case strings.HasPrefix(name, patternPart):
			m.patterns = append(m.patterns, patternMemory{})
			err = json.Unmarshal(data, &m.patterns[len(m.patterns)-1])
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	if m.cache.At == 0 {
		return nil, nil //nolint:nilnil // A detector takes nil for no memory.
	}
	// If there is no room for all, those in use come first.
	slices.SortStableFunc(m.patterns, func(a, b patternMemory) int { return cmp.Compare(b.LastActive, a.LastActive) })
	return m, nil
}
