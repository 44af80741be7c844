package app

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/drover/drover/detector"
	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/report"
	"github.com/drover/drover/report/findings"
)

// snapshot is what a report is made from. It shares nothing that changes with the detectors.
type snapshot struct {
	takenAt time.Time
	// named is false if there is one cache, which has no name.
	named    bool
	caches   []cacheSnapshot
	departed []departure
	notes    []report.Note
}

type cacheSnapshot struct {
	cache *cache
	past  *report.Report
	// reports has one report for each of detectors, which only tell the keyspaces apart.
	reports   []*report.Report
	detectors []*detector.Detector
}

// snapshot calls between after each detector. That may add and drop detectors.
func (c *cache) snapshot(between func()) cacheSnapshot {
	s := cacheSnapshot{cache: c}
	for {
		i := slices.IndexFunc(c.detectors.all, func(d *detector.Detector) bool { return !slices.Contains(s.detectors, d) })
		if i < 0 {
			c.past = withoutResumed(c.past, s.reports)
			s.past = c.past
			return s
		}
		d := c.detectors.all[i]
		s.detectors, s.reports = append(s.detectors, d), append(s.reports, d.Report())
		between()
	}
}

func (s cacheSnapshot) merge(g *merger) *report.Report {
	r := g.merge(s.detectors, s.reports)
	if s.past != nil {
		return report.Merge(s.past, r)
	}
	return r
}

// publisher makes masked reports of snapshots, and feeds the sinks. Any goroutine may load its atomic fields.
type publisher struct {
	masker *mask.Masker
	sinks  []Sink
	// addStatus adds what no detector knows of, such as topics and mitigation.
	addStatus func(*report.Report)
	findings  findings.Steady

	latest      atomic.Pointer[report.Report]
	publishedAt atomic.Pointer[time.Time]
	attached    atomic.Bool
}

func (p *publisher) push(i report.Incident) {
	i = p.masker.Incident(i)
	for _, sink := range p.sinks {
		sink.Incident(i)
	}
}

// publish takes one snapshot at a time, on any goroutine.
func (p *publisher) publish(s *snapshot, last bool) *report.Report {
	reports := map[string]*report.Report{}
	for _, d := range s.departed {
		reports[d.name] = d.report
	}
	for _, c := range s.caches {
		reports[c.cache.name] = c.merge(&c.cache.merger)
	}
	r := reports[""]
	if s.named {
		r = report.JoinCaches(reports)
	}
	r.Notes = append(r.Notes, s.notes...)
	p.addStatus(r)
	r = p.show(r)
	p.publishedAt.Store(new(time.Now()))
	p.latest.Store(r)
	// Readiness stays: an exporter taken out of service could not tell anyone that Redis is down.
	if attached(r) {
		p.attached.Store(true)
	}
	for _, sink := range p.sinks {
		sink.Report(r, s.takenAt, last)
	}
	return r
}

// show masks r and adds its findings. A big key gets one even where no single key is listed.
func (p *publisher) show(r *report.Report) *report.Report {
	shown := p.masker.Report(r)
	judged := *shown
	judged.BigKeys = p.masker.BigKeys(r.BigKeys)
	shown.Findings = p.findings.Of(&judged)
	return shown
}
