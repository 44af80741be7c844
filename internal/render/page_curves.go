package render

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

const (
	maxMemoryCurves = 4
	noMemoryCurve   = "What more or less memory would do is not known: drover must first see enough hits, of keys whose size it knows."
	// labelGap is the room, in percent, that a label on an axis needs on a phone.
	labelGap = 17
)

// point is what a setting would lead to.
type point struct {
	setting, value float64
	within         *report.Range
	current        bool
	waitSeconds    float64
}

func (pt point) says(unit func(float64) string) string {
	if pt.within != nil && unit(pt.within.Min) != unit(pt.within.Max) {
		return unit(pt.within.Min) + " to " + unit(pt.within.Max)
	}
	return unit(pt.value)
}

func (pt point) remark() string {
	switch {
	case pt.current:
		return " (now)"
	case pt.waitSeconds >= 2*3600:
		return " (needs " + units.Counted(uint64(math.Ceil(pt.waitSeconds/3600)), "more hour") + ")"
	case pt.waitSeconds > 0:
		return " (needs " + units.Counted(uint64(math.Ceil(pt.waitSeconds/60)), "more minute") + ")"
	}
	return ""
}

// newCurve plots points, which come smallest setting first. Settings are multiples of each other, so their axis is logarithmic.
func newCurve(name string, points []point, settingUnit, valueUnit func(float64) string) plot {
	var peak, currentX float64
	least, most := math.Log1p(points[0].setting), math.Log1p(points[len(points)-1].setting)
	place := func(pt point) float64 { return 8 + 84*(math.Log1p(pt.setting)-least)/cmp.Or(most-least, 1) }
	for _, pt := range points {
		if peak = max(peak, pt.value, cmp.Or(pt.within, &report.Range{}).Max); pt.current {
			currentX = place(pt)
		}
	}
	c := plot{Class: "curve", Name: name, Peak: valueUnit(peak)}
	var path, alt []string
	labelled := math.Inf(-1)
	for _, pt := range points {
		x, y := place(pt), height(pt.value, peak)
		m := mark{X: percent(x), Y: percent(y), Title: settingUnit(pt.setting) + pt.remark() + ": " + pt.says(valueUnit)}
		if pt.within != nil {
			m.From, m.To = percent(height(pt.within.Max, peak)), percent(height(pt.within.Min, peak))
		}
		if pt.current {
			m.Class = "current"
		} else if pt.waitSeconds > 0 {
			m.Class = "early"
		}
		if pt.current || x-labelled >= labelGap && (currentX == 0 || math.Abs(x-currentX) >= labelGap) {
			m.Label, labelled = settingUnit(pt.setting), x
		}
		c.Marks, path, alt = append(c.Marks, m), append(path, fmt.Sprintf("%.1f %.1f", x, y)), append(alt, m.Title)
	}
	c.Path, c.Alt = "M"+strings.Join(path, "L"), name+". "+strings.Join(alt, "; ")
	return c
}

// legendOf explains the marks that are not plain dots.
func legendOf(points []point) (words string) {
	if slices.ContainsFunc(points, func(pt point) bool { return pt.within != nil }) {
		words += " A bar is the range in which a figure lies."
	}
	if slices.ContainsFunc(points, func(pt point) bool { return pt.waitSeconds > 0 && !pt.current }) {
		words += " A hollow dot may still change, as drover has not watched long enough."
	}
	return words
}

func whole(n float64) string   { return units.Number(uint64(math.Round(n))) }
func inBytes(n float64) string { return humanize.Bytes(uint64(n)) }

// changeFrom writes how far a value is from the current one.
func changeFrom(current float64) func(float64) string {
	return func(value float64) string {
		switch {
		case current == 0:
			return "-"
		case value < current:
			return "−" + units.Percent(1-value/current)
		case value > current:
			return "+" + units.Percent(value/current-1)
		}
		return "0%"
	}
}

