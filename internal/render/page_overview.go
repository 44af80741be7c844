package render

import (
	"cmp"
	"io"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

const (
	// The overview looks at the latest incidents of each kind, and the latest critical ones, and has cards for some.
	lookBack = 100
	maxCards = 10
	// alarming is how long the headline keeps the colour of an incident that has ended.
	alarming = time.Hour
	// justPaged is how long a critical incident that has ended goes before a warning that lasts.
	justPaged = 15 * time.Minute

	noIncidents = "No incidents seen"
)

// headline is the top of the overview.
type headline struct {
	// Lead is the incident that matters most. Text stands in where there is none.
	Lead *entry
	Text string
	// Also is another that must not be missed, for the reason that Detail gives.
	Also         *entry
	Detail, Mood string
}

func (h *headline) title() string {
	if h.Lead == nil {
		return h.Text
	}
	return h.Lead.Name()
}

// Overview writes the front page.
func (l *Live) Overview(w io.Writer) error {
	p := newPage(l.Report, l)
	filters := []report.Filter{{Severity: report.Critical}}
	for _, kind := range report.Kinds() {
		filters = append(filters, report.Filter{Kind: kind})
	}
	subjects := pressingFirst(p.recall(filters...), l.Now)
	p.addHeadline(subjects)
	for _, i := range fairShare(subjects) {
		p.Cards = append(p.Cards, p.card(i))
	}
	p.Title, p.Summary = p.Headline.title(), summary(l.Report)
	if !l.Report.Storage.Enabled {
		p.Summary[0].Text += " The history is only in memory, and ends with this run."
	} else if kept := l.Report.Storage.RetentionSeconds; kept > 0 {
		p.Summary[0].Text += " The history goes back up to " + units.Seconds(kept) + "."
	}
	p.addTiles(l.History.Totals(report.Filter{}), url.Values{})
	p.Timelines = []timeline{l.timeline("Last 24 hours", day, 15*time.Minute), l.timeline("Last 7 days", 7*day, 2*time.Hour)}
	p.addLists(!slices.ContainsFunc(subjects, func(i *report.Incident) bool { return i.Open() || l.Now.Sub(i.End) < day }))
	return p.write(w, "overview")
}

// recall groups the report's incidents with the latest of the history that pass each filter.
func (p *page) recall(filters ...report.Filter) []repeats {
	all := maps.Clone(p.current)
	// Before this time, some of a kind may be missing.
	complete := map[report.Kind]time.Time{}
	for _, f := range filters {
		f.Standing, f.Limit = new(false), lookBack
		found := p.Live.History.Incidents(f)
		for n, i := range found.Incidents {
			all[i.ID] = cmp.Or(all[i.ID], &found.Incidents[n])
			if found.Next != "" {
				complete[f.Kind] = i.Start
			}
		}
	}
	incidents := make([]report.Incident, 0, len(all))
	for _, i := range slices.SortedFunc(maps.Values(all), func(a, b *report.Incident) int { return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.ID, b.ID)) }) {
		incidents = append(incidents, *i)
	}
	groups := p.fold(incidents)
	for id, g := range p.groups {
		g.partial = g.first.Start.Before(complete[g.first.Kind])
		p.groups[id] = g
	}
	return groups
}

// pressingFirst returns one incident of each group, in the order of what matters now: what is critical or just was, a warning
// that lasts, what was critical in the day before the latest incident, then the rest. Among equals the latest comes first.
func pressingFirst(groups []repeats, now time.Time) []*report.Incident {
	var latest time.Time
	for _, g := range groups {
		if g.latest.Start.After(latest) {
			latest = g.latest.Start
		}
	}
	tier := func(i *report.Incident) int {
		switch critical := i.Severity == report.Critical; {
		case i.Open() && critical:
			return 0
		case critical && now.Sub(i.End) < justPaged:
			return 1
		case i.Open():
			return 2
		case critical && latest.Sub(i.End) < day:
			return 3
		}
		return 4
	}
	order := func(a, b *report.Incident) int {
		return cmp.Or(tier(a)-tier(b), b.End.Compare(a.End), b.Start.Compare(a.Start))
	}
	subjects := make([]*report.Incident, len(groups))
	for n, g := range groups {
		subjects[n] = slices.MinFunc(g.all, order)
	}
	slices.SortStableFunc(subjects, order)
	return subjects
}

func newest(incidents []*report.Incident) *report.Incident {
	if len(incidents) == 0 {
		return nil
	}
	return slices.MaxFunc(incidents, func(a, b *report.Incident) int { return a.Start.Compare(b.Start) })
}

// fairShare takes incidents from the kinds in turn, so that many of one hide no other, and the newest in any case. They keep their order.
func fairShare(incidents []*report.Incident) []*report.Incident {
	taken := map[*report.Incident]bool{newest(incidents): true}
	for _, n := range inTurn(incidents, maxCards, func(i *report.Incident) string { return string(i.Kind) })[:min(len(incidents), maxCards)] {
		taken[incidents[n]] = true
	}
	return only(incidents, func(i *report.Incident) bool { return taken[i] })
}

func (p *page) addHeadline(subjects []*report.Incident) {
	h := &headline{Text: noIncidents, Detail: Verdict(p.report)}
	p.Headline = h
	if n := slices.IndexFunc(p.Notices, func(n notice) bool { return n.blinds }); n >= 0 {
		h.Text, h.Mood = p.Notices[n].Title, string(report.Warning)
	}
	if len(subjects) == 0 {
		return
	}
	lead := subjects[0]
	if h.Lead, h.Detail = new(p.entry(lead)), ""; lead.Open() || p.Live.Now.Sub(lead.End) < alarming {
		h.Mood = h.Lead.Grade
	}
	var latest []*report.Incident
	for _, i := range subjects {
		latest = append(latest, p.repeatsOf(i).latest)
	}
	critical := newest(only(subjects, func(i *report.Incident) bool { return i.Severity == report.Critical }))
	if critical != nil && critical != lead && critical.Start.After(lead.Start.Add(-alarming)) {
		h.Also, h.Detail = new(p.entry(critical)), "Also"
	} else if i := newest(latest); i != lead {
		h.Also, h.Detail = new(p.entry(i)), "Latest"
	} else if n := slices.IndexFunc(subjects[1:], (*report.Incident).Open); n >= 0 {
		h.Also, h.Detail = new(p.entry(subjects[1+n])), "Still going"
	}
}
