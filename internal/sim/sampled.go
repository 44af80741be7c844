package sim

import (
	"math/rand/v2"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/live/plan"
)

const (
	// roundTrip is how long the server takes to hear that a window begins or ends.
	roundTrip = 300 * time.Microsecond
	// The sizes of a small command as a request and as a MONITOR line, and of a notification.
	requestSize, lineSize, notificationSize = 40, 72, 85
	probesEachSecond                        = 5
)

// windowTap is a busy server: MONITOR runs in the windows that the real planner asks for. The other
// traffic that makes it busy has no keys.
type windowTap struct {
	planner  *plan.Planner
	notified bool
	// otherRate is the commands a second of the other traffic, which is counted up to otherTo.
	otherRate float64
	otherTo   collector.Time
	other     plan.Dither

	now, nextPoll, nextTurn collector.Time
	// from and to bound the window that is open; to is zero until it is told to end.
	isOpen   bool
	from, to collector.Time

	// counts are the server's own since the last poll, and totals since the start.
	counts, totals plan.Counts
	keys           map[uint64]record
	scratch        *collector.Batch
}

func newWindowTap(w *world, notified bool) *windowTap {
	random, start := rand.New(rand.NewPCG(uint64(w.now), 0)), w.wire[0].time
	t := &windowTap{
		planner: plan.New(plan.DefaultBudget, start.UTC(), random), notified: notified, otherRate: w.busyRate,
		now: start, otherTo: start, nextPoll: start.Add(second), nextTurn: start, keys: map[uint64]record{}, scratch: collector.NewBatch(),
	}
	t.planner.Attach(t.load(t.otherRate), start.UTC())
	t.planner.Count(t.totals)
	return t
}

func (t *windowTap) load(rate float64) plan.Load {
	return plan.Load{Known: true, CommandRate: rate, InputRate: requestSize * rate, Clients: 50}
}

func (t *windowTap) state() collector.SourceState {
	return collector.SourceState{
		Up: true, Live: true, Commands: true, Sampled: true, Misses: t.notified, Evictions: t.notified, WriteCalls: new(t.totals.Writes),
	}
}

func (t *windowTap) show(f *feed, r record) {
	if r.key != nil {
		t.keys[r.key.hash] = r
	}
	t.count(r)
	switch {
	case r.key == nil:
		r.conn = nil // a flush shows in the server's counters
		f.add(r)
		return
	case r.notified():
		t.hear(f, r)
		return
	case !t.notified:
		r.outcome = collector.Unknown
	case r.outcome == collector.Miss:
		t.hear(f, r.notification(collector.OpRead))
	}
	if t.isOpen && r.time >= t.from {
		r.addTo(t.scratch)
		t.scratch.Commands++
		t.sample(f)
	}
}

func (t *windowTap) count(r record) {
	switch {
	case r.conn == nil:
		return
	case r.op.IsRead():
		t.counts.Reads++
	default:
		t.counts.Writes++
	}
	t.counts.Commands++
}

func (t *windowTap) hear(f *feed, r record) {
	r.addTo(t.scratch)
	t.planner.Hear(t.scratch, notificationSize, 1, t.now.UTC())
	if t.planner.FindBursts(t.scratch, t.now.UTC()) {
		t.wake()
	}
	t.forward(f)
}

func (t *windowTap) sample(f *feed) {
	if overdrawn := t.planner.Sample(t.scratch, lineSize*int(t.scratch.Commands), t.now.UTC()); overdrawn && t.to == 0 {
		t.end()
	}
	t.forward(f)
}

func (t *windowTap) forward(f *feed) {
	for i := range t.scratch.Events {
		f.batch.CopyEvent(t.scratch, &t.scratch.Events[i])
	}
	f.batch.Commands += t.scratch.Commands
	t.scratch.Reset()
}

// wake has the planner asked again, unless a window is open.
func (t *windowTap) wake() {
	if !t.isOpen {
		t.nextTurn = t.now
	}
}

// passTo lets time go by. Like the feed, it takes all but the ends of a long silence at once.
func (t *windowTap) passTo(f *feed, to collector.Time) {
	for _, request := range f.detector.NextSampleRequests() {
		t.planner.RequestSample(request)
		t.wake()
	}
	for began := t.now; min(t.nextPoll, t.nextTurn) <= to; {
		if resume := to.Add(-2 * second); !t.isOpen && t.now.Sub(began) > 10*second && t.now < resume {
			t.otherTo, t.nextPoll, t.nextTurn = resume, resume, resume
		}
		t.now = min(t.nextPoll, t.nextTurn)
		t.countOther(f)
		if t.now == t.nextPoll {
			t.poll(f)
		} else {
			t.turn()
		}
	}
	t.now = to
}

func (t *windowTap) countOther(f *feed) {
	commands := uint64(t.other.Next(t.otherRate * t.now.Sub(t.otherTo).Seconds()))
	t.counts.Commands, t.otherTo = t.counts.Commands+commands, t.now
	if t.isOpen {
		t.scratch.Commands = commands
		t.sample(f)
	}
}

func (t *windowTap) turn() {
	now := t.now.UTC()
	switch {
	case !t.isOpen:
		span, wait := t.planner.Open(now)
		if t.nextTurn = t.now.Add(wait); wait == 0 {
			t.isOpen, t.from, t.to = true, t.now.Add(roundTrip), 0
			t.nextTurn = t.from.Add(span)
			t.planner.Stamp(t.from)
		}
	case t.to != 0:
		t.planner.Close(now, 0)
		t.isOpen = false
	default:
		if more := t.planner.Prolong(now); more > 0 {
			t.nextTurn = t.now.Add(more)
		} else {
			t.end()
		}
	}
}

func (t *windowTap) end() {
	t.to = t.now.Add(roundTrip)
	t.nextTurn = t.to
}

// poll is what a source does once a second: it reads the server's counters, and answers probes.
func (t *windowTap) poll(f *feed) {
	t.planner.SetLoad(t.load(float64(t.counts.Commands)))
	t.totals = t.totals.Plus(t.counts)
	t.planner.Count(t.totals)
	t.counts, t.nextPoll = plan.Counts{}, t.now.Add(second)
	f.setState(t.state())
	for _, key := range f.detector.NextProbes(probesEachSecond) {
		last := t.keys[key.Hash]
		answer := record{time: t.now, key: last.key, outcome: collector.Miss, command: command{op: collector.OpTTL}}
		if last.present && (last.deadline == 0 || last.deadline > t.now) {
			answer.outcome, answer.ttl = collector.Hit, max(last.deadline.Sub(t.now), 0)
		}
		f.add(answer)
	}
}
