package app

import (
	"cmp"
	"slices"
	"time"

	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/report"
)

const (
	// maxDeparted caches that have gone to another consumer still show their last departedIncidents incidents.
	maxDeparted       = 16
	departedIncidents = 100
)

// departure is what is left of a cache that another consumer has taken over.
type departure struct {
	name   string
	report *report.Report
}

// cacheNamed returns a cache, which it makes if need be.
func (p *pipeline) cacheNamed(name string) *cache {
	if c := p.findCache(name); c != nil {
		return c
	}
	c := newCache(name, p.config)
	p.recallIn(c)
	if i := slices.IndexFunc(p.departed, func(d departure) bool { return d.name == name }); i >= 0 {
		c.past = p.departed[i].report
		p.departed = slices.Delete(p.departed, i, i+1)
	}
	p.caches = append(p.caches, c)
	return c
}

func (p *pipeline) findCache(name string) *cache {
	if i := slices.IndexFunc(p.caches, func(c *cache) bool { return c.name == name }); i >= 0 {
		return p.caches[i]
	}
	return nil
}

// release frees a cache's memory. Its incidents and their counts stay, so that no alert is lost.
func (p *pipeline) release(c *cache) {
	p.remote.logger.Info("no longer holding a cache", "cache", mask.Printable(c.name))
	p.remember(c)
	c.finish()
	last := c.snapshot(func() {}).merge(new(merger))
	left := &report.Report{
		Rolling: last.Rolling, Totals: last.Totals, End: cmp.Or(last.End, time.Now().UTC()),
		Incidents: slices.Clone(last.Incidents[max(len(last.Incidents)-departedIncidents, 0):]),
	}
	p.departed = append(p.departed[max(len(p.departed)+1-maxDeparted, 0):], departure{c.name, left})
	p.caches = slices.DeleteFunc(p.caches, func(other *cache) bool { return other == c })
}

// withoutResumed returns what was left of a cache, less the incidents that have gone on since it came back.
func withoutResumed(past *report.Report, now []*report.Report) *report.Report {
	if past == nil {
		return nil
	}
	ids := map[string]bool{}
	for _, r := range now {
		for i := range r.Incidents {
			ids[r.Incidents[i].ID] = true
		}
	}
	rest := *past
	rest.Incidents = slices.DeleteFunc(slices.Clone(past.Incidents), func(in report.Incident) bool { return ids[in.ID] })
	return &rest
}
