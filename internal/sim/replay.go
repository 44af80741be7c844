package sim

import (
	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

// feed hands batches to a detector as a source would.
type feed struct {
	detector *detector.Detector
	batch    *collector.Batch
	view     View
	tap      tap
	sent     collector.Time // how far the detector's time has been moved
	// observed, if set, is called after each batch.
	observed func()
}

func (w *world) feed(view View, config detector.Config) *feed {
	config.Thresholds = detector.DefaultThresholds()
	return &feed{detector: detector.New(config), batch: collector.NewBatch(), view: view, tap: view.tap(w), sent: w.wire[0].time}
}

// replay shows the wire to the detector, and returns its last report. At each outlook, it hands
// the report of that moment to look.
func (f *feed) replay(w *world, look func(outlook, *report.Report)) *report.Report {
	f.setState(f.tap.state())
	if f.tap.state().Live { // its time runs before the first event
		f.advance(f.sent)
	}
	outlooks := w.outlooks
	for _, r := range w.wire {
		for ; len(outlooks) > 0 && outlooks[0].at < r.time; outlooks = outlooks[1:] {
			f.tap.passTo(f, outlooks[0].at)
			f.advance(outlooks[0].at)
			look(outlooks[0], f.detector.Report())
		}
		if r.notified() && !f.view.seesRemovals() {
			continue
		}
		f.tap.passTo(f, r.time)
		if r.op == collector.OpRestart {
			f.setState(collector.SourceState{})
			f.setState(f.tap.state())
		}
		if f.batch.Full() || r.time.Sub(f.sent) > 100*ms {
			f.advance(r.time)
		}
		f.tap.show(f, r)
	}
	f.tap.passTo(f, w.now)
	f.advance(w.now)
	f.detector.Finish()
	return f.detector.Report()
}

func (f *feed) add(r record) {
	if r.conn != nil {
		f.batch.Commands++
	}
	r.addTo(f.batch)
}

func (r record) addTo(batch *collector.Batch) {
	var (
		key  entry
		from conn
	)
	if r.key != nil {
		key.name, key.hash = r.key.name, r.key.hash
	}
	if r.conn != nil {
		from = *r.conn
	}
	e := batch.Add(key.name, from.addr)
	e.Time, e.Hash, e.Conn, e.Outcome = r.time, key.hash, from.id, r.outcome
	e.Op, e.Flags, e.Class, e.Part, e.Size, e.TTL = r.op, r.flags, r.class, r.part, uint32(r.size), r.ttl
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

func (f *feed) setState(state collector.SourceState) {
	f.send()
	f.batch.State = &state
	f.send()
}

func (f *feed) send() {
	f.batch.Node = "sim"
	f.detector.Observe(f.batch)
	if f.batch.Reset(); f.observed != nil {
		f.observed()
	}
}