func (p *page) ttlCurve(s *report.PatternStats) list {
	l := newList(section{Title: "TTL"})
	options := s.TTLOptions
	if len(options) == 0 {
		l.Lines = []line{{paragraph, "What another TTL would do is not known: " + whyNoTTLCurve(s) + "."}}
		return l
	}
	ttl, bytes := s.OptionsTTL(), max(float64(options[0].Bytes)-float64(options[0].MoreBytes), 0)
	loads, memory := []point{{setting: ttl, value: float64(s.OriginLoads), current: true}}, []point{{setting: ttl, value: bytes, current: true}}
	for _, o := range options {
		loads = append(loads, point{setting: o.TTLSeconds, value: float64(o.OriginLoads), within: o.Range, waitSeconds: o.WaitSeconds})
		memory = append(memory, point{setting: o.TTLSeconds, value: float64(o.Bytes), waitSeconds: o.WaitSeconds})
	}
	for _, points := range [][]point{loads, memory} {
		slices.SortFunc(points, func(a, b point) int { return cmp.Compare(a.setting, b.setting) })
	}
	words := "What the reads" + p.window(s.Cache) + " would have led to under other TTLs. A longer TTL serves older data." + legendOf(loads)
	l.Header, l.Plots = []string{"origin loads", "change", "memory", "TTL"}, []plot{newCurve("Origin loads by TTL", loads, units.TTL, whole)}
	size := inBytes
	if options[len(options)-1].Bytes > 0 {
		l.Plots = append(l.Plots, newCurve("Memory by TTL", memory, units.TTL, inBytes))
	} else {
		size, words = func(float64) string { return "?" }, words+" Memory is not known, as no value's size was seen."
	}
	for n, pt := range loads {
		l.Rows = append(l.Rows, []string{pt.says(whole), pt.says(changeFrom(float64(s.OriginLoads))), size(memory[n].value), units.TTL(pt.setting) + pt.remark()})
	}
	l.Lines = []line{{paragraph, words}}
	return l
}

func whyNoTTLCurve(s *report.PatternStats) string {
	switch {
	case s.Pattern == report.OverflowPattern:
		return "these keys are of many patterns"
	case s.Total.Reads == 0:
		return "no read of these keys was seen"
	case s.Total.OriginLoads == 0:
		return "no origin load was seen, so these keys may be no cache"
	case s.TTL.Max == 0:
		return "no write was seen to set a TTL"
	}
	return "too few of these keys have been followed so far"
}

func memoryID(cache, keyspace string) string { return blockID("memory", cache+"\n"+keyspace) }

// memoryCurves has a list for each of the first servers or clusters. Those with a finding go first.
func (p *page) memoryCurves(r *report.Report) (lists []list) {
	var ids []string
	for _, f := range only(r.Findings, func(f report.Finding) bool { return aboutMemory(&f) }) {
		ids = append(ids, memoryID(f.Cache, f.Keyspace))
	}
	options := map[string][]report.MemoryOption{}
	for _, o := range r.MemoryOptions {
		id := memoryID(o.Cache, o.Keyspace)
		ids, options[id] = append(ids, id), append(options[id], o)
	}
	for _, id := range ids {
		if own := options[id]; own != nil && len(lists) < maxMemoryCurves {
			l := p.memoryCurve(own)
			if l.ID = id; len(lists) > 0 {
				l.Name = ""
			}
			lists = append(lists, l)
			delete(options, id)
		}
	}
	if len(options) > 0 {
		lists[len(lists)-1].More = p.pointer(andMore(len(options)))
	}
	return lists
}

func (p *page) memoryCurve(options []report.MemoryOption) list {
	l := newList(section{Title: memoryTitle, Header: []string{"miss ratio", "origin loads", "memory"}})
	var points []point
	for _, o := range options {
		pt := point{float64(o.Bytes), o.MissRatio, o.Range, o.Current, o.WaitSeconds}
		points, l.Rows = append(points, pt), append(l.Rows, []string{pt.says(units.Percent), units.Number(o.OriginLoads), inBytes(pt.setting) + pt.remark()})
	}
	of := options[0]
	l.Lines = []line{{paragraph, "What the reads of all patterns" + on(of.Keyspace) + inCache(of.Cache) + p.window(of.Cache) + " would have led to with another " + bare("maxmemory") + "." + legendOf(points)}}
	l.Plots = []plot{newCurve("Miss ratio by memory", points, inBytes, units.Percent)}
	return l
}
