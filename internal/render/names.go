package render

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/report"
)

// strayMarks are combining marks that would pile up over the lines around them, or sit on what goes before a key.
var strayMarks = regexp.MustCompile(`^[\p{Mn}\p{Me}]+|[\p{Mn}\p{Me}]{4,}`)

// legible spells out what would not show properly in a masked key.
func legible(key string) string {
	switch {
	case key == "":
		return report.EmptyName
	case strings.Trim(key, " ") == "":
		return strings.ReplaceAll(key, " ", `\x20`)
	case !strings.ContainsFunc(key, func(r rune) bool { return r >= '\u0300' }):
		return key
	}
	return strayMarks.ReplaceAllStringFunc(key, func(marks string) string { return strings.Trim(strconv.QuoteToASCII(marks), `"`) })
}

func shortened(key string) string { return Cut(legible(key), maxCell) }

// Cut leaves out the middle of a text that is longer than limit characters. Both ends tell most: of
// a query, the end has the table and the conditions.
func Cut(s string, limit int) string {
	if runes := []rune(s); len(runes) > limit {
		return string(runes[:limit/2]) + "…" + string(runes[len(runes)-limit/2:])
	}
	return s
}

// lookalikes holds the long names that would be the same once shortened, each cut so that it shows where they differ.
type lookalikes map[string]string

func (l lookalikes) shortened(name string) string {
	if apart, ok := l[name]; ok {
		return apart
	}
	return shortened(name)
}

func lookalikesAmong(names []string) lookalikes {
	const context = maxCell / 6
	l := lookalikes{}
	names = only(names, func(name string) bool { return len(name) > context })
	slices.Sort(names)
	_, groups := grouped(slices.Compact(names), func(name string) (string, string) { return shortened(name), name })
	for _, group := range groups {
		if len(group) == 1 {
			continue
		}
		first := []rune(legible(group[0]))
		head, tail := len(first), len(first)
		for _, name := range group[1:] {
			h, t := sharedEnds(first, []rune(legible(name)))
			head, tail = min(head, h), min(tail, t)
		}
		for _, name := range group {
			runes := []rune(legible(name))
			end := max(head, len(runes)-tail)
			l[name] = Cut(string(runes[:head]), context) + string(runes[head:end]) + Cut(string(runes[end:]), context)
		}
	}
	return l
}

func sharedEnds(a, b []rune) (head, tail int) {
	shorter := min(len(a), len(b))
	for head < shorter && a[head] == b[head] {
		head++
	}
	for head+tail < shorter && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	return head, tail
}

// listedNames returns the keys, patterns and queries of r's lists.
func listedNames(r *report.Report) (names []string) {
	for _, f := range r.Forecasts {
		names = append(names, f.Key, f.Pattern)
	}
	for _, k := range r.TopKeys {
		names = append(names, k.Key)
	}
	for _, k := range r.TopBandwidth {
		names = append(names, k.Key)
	}
	for _, k := range r.BigKeys {
		names = append(names, k.Key)
	}
	for _, p := range r.Patterns {
		names = append(names, p.Pattern)
	}
	for _, q := range r.Queries {
		names = append(names, q.Query)
	}
	for _, n := range r.Notes {
		names = append(names, n.Key, n.Pattern)
	}
	for _, m := range r.Mitigation.Recent {
		names = append(names, m.Key)
	}
	return names
}
