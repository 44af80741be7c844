package sim

import (
	"github.com/drover/drover/collector"
	"github.com/drover/drover/report"
)

// View is how much of the server a source sees.
type View string

// The views.
const (
	Stream        View = "stream"        // commands with their outcomes, and expired and evicted keys
	Monitor       View = "monitor"       // commands alone
	Notifications View = "notifications" // misses and changes, with no hit, client, TTL or value
	Sampled       View = "sampled"       // every miss, expiry and eviction, and commands in windows
	Windows       View = "windows"       // commands in windows alone
	Capture       View = "capture"       // commands with their replies, and the keys of scripts
)

// Views lists them all.
func Views() []View { return []View{Stream, Monitor, Notifications, Sampled, Windows, Capture} }

// tap is a source's way of seeing the server.
type tap interface {
	// state is what the source says of itself while the server is up.
	state() collector.SourceState
	// show hands on as much of a record as the source would see.
	show(f *feed, r record)
	// passTo lets it do what is due by a time.
	passTo(f *feed, t collector.Time)
}

func (v View) tap(w *world) tap {
	switch v {
	case Stream:
		return streamTap{}
	case Monitor:
		return monitorTap{}
	case Notifications:
		return &notificationTap{nextPoll: w.wire[0].time.Add(second)}
	case Capture:
		return &captureTap{}
	default:
		return newWindowTap(w, v == Sampled)
	}
}

// seesRemovals reports whether the view shows expiries and evictions.
func (v View) seesRemovals() bool { return v != Monitor && v != Windows && v != Capture }

// tolerance is the share by which a stampede's loads may be off.
func (v View) tolerance() float64 {
	if v == Sampled || v == Windows {
		return 0.3
	}
	return 0.1
}

// hides reports whether an episode leaves no trace in the view, or may pass unseen by the report's own word.
func (v View) hides(ep *episode, declaredBlind bool) bool {
	if ep.needsAllCommands && v != Stream && v != Capture {
		return true
	}
	switch v {
	case Monitor:
		return declaredBlind || ep.unfilled || ep.kind == report.SynchronizedExpiry && ep.obscure
	case Notifications:
		return ep.needsCommands
	case Windows, Capture:
		return declaredBlind
	default:
		return false
	}
}

// untimed is a tap that does nothing of its own accord.
type untimed struct{}

func (untimed) passTo(*feed, collector.Time) {}

type streamTap struct{ untimed }

func (streamTap) state() collector.SourceState {
	return collector.SourceState{Up: true, Commands: true, Misses: true, Evictions: true}
}

func (streamTap) show(f *feed, r record) { f.add(r) }

type monitorTap struct{ untimed }

func (monitorTap) state() collector.SourceState {
	return collector.SourceState{Up: true, Commands: true}
}

func (monitorTap) show(f *feed, r record) {
	r.outcome = collector.Unknown
	f.add(r)
}

// notificationTap is a server with MONITOR off, and the flags Emxe$gh.
type notificationTap struct {
	// commands counts those since the last poll, and rate is what that found.
	commands, rate float64
	nextPoll       collector.Time
}

func (t *notificationTap) state() collector.SourceState {
	return collector.SourceState{Up: true, Live: true, Misses: true, Evictions: true, Writes: true, CountsFlushes: true, CommandRate: t.rate}
}

func (t *notificationTap) passTo(f *feed, to collector.Time) {
	if to < t.nextPoll {
		return
	}
	t.rate, t.commands, t.nextPoll = t.commands/(second+to.Sub(t.nextPoll)).Seconds(), 0, to.Add(second)
	f.setState(t.state())
}

func (t *notificationTap) show(f *feed, r record) {
	if r.conn != nil {
		t.commands++
	}
	switch {
	case r.key == nil:
		r.conn = nil // a flush shows in the server's counters
		f.add(r)
	case r.outcome == collector.Miss:
		f.add(r.notification(collector.OpRead))
	case r.op.IsRead() || r.refused:
	default:
		if f.add(r.notification(r.op)); r.op == collector.OpSet && r.ttl > 0 {
			f.add(r.notification(collector.OpExpire))
		}
	}
}
