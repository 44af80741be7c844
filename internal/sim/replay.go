package sim

import (
	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
)

// View is how much of the server a source sees.
type View string

// The views.
const (
	Stream  View = "stream"  // commands with their outcomes, and expired and evicted keys
	Monitor View = "monitor" // commands alone
)

// feed hands batches to a detector as a source would.
type feed struct {
	detector *detector.Detector
	batch    *collector.Batch
	view     View
	sent     collector.Time // how far the detector's time has been moved
}

// replay shows the wire to a new detector, and returns its last report. At each outlook, it hands
// the report of that moment to look.
func (w *world) replay(view View, look func(outlook, *detector.Report)) *detector.Report {
	f := feed{detector.New(detector.Config{Thresholds: detector.DefaultThresholds()}), collector.NewBatch(), view, w.wire[0].time}
	f.setUp(true)
	outlooks := w.outlooks
	for i := range w.wire {
		r := &w.wire[i]
		for ; len(outlooks) > 0 && outlooks[0].at < r.time; outlooks = outlooks[1:] {
			f.advance(outlooks[0].at)
			look(outlooks[0], f.detector.Report())
		}
		if view == Monitor && r.flags&collector.Notified != 0 {
			continue
		}
		if r.op == collector.OpRestart {
			f.setUp(false)
			f.setUp(true)
		}
		if f.batch.Full() || r.time.Sub(f.sent) > 100*ms {
			f.advance(r.time)
		}
		f.add(r)
	}
	f.advance(w.now)
	f.detector.Finish()
	return f.detector.Report()
}

func (f *feed) add(r *record) {
	var (
		key  entry
		from conn
	)
	if r.key != nil {
		key.name, key.hash = r.key.name, r.key.hash
	}
	if r.conn != nil {
		from = *r.conn
		f.batch.Commands++
	}
	e := f.batch.Add(key.name, from.addr)
	e.Time, e.Hash, e.Conn = r.time, key.hash, from.id
	e.Op, e.Flags, e.Class, e.Part, e.Size, e.TTL = r.op, r.flags, r.class, r.part, uint32(r.size), r.ttl
	if f.view == Stream {
		e.Outcome = r.outcome
	}
}

// advance moves the detector's time to t: through the first seconds of a silence in steps, as a live
// source does, and through the rest at once.
func (f *feed) advance(t collector.Time) {
	for step := 0; step < 40 && t.Sub(f.sent) > 500*ms; step++ {
		f.sent = f.sent.Add(250 * ms)
		f.batch.Until = f.sent
		f.send()
	}
	f.sent, f.batch.Until = t, t
	f.send()
}

func (f *feed) setUp(up bool) {
	f.send()
	notified := up && f.view == Stream
	f.batch.State = &collector.SourceState{Up: up, Commands: up, Misses: notified, Evictions: notified}
	f.send()
}

func (f *feed) send() {
	f.batch.Node = "sim"
	f.detector.Observe(f.batch)
	f.batch.Reset()
}
