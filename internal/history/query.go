package history

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/report"
)

const defaultPage, largestPage = 50, 1000

// Incidents returns one page of those that match, newest first. A page holds 50 unless the filter says otherwise, and 1,000 at most.
func (h *History) Incidents(f report.Filter) report.IncidentPage {
	after, limit := placeAfter(f.After), min(f.Limit, largestPage)
	if limit <= 0 {
		limit = defaultPage
	}
	var page report.IncidentPage
	var found []entry
	h.lockLoaded()
	for e := range h.index.matching(f) {
		switch page.Total++; {
		case page.Next != "" || e.compare(after) >= 0:
		case len(found) < limit:
			found = append(found, *e)
		default:
			page.Next = fmt.Sprintf("%d_%s", found[limit-1].start, found[limit-1].id)
		}
	}
	h.mu.RUnlock()
	page.Incidents = h.complete(found)
	return page
}

// placeAfter reads a page's Next. Anything else stands for the first page.
func placeAfter(next string) place {
	micros, id, _ := strings.Cut(next, "_")
	start, err := strconv.ParseInt(micros, 10, 64)
	if err != nil {
		return place{start: math.MaxInt64}
	}
	return place{start, id}
}

// Incident returns one with its timeline.
func (h *History) Incident(id string) (report.Incident, bool) {
	var found []entry
	h.lockLoaded()
	if e := h.index.byID[id]; e != nil {
		found = append(found, *e)
	}
	h.mu.RUnlock()
	if found == nil {
		return report.Incident{}, false
	}
	return h.complete(found)[0], true
}

// complete returns the incidents of some entries, from memory or else from the disk.
func (h *History) complete(entries []entry) []report.Incident {
	var wanted []place
	for i := range entries {
		if e := &entries[i]; e.stored && (e.whole == nil || e.whole.Timeline == nil) {
			wanted = append(wanted, e.place)
		}
	}
	stored, incidents := h.disk.fetch(wanted), make([]report.Incident, len(entries))
	for i := range entries {
		e, in := &entries[i], &incidents[i]
		switch old := stored[e.id]; {
		case e.whole != nil:
			if *in = *e.whole; in.Timeline == nil && old != nil {
				in.Timeline = old.Timeline
			}
		case old != nil:
			*in = *old
		default:
			*in = e.outline()
		}
		if in.Open() && !e.open { // its end was never seen, as after SIGKILL
			in.End, in.CurrentRate = time.UnixMicro(e.last).UTC(), 0
		}
		if in.NextDueAt.Before(h.now()) {
			in.NextDueAt = time.Time{}
		}
	}
	return incidents
}

// Totals counts those that match and are not standing, for each kind.
func (h *History) Totals(f report.Filter) []report.KindTotal {
	kinds := report.Kinds()
	totals := make([]report.KindTotal, len(kinds))
	for i, kind := range kinds {
		totals[i].Kind = kind
	}
	f.Kind = ""
	h.lockLoaded()
	defer h.mu.RUnlock()
	for e := range h.index.matching(f) {
		c := e.class.Value()
		if i := slices.Index(kinds, c.kind); i >= 0 && !c.standing {
			t := &totals[i]
			if t.Incidents, t.OriginLoads = t.Incidents+1, t.OriginLoads+e.loads; c.severity == report.Critical {
				t.Critical++
			}
		}
	}
	return totals
}

// maxSteps is a week of minutes.
const maxSteps = 7 * 24 * 60

// Loads returns the origin loads of a cache, or of all, in steps that begin at the whole minute of from.
func (h *History) Loads(cache string, from, to time.Time, step time.Duration) []report.LoadStep {
	from, step = from.Truncate(time.Minute), max(step.Truncate(time.Minute), time.Minute)
	var steps []report.LoadStep
	for at := from; at.Before(to) && len(steps) < maxSteps; at = at.Add(step) {
		steps = append(steps, report.LoadStep{Start: at})
	}
	stepOf := func(micros int64) *report.LoadStep {
		if since := micros - from.UnixMicro(); since >= 0 && since/step.Microseconds() < int64(len(steps)) {
			return &steps[since/step.Microseconds()]
		}
		return nil
	}
	h.lockLoaded()
	defer h.mu.RUnlock()
	for key, hour := range h.loads.hours {
		for minute := 0; minute < len(hour.Loads) && allows(cache, key.id); minute++ {
			if s := stepOf(key.start + int64(minute)*time.Minute.Microseconds()); s != nil && hour.Watched&(1<<minute) != 0 {
				s.Loads, s.Watched = s.Loads+uint64(hour.Loads[minute]), true
			}
		}
	}
	for e := range h.index.matching(report.Filter{Cache: cache, Since: from, Until: to, Standing: new(false)}) {
		if s := stepOf(e.start); s != nil {
			if s.Incidents++; e.class.Value().severity == report.Critical {
				s.Critical++
			}
		}
	}
	return steps
}

// Mitigations returns the latest actions in a span, newest first. A time or a limit that is zero sets no bound.
func (h *History) Mitigations(since, until time.Time, limit int) []report.Mitigation {
	found := []report.Mitigation{}
	h.lockLoaded()
	defer h.mu.RUnlock()
	for _, a := range slices.Backward(h.actions.all) {
		if !a.At.Before(since) && (until.IsZero() || !a.At.After(until)) && (limit <= 0 || len(found) < limit) {
			found = append(found, a.Mitigation)
		}
	}
	return found
}

// lockLoaded takes the read lock. Just after the start it first waits a moment for the file, lest a link seem to lead nowhere.
func (h *History) lockLoaded() {
	if h.disk != nil {
		<-h.disk.loaded.Done()
	}
	h.mu.RLock()
}
