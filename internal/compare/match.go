package compare

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/drover/drover/detector/keyshape"
	"github.com/drover/drover/report"
)

// group is the patterns of both runs that stand for the same keys. Its arrays hold before and after.
type group struct {
	name     string
	includes []string
	sides    [2]report.PatternStats
	present  [2]bool
}

// name is a pattern's name in either run.
type name struct {
	text string
	// glob is text with a * for each version and digest, since those differ from run to run.
	glob string
	// covers matches the globs that glob takes in. As in a learned pattern, a * stays within one part of a key.
	covers *regexp.Regexp
	in     [2]bool
	// joined leads to the name that stands for its group.
	joined *name
}

var digest = regexp.MustCompile(`…#[0-9a-f]+`)

func newName(text string) *name {
	n := &name{text: text, glob: keyshape.AnyVersion(digest.ReplaceAllString(text, "*"))}
	anyPart := "[^" + regexp.QuoteMeta(keyshape.Separators) + "]*"
	n.covers = regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(n.glob), `\*`, anyPart) + "$")
	return n
}

// isOneHiddenKey is true of a name that says nothing of its keys, and so matches only itself.
func isOneHiddenKey(text string) bool {
	return strings.HasPrefix(text, "(one key …#") || text != "" && digest.FindString(text) == text
}

func (n *name) lead() *name {
	for n.joined != nil {
		n = n.joined
	}
	return n
}

// literals is larger for a narrower glob.
func (n *name) literals() int { return len(n.glob) - strings.Count(n.glob, "*") }

// takesIn reports whether the run that lacks other would have counted its keys in n.
func (n *name) takesIn(other *name) bool {
	inBoth := n.in[0] && n.in[1]
	if n.in == other.in || isOneHiddenKey(n.text) || isOneHiddenKey(other.text) || other.text == report.OverflowPattern {
		return false
	}
	// A pattern of ids alone, such as *:*, looks as if it took in any other.
	return (!inBoth || strings.ContainsFunc(n.glob, unicode.IsLetter)) && n.covers.MatchString(other.glob)
}

// match puts each pattern that only one run has with the narrowest of the other run that takes it in.
func match(before, after []report.PatternStats) []*group {
	runs, byText := [2][]report.PatternStats{before, after}, map[string]*name{}
	var names []*name
	for side, patterns := range runs {
		for i := range patterns {
			text := patterns[i].Pattern
			if byText[text] == nil {
				byText[text] = newName(text)
				names = append(names, byText[text])
			}
			byText[text].in[side] = true
		}
	}
	slices.SortFunc(names, func(a, b *name) int {
		return cmp.Or(cmp.Compare(b.literals(), a.literals()), cmp.Compare(a.text, b.text))
	})
	for _, n := range names {
		if n.in[0] && n.in[1] {
			continue
		}
		if i := slices.IndexFunc(names, func(wider *name) bool { return wider.takesIn(n) }); i >= 0 && names[i].lead() != n.lead() {
			n.lead().joined = names[i].lead()
		}
	}

	var groups []*group
	byLead := map[*name]*group{}
	for _, n := range names {
		lead := n.lead()
		if byLead[lead] == nil {
			byLead[lead] = &group{name: lead.text}
			groups = append(groups, byLead[lead])
		}
		if n != lead {
			byLead[lead].name = lead.glob
		}
	}
	for _, n := range names {
		if g := byLead[n.lead()]; n.text != g.name {
			g.includes = append(g.includes, n.text)
		}
	}
	for side, patterns := range runs {
		for i := range patterns {
			g := byLead[byText[patterns[i].Pattern].lead()]
			g.sides[side].Add(&patterns[i])
			g.present[side] = true
		}
	}
	return groups
}
