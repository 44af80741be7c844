package mask

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/drover/drover/report"
)

// Policy is how much a Masker shows. It is stored with what was shown, to tell when that must be masked again.
type Policy struct {
	Mode Mode `json:"mode"`
	// Exempt lists the named patterns in order, as far as the last that shows its keys whole. Each begins with + if it does, or else -.
	Exempt []string `json:"exempt,omitempty"`
}

// Policy returns how much m shows.
func (m *Masker) Policy() Policy {
	p := Policy{Mode: m.mode}
	if m.mode != Full && m.mode != Patterns {
		p.Mode = Masked
	}
	for _, named := range m.patterns {
		p.Exempt = append(p.Exempt, map[bool]string{true: "+", false: "-"}[named.WholeKeys]+named.Match)
	}
	return p
}

// HidesMoreThan reports whether p may hide something that an earlier policy showed.
func (p Policy) HidesMoreThan(earlier Policy) bool {
	if p.Mode == Masked && earlier.Mode == Masked {
		return !slices.Equal(p.Exempt[:min(len(p.Exempt), len(earlier.Exempt))], earlier.Exempt)
	}
	strictness := []Mode{Full, Masked, Patterns}
	return slices.Index(strictness, p.Mode) > slices.Index(strictness, earlier.Mode)
}

// shownDigest matches a hidden part as it is shown.
var shownDigest = regexp.MustCompile(`[0-9A-Za-z]{0,3}` + digestMark + `[0-9a-f]{12}`)

// KeyAgain is Key for one that another Masker has shown.
func (m *Masker) KeyAgain(key string) string {
	if m.mode == Patterns {
		return ""
	}
	return again(key, m.Key)
}

func (m *Masker) patternAgain(pattern string) string {
	const oneKey = "(one key " + digestMark
	switch {
	case strings.HasPrefix(pattern, oneKey) && len(pattern) == len(oneKey)+2*digestLen+1:
		return pattern
	case m.mode != Patterns:
		return again(pattern, m.Pattern)
	case hasWildcard(unescape(pattern)) && shownDigest.MatchString(pattern):
		return again(pattern, m.hide)
	}
	return m.Pattern(unescape(pattern))
}

// again shows what lies between the digests of a name.
func again(name string, show func(string) string) string {
	out, done := "", 0
	for _, at := range shownDigest.FindAllStringIndex(name, -1) {
		out, done = out+show(unescape(name[done:at[0]]))+name[at[0]:at[1]], at[1]
	}
	return out + show(unescape(name[done:]))
}

// IncidentAgain is Incident for one that another Masker has shown. If that hid nothing, the result is as if m had seen the original.
func (m *Masker) IncidentAgain(i report.Incident) report.Incident {
	key, pattern := m.KeyAgain(i.Key), m.patternAgain(i.Pattern)
	if keyed := shownDigest.MatchString(i.Key + " " + i.Pattern); !keyed && (key != i.Key || pattern != i.Pattern) {
		m.keyIDs(&i)
	}
	if i.Slot != nil && m.hidesSlot(unescape(i.Key), *i.Slot) {
		i.Slot = nil
	}
	i.Key, i.Pattern, i.Trigger.Key = key, pattern, m.KeyAgain(i.Trigger.Key)
	i.AlsoKeys, i.AlsoPatterns = shown(i.AlsoKeys, m.KeyAgain), shown(i.AlsoPatterns, m.patternAgain)
	return i
}

// unescape is the reverse of Escape.
func unescape(s string) string {
	var out []byte
	for s != "" {
		r, multibyte, rest, err := strconv.UnquoteChar(s, 0)
		switch {
		case err != nil || s[0] != '\\':
			out, rest = append(out, s[0]), s[1:]
		case multibyte:
			out = utf8.AppendRune(out, r)
		default:
			out = append(out, byte(r))
		}
		s = rest
	}
	return string(out)
}
