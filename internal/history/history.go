// Package history keeps an exporter's past: incidents, origin loads, mitigations and what its detectors have learned.
// It answers from an index in memory, and a goroutine of its own keeps that in step with a bbolt file.
package history

import (
	"crypto/rand"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drover/drover/report"
)

// DefaultRetention is how long things are kept, unless the user says otherwise.
const DefaultRetention = 14 * 24 * time.Hour

const (
	// maxQueued incidents, and as many actions, may wait for the next report.
	maxQueued = 4096
	trimEvery = time.Minute
)

// History is a report.History. All that it is given must be masked.
type History struct {
	retention time.Duration
	now       func() time.Time
	// disk is nil if nothing is stored.
	disk *disk
	// mostHours and mostActions are lower in a small file.
	mostHours, mostActions int

	incidentQueue chan report.Incident
	actionQueue   chan report.Mitigation
	dropped       atomic.Uint64

	// mu is never held while the disk is used, and the detectors never take it.
	mu      sync.RWMutex
	index   index
	loads   loads
	actions actions
	// reported holds the incidents of the last report, so that those which have not changed are passed over.
	reported  map[string]version
	reports   uint64
	trimmedAt time.Time
}

// version tells whether an incident that has ended has changed, as it does when a log catches up or its chart is complete.
type version struct {
	facts
	// report is the number of the last report that held it.
	report uint64
	// announced is true if it has come by the queue since.
	announced bool
}

type facts struct {
	end, nextDue                            int64
	severity                                report.Severity
	cause                                   report.Cause
	query                                   string
	loads, databaseLoads, misses            uint64
	seconds, databaseSeconds                float64
	timeline                                *report.Timeline
	names, hosts, connections, adviceLength int
	open                                    bool
}

func factsOf(in *report.Incident) facts {
	return facts{
		in.End.UnixMicro(), in.NextDueAt.Unix(), in.Severity, in.Cause, in.Query, in.OriginLoads, in.DatabaseLoads, in.Misses,
		in.OriginSeconds, in.DatabaseSeconds, in.Timeline, len(in.AlsoKeys) + len(in.AlsoPatterns), in.Hosts, in.Connections, len(in.Advice), in.Open(),
	}
}

// NewMemory returns a History that stores nothing. It holds the latest 5,000 incidents.
func NewMemory() *History {
	return &History{
		retention: DefaultRetention, now: time.Now, mostHours: maxHours, mostActions: maxActions,
		index: newIndex(), loads: newLoads(), reported: map[string]version{},
		incidentQueue: make(chan report.Incident, maxQueued), actionQueue: make(chan report.Mitigation, maxQueued),
	}
}

// Status says how the storing goes. It never waits for the disk.
func (h *History) Status() report.StorageStatus {
	s := report.StorageStatus{RetentionSeconds: h.retention.Seconds(), Dropped: h.dropped.Load()}
	h.mu.RLock()
	s.Incidents = uint64(len(h.index.entries))
	h.mu.RUnlock()
	if h.disk != nil {
		h.disk.describe(&s)
	}
	return s
}

// Announce takes an incident that opens or closes. It shows from the next report on.
func (h *History) Announce(in report.Incident) { offer(h, h.incidentQueue, in) }

// Mitigation takes an action. It shows from the next report on.
func (h *History) Mitigation(m report.Mitigation) { offer(h, h.actionQueue, m) }

func offer[T any](h *History, queue chan<- T, item T) {
	select {
	case queue <- item:
	default:
		h.dropped.Add(1)
	}
}

// Report takes in a report, and all that has been queued. Only one call may run at a time.
func (h *History) Report(r *report.Report, takenAt time.Time) {
	times := map[string]time.Time{}
	for _, c := range cachesOf(r) {
		times[c.Name] = c.End
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.reports++
	for range len(h.incidentQueue) {
		in := <-h.incidentQueue
		h.index.put(in, in.DetectedAt)
		h.reported[in.ID] = version{facts{open: in.Open()}, h.reports, true}
	}
	for i := range slices.Backward(r.Incidents) {
		in := &r.Incidents[i]
		last := h.reported[in.ID]
		if last.report == h.reports && (!last.announced || !last.open && in.Open()) { // r may be older than the queue
			continue
		}
		now, before := factsOf(in), last.facts
		if now.timeline == nil {
			before.timeline = nil
		}
		if h.reported[in.ID] = (version{now, h.reports, false}); now.open || now != before {
			h.index.put(*in, times[in.Cache])
		}
	}
	for id, v := range h.reported {
		if v.report != h.reports {
			if delete(h.reported, id); v.open && h.index.byID[id] != nil {
				h.index.byID[id].open = false
			}
		}
	}
	for range len(h.actionQueue) {
		m := <-h.actionQueue
		h.actions.all = append(h.actions.all, &action{Mitigation: m, place: place{m.At.UnixMicro(), rand.Text()[:8]}})
	}
	h.loads.observe(r, takenAt)
	if h.trim(); h.disk != nil && (len(h.index.unwritten) > maxUnwritten/5 || h.disk.learned.waiting()) {
		h.disk.wake()
	}
}

// trim keeps all within the retention and the bounds on memory.
func (h *History) trim() {
	now, x := h.now(), &h.index
	oldest := now.Add(-h.retention)
	if now.Sub(h.trimmedAt) >= min(trimEvery, h.retention/10) || len(h.loads.hours) > h.mostHours {
		h.trimmedAt = now
		x.remove(func(e *entry) bool { return !e.open && e.last < oldest.UnixMicro() })
		h.loads.trim(oldest, h.mostHours-h.mostHours/20)
	}
	h.actions.trim(oldest, h.mostActions)
	if over := len(x.unwritten) - maxUnwritten; over > 0 {
		h.dropped.Add(uint64(x.shed(over+maxUnwritten/20, func(e *entry) bool { return e.whole != nil })))
	}
	if len(x.entries) > maxIncidents || x.nameBytes > maxNameBytes {
		h.dropped.Add(uint64(x.shed(max(len(x.entries)-maxIncidents, len(x.entries)/20), func(*entry) bool { return true })))
	}
}
