package detector

import "slices"

// logStatus sums up the log for the report.
func (d *Detector) logStatus() LogStatus {
	l := &d.log
	if !l.present {
		return LogStatus{}
	}
	status := LogStatus{Read: true, Partial: l.sampled(), SkewSeconds: l.skew.offset.Seconds()}
	d.patterns.each(func(p *pattern) {
		// Keys that hide their ids match no statement, though the log may be whole.
		hidesIDs := p.link.query != nil && len(p.link.candidates) == 0
		status.Partial = status.Partial || p.link.judged && !p.link.whole && !hidesIDs && p.isCache()
	})
	// A pattern of a few keys has too few fills to judge by, but its stampedes tell.
	status.Partial = status.Partial || slices.ContainsFunc(l.claims, func(c *claim) bool {
		in := c.incident
		return in.Kind == Stampede && in.end != 0 && d.logHas(in.end.Add(logDelay+step)) && 2*in.DatabaseLoads < in.seenLoads
	})
	return status
}

func (d *Detector) logNotes(status LogStatus) (notes []Note) {
	if status.Partial {
		notes = append(notes, Note{Text: "The query log is partial: it lacks loads that the cache shows. It may hold only slow or " +
			"sampled statements, or only the primary's. It adds evidence, and clears no miss."})
	}
	if d.log.unmatchable {
		notes = append(notes, Note{Text: "The ids in some keys cannot be matched with the query log's literals, so those queries are " +
			"linked by timing alone. Give the same --kafka.secret-file to every drover that reads this cache or its log."})
	}
	for _, s := range d.sources.all {
		if s.state.Log && s.state.Remedy != "" && !d.log.echoed {
			notes = append(notes, Note{Text: s.name + ": " + s.state.Remedy})
		}
	}
	return notes
}
