package app

import (
	"context"
	"encoding/json"
	"log/slog"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/drover/drover/collector/kafka"
	"github.com/drover/drover/internal/render"
	"github.com/drover/drover/report"
)

// Sink is an output that incidents are pushed to. All that it gets is masked, and must not be changed.
// Its methods may run at the same time as each other, and must not wait for I/O.
type Sink interface {
	// Incident is called when one opens, and again when it closes.
	Incident(report.Incident)
	// Report is called with each new report, which may know more of a closed incident than Incident
	// did. It covers all that happened before takenAt. Nothing follows the last one.
	Report(r *report.Report, takenAt time.Time, last bool)
}

// SinkFunc is a Sink that needs no reports.
type SinkFunc func(report.Incident)

// Incident calls f.
func (f SinkFunc) Incident(i report.Incident) { f(i) }

// Report does nothing.
func (SinkFunc) Report(*report.Report, time.Time, bool) {}

// The database's log tells of an incident's query and loads only after the cache has seen it end. So
// where there is a log, the closing message waits for logCatchesUp of event time, or longestClosing by the clock.
const (
	logCatchesUp   = 2 * time.Second
	longestClosing = 4 * time.Second
	maxClosing     = 256
)

type closing struct {
	incident report.Incident
	since    time.Time
}

// topicSink writes the incidents topic.
type topicSink struct {
	producer *kafka.Producer

	mu sync.Mutex
	// closing holds the closed incidents that are yet to be sent.
	closing []closing
}

func (t *topicSink) Incident(i report.Incident) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case i.Open() || len(t.closing) == maxClosing:
		t.send(i)
	default:
		t.closing = append(t.closing, closing{i, time.Now()})
	}
}

// Report sends the closed incidents that need wait no longer, as r has them.
func (t *topicSink) Report(r *report.Report, takenAt time.Time, last bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closing = slices.DeleteFunc(t.closing, func(c closing) bool {
		in := c.incident
		logIsBehind := time.Since(c.since) < longestClosing && slices.ContainsFunc(r.Caches, func(cache report.Cache) bool {
			return cache.Name == in.Cache && cache.Log.Read && cache.End.Sub(in.End) < logCatchesUp
		})
		if !last && (logIsBehind || c.since.After(takenAt)) {
			return false
		}
		if i := slices.IndexFunc(r.Incidents, func(other report.Incident) bool { return other.ID == in.ID && !other.Open() }); i >= 0 {
			in = r.Incidents[i]
		}
		t.send(in)
		return true
	})
}

func (t *topicSink) send(i report.Incident) {
	message := struct {
		Event string `json:"event"`
		report.Incident
	}{"opened", i}
	if !i.Open() {
		message.Event = "closed"
	}
	if value, err := json.Marshal(message); err == nil {
		t.producer.Send(kafka.Record{Key: []byte(i.ID), Value: value, Weight: 1})
	}
}

func logIncident(logger *slog.Logger, i *report.Incident) {
	level, message, grade := slog.LevelInfo, "incident closed", slog.String("severity", string(i.Severity))
	switch {
	case i.Standing && i.Open():
		message, grade = "standing condition found", slog.Bool("standing", true)
	case i.Standing:
		message, grade = "standing condition over", slog.Bool("standing", true)
	case i.Open():
		level, message = slog.LevelWarn, "incident opened"
	}
	attrs := []slog.Attr{slog.String("id", i.ID), slog.String("kind", string(i.Kind)), grade}
	for _, attr := range []slog.Attr{
		slog.String("cause", string(i.Cause)), slog.String("cache", i.Cache),
		slog.String("node", i.Node), slog.String("key", i.Key), slog.String("pattern", i.Pattern),
	} {
		if attr.Value.String() != "" {
			attrs = append(attrs, attr)
		}
	}
	attrs = append(attrs, slog.Uint64("origin_loads", i.OriginLoads))
	if i.OriginSeconds > 0 {
		attrs = append(attrs, slog.Float64("origin_seconds", math.Round(1000*i.OriginSeconds)/1000))
	}
	attrs = append(attrs, slog.String("story", render.Story(i)))
	logger.LogAttrs(context.Background(), level, message, attrs...)
}
