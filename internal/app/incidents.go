package app

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"time"

	"github.com/drover/drover/collector/kafka"
	"github.com/drover/drover/internal/render"
	"github.com/drover/drover/report"
)

// The database's log tells of an incident's query and loads only after the cache has seen it end. So
// where there is a log, the last word waits for logCatchesUp of event time, or longestClosing by the clock.
const (
	logCatchesUp   = 2 * time.Second
	longestClosing = 4 * time.Second
	maxClosing     = 256
)

type closing struct {
	incident report.Incident
	since    time.Time
}

// noteIncident takes a masked incident for the incidents topic.
func (t *topics) noteIncident(i report.Incident) {
	switch {
	case t.incidents == nil:
	case i.Open() || len(t.closing) == maxClosing:
		t.sendIncident(i)
	default:
		t.closing = append(t.closing, closing{i, time.Now()})
	}
}

// sendClosed sends the closed incidents that need wait no longer, or all, as a masked report has them.
func (t *topics) sendClosed(r *report.Report, all bool) {
	t.closing = slices.DeleteFunc(t.closing, func(c closing) bool {
		in := c.incident
		if !all && time.Since(c.since) < longestClosing && slices.ContainsFunc(r.Caches, func(cache report.Cache) bool {
			return cache.Name == in.Cache && cache.Log.Read && cache.End.Sub(in.End) < logCatchesUp
		}) {
			return false
		}
		if i := slices.IndexFunc(r.Incidents, func(other report.Incident) bool { return other.ID == in.ID && !other.Open() }); i >= 0 {
			in = r.Incidents[i]
		}
		t.sendIncident(in)
		return true
	})
}

func (t *topics) sendIncident(i report.Incident) {
	message := struct {
		Event string `json:"event"`
		report.Incident
	}{"opened", i}
	if !i.Open() {
		message.Event = "closed"
	}
	if value, err := json.Marshal(message); err == nil {
		t.incidents.Send(kafka.Record{Key: []byte(i.ID), Value: value, Weight: 1})
	}
}

func logIncident(logger *slog.Logger, i *report.Incident) {
	level, message := slog.LevelWarn, "incident opened"
	if !i.Open() {
		level, message = slog.LevelInfo, "incident closed"
	}
	attrs := []slog.Attr{slog.String("id", i.ID), slog.String("kind", string(i.Kind)), slog.String("severity", string(i.Severity))}
	for _, attr := range []slog.Attr{
		slog.String("cause", string(i.Cause)), slog.String("cache", i.Cache),
		slog.String("node", i.Node), slog.String("key", i.Key), slog.String("pattern", i.Pattern),
	} {
		if attr.Value.String() != "" {
			attrs = append(attrs, attr)
		}
	}
	attrs = append(attrs, slog.Uint64("origin_loads", i.OriginLoads), slog.String("story", render.Story(i)))
	logger.LogAttrs(context.Background(), level, message, attrs...)
}
