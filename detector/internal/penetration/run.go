package penetration

import (
	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/incident"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
	"github.com/drover/drover/sketch"
)

// Ids are taken never to repeat if nine in ten lookups are of a new one, as their count is only an estimate.
const newIDs, ofLookups = 9, 10

// run describes some of a pattern's lookups that found nothing.
type run struct {
	since, last        eventtime.Time
	lookups, nullFills uint64
	distinct           sketch.Distinct
	// clients is nil until it has a lookup.
	clients *model.Clients
	// repeated is the key that is asked for most, of those busy enough to have their names kept, and lead is by how much.
	repeated string
	lead     uint64
	incident *incident.Incident
}

func (r *run) add(m *model.Model, l *model.Lookup) {
	if r.clients == nil {
		r.clients, r.since = &model.Clients{}, l.At
	}
	r.last, r.lookups = max(r.last, l.At), r.lookups+1
	r.distinct.Add(l.Hash)
	r.clients.Add(l.Host, uint64(l.Weight))
	if name, known := m.NameOf(l); known && (name == r.repeated || r.lead == 0) {
		r.repeated, r.lead = name, r.lead+1
	} else if known {
		r.lead--
	}
	if l.NullFill {
		r.nullFills++
	}
}

func (r *run) reset() {
	r.distinct.Reset()
	*r = run{distinct: r.distinct}
}

// describe brings its incident up to date.
func (r *run) describe() {
	in, distinct := r.incident, r.distinct.Count()
	// In a sample of ids that never repeat, each stands for as many as it weighs.
	if ofLookups*distinct >= newIDs*r.lookups {
		distinct = in.OriginLoads
	}
	in.DistinctKeys, in.Key = min(distinct, in.OriginLoads), ""
	if in.Defence = ""; 2*r.nullFills >= r.lookups && r.nullFills > 0 {
		in.Defence = report.UnusedMarkers
		if 2*in.DistinctKeys < in.OriginLoads {
			in.Defence = report.IgnoredMarkers
		}
	}
	// On a sampled server some ordinary misses are taken for absent ids too.
	if r.lead > 0 && (distinct == 1 || in.Estimated && 2*r.lead > r.lookups) {
		in.Key, in.DistinctKeys = r.repeated, 1
	}
}
