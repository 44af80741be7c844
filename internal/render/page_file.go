package render

import (
	"cmp"
	"io"

	"github.com/drover/drover/report"
)

// maxFileCards is the number of subjects that have a card in a file. The incidents of the others have a line each.
const maxFileCards = 100

// HTML writes a masked report as one self-contained file, with no script. It holds every incident, and the worst leads.
func HTML(w io.Writer, r *report.Report) error {
	p := newPage(r, nil)
	groups := p.fold(r.Incidents)
	p.addProfiles()
	for n, g := range groups {
		if n >= maxFileCards {
			p.Rest = append(append(p.Rest, p.entry(g.worst)), p.otherTimes(g.worst)...)
			continue
		}
		c := p.card(g.worst)
		c.Repeats = p.otherTimes(g.worst)
		p.Cards = append(p.Cards, c)
	}
	level := standing(r)
	for _, i := range level[min(len(level), maxStories):] {
		p.Rest = append(p.Rest, p.entry(i))
	}

	p.Headline = &headline{Text: cmp.Or(standingCount(r), noIncidents), Detail: Verdict(r)}
	if len(p.Cards) > 0 {
		p.Headline.Lead, p.Headline.Mood = &p.Cards[0].entry, p.Cards[0].Grade
	}
	p.Title, p.Summary = p.Headline.title(), summary(r)
	p.addTiles(r.Totals, nil)
	p.addLists(len(p.Cards) == 0 && r.Comparison == nil)
	return p.write(w, "overview")
}
