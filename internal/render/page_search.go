package render

import (
	"cmp"
	"io"
	"maps"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

// search is the form above a list of incidents, and the links below it.
type search struct {
	// Query is as it was typed, and Filter what that means.
	Query  url.Values
	Filter report.Filter
	// Problem says what is wrong with the query.
	Problem, Count, Newest, Older string
	SeveralCaches                 bool
}

// Incidents writes one page of those that pass a filter, which was read from query.
func (l *Live) Incidents(w io.Writer, query url.Values, f report.Filter) error {
	p := l.searchPage(query)
	found := l.History.Incidents(f)
	var names []string
	for n := range found.Incidents {
		names = append(names, subjectName(&found.Incidents[n]))
	}
	p.lookalikes = lookalikesAmong(names)
	for n := range found.Incidents {
		i := &found.Incidents[n]
		if current := p.current[i.ID]; current != nil {
			i = current
		}
		p.Cards = append(p.Cards, p.card(i))
	}

	s := p.Search
	s.Filter, s.Count = f, units.Counted(uint64(found.Total), "incident")
	if f.After != "" {
		s.Newest = l.listLink(with(query, "after", ""))
	}
	if found.Next != "" {
		s.Older = l.listLink(with(query, "after", found.Next))
	}
	p.Title, f.Standing = s.Count, nil
	p.addTiles(l.History.Totals(f), with(query, "after", ""))
	return p.write(w, "search")
}

// BadQuery writes the form as it was filled in, and what is wrong with that.
func (l *Live) BadQuery(w io.Writer, query url.Values, f report.Filter, problem error) error {
	p := l.searchPage(query)
	p.Title, p.Search.Filter, p.Search.Problem = "Incidents", f, problem.Error()
	return p.write(w, "search")
}

func (l *Live) searchPage(query url.Values) *page {
	p := newPage(l.Report, l)
	p.Search = &search{Query: query, SeveralCaches: len(l.Report.Caches) > 1}
	return p
}

// with returns a copy of query with one value set, and without those that are empty.
func with(query url.Values, name, value string) url.Values {
	changed := url.Values{}
	maps.Copy(changed, query)
	changed.Set(name, value)
	maps.DeleteFunc(changed, func(name string, _ []string) bool { return changed.Get(name) == "" })
	return changed
}

// queryOf spells the filters that pages link to.
func queryOf(f report.Filter) url.Values {
	query := url.Values{"kind": {string(f.Kind)}, "pattern": {f.Pattern}, "cache": {f.Cache}}
	if !f.Since.IsZero() {
		query.Set("since", f.Since.UTC().Format(time.RFC3339))
		query.Set("until", f.Until.UTC().Format(time.RFC3339))
	}
	if f.Standing != nil {
		query.Set("standing", strconv.FormatBool(*f.Standing))
	}
	return with(query, "q", f.Search)
}

// Chosen sums up the filters that a small screen folds away.
func (s *search) Chosen() string {
	var chosen []string
	for _, name := range []string{"kind", "severity", "pattern", "cache", "since", "until"} {
		if value := s.Query.Get(name); value != "" {
			chosen = append(chosen, name+" "+shortened(value))
		}
	}
	return cmp.Or(strings.Join(chosen, ", "), "none")
}

// Standing is the filter's choice, as the form spells it.
func (s *search) Standing() string {
	return queryOf(report.Filter{Standing: s.Filter.Standing}).Get("standing")
}
