package capture

import (
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
)

const (
	maxFlows = 1 << 15
	// Waiting requests take at most maxQueued bytes in all, and segments that are out of order maxHeld.
	maxQueued = 12 << 20
	maxHeld   = 8 << 20

	reviewEvery = 10 * time.Millisecond
	// closedFor is how long a closed connection is remembered, so that a late retransmission is no news.
	closedFor = 5 * time.Second
	// maxLate is how far an event that has waited may be behind the others.
	maxLate = time.Second
)

// tracker follows every connection of a capture, and hands their events to a sink.
type tracker struct {
	account
	opts       Options
	sink       collector.Sink
	out        *collector.Batch
	classifier command.Classifier

	flows map[flowKey]*flow
	// busy lists the flows that are waiting for something.
	busy   []*flow
	latest *flow
	// recent is indexed by a segment's mark.
	recent          []recentSegment
	compareAllUntil collector.Time
	firstStamps     [2]uint64
	stampsVary      bool
	// queued and held count bytes against their bounds.
	queued, held      int
	mayQueue, mayHold int
	maySpare          int
	spares            []*queue
	scratch           []byte

	// now is the time of the latest packet. Before completeFrom, packets may have passed unseen.
	now, completeFrom         collector.Time
	reviewedAt, sweptAt, told collector.Time
}

func newTracker(opts Options, live bool, sink collector.Sink) *tracker {
	t := &tracker{opts: opts, sink: sink, out: collector.NewBatch(), classifier: command.NewClassifier(opts.NullMarkers), flows: map[flowKey]*flow{}}
	t.mayQueue, t.mayHold, t.maySpare = opts.share(maxQueued), opts.share(maxHeld), opts.share(maxSpares)
	t.recent = make([]recentSegment, opts.share(maxRecent))
	t.state = collector.SourceState{Live: live, Up: true, Commands: true, Capture: true}
	return t
}

// take takes in the next segment.
func (t *tracker) take(s *segment) {
	t.state.Packets++
	t.moveTo(s.time)
	f := t.latest
	if f == nil || f.key != s.flowKey {
		if f = t.flows[s.flowKey]; f == nil {
			if len(s.payload)+s.cut == 0 && !s.syn {
				return
			}
			f = t.open(s.flowKey)
		}
		t.latest = f
	}
	if reader := t.reader(f, s); reader != f {
		if f = reader; s.syn {
			return // a late copy of the handshake would open a closed connection again
		}
	}
	f.take(s)
	if !f.listed && f.waits() {
		f.listed, t.busy = true, append(t.busy, f)
	}
}

func (t *tracker) moveTo(now collector.Time) {
	if t.completeFrom == 0 || now < t.completeFrom.Add(-time.Second) {
		t.completeFrom = now
	}
	if now.Sub(t.reviewedAt).Abs() >= reviewEvery {
		t.review(now)
	}
	t.now = now
}

// review ends the waits that have lasted too long, and forgets closed connections.
func (t *tracker) review(now collector.Time) {
	t.reviewedAt = now
	still := t.busy[:0]
	for _, f := range t.busy {
		if f.review(now); f.waits() {
			still = append(still, f)
		} else {
			f.listed = false
		}
	}
	clear(t.busy[len(still):])
	t.busy = still
	if now.Sub(t.sweptAt).Abs() < closedFor {
		return
	}
	t.sweptAt, t.latest = now, nil
	for _, f := range t.flows {
		if f.original().closed && now.Sub(f.seenAt).Abs() >= closedFor {
			t.forget(f)
		}
	}
}

func (t *tracker) open(key flowKey) *flow {
	if len(t.flows) == maxFlows {
		t.evict()
	}
	f := newFlow(t, key)
	t.flows[key] = f
	return f
}

// evict forgets the least useful of a few flows, which a map's order picks at random.
func (t *tracker) evict() {
	const candidates = 8
	var victim *flow
	tried := 0
	for _, f := range t.flows {
		if victim == nil || f.closed || f.seenAt < victim.seenAt {
			victim = f
		}
		if tried++; tried == candidates || victim.closed {
			break
		}
	}
	if !victim.closed && (victim.waits() || t.now.Sub(victim.seenAt) < quietFor) {
		t.completeFrom = t.now // when it comes back it will look new, and quiet
	}
	t.forget(victim)
}

func (t *tracker) forget(f *flow) {
	f.close(false)
	f.copyOf = nil
	delete(t.flows, f.key)
}

// emit hands on an event of a flow's.
func (t *tracker) emit(from *collector.Batch, e *collector.Event, at collector.Time) {
	if late := t.now.Sub(at); late > maxLate && late < time.Minute {
		at = t.now.Add(-maxLate)
	}
	e.Time = at
	if t.out.CopyEvent(from, e); t.out.Full() {
		t.handOver(false)
	}
}

func (t *tracker) handOver(withState bool) {
	if withState || t.told == 0 || t.now.Sub(t.told).Abs() >= time.Second {
		t.out.State, t.told = t.currentState(t.now, t.opts.Ports), t.now
	}
	t.out.Node = t.opts.Node
	if t.out = t.sink(t.out); cap(t.out.Events) == 0 {
		t.out = collector.NewBatch()
	}
}

// flush hands over what is ready.
func (t *tracker) flush() {
	if len(t.out.Events) > 0 || t.out.Commands+t.out.Unparsed+t.out.Dropped > 0 {
		t.handOver(false)
	}
}

// advance tells a live tracker that it has been given every packet up to a time.
func (t *tracker) advance(now collector.Time) {
	const untilEvery = 250 * time.Millisecond
	cameUp := !t.state.Up || t.startedAt == 0
	if cameUp {
		if !t.state.Up {
			t.state.Reconnects++
		}
		t.state.Up, t.state.Problem, t.completeFrom, t.startedAt = true, "", now, now
	}
	if now > t.now || t.now.Sub(now) > time.Second {
		t.moveTo(now)
	}
	if cameUp || now.Sub(t.until).Abs() >= untilEvery {
		t.out.Until, t.until = now, now
		t.handOver(cameUp)
	}
	t.flush()
}

// dropped counts packets that the kernel had no room for. Their connections will show the gaps.
func (t *tracker) dropped(n uint64) {
	if n > 0 {
		t.state.PacketsDropped, t.completeFrom = t.state.PacketsDropped+n, t.now
	}
}

func (t *tracker) unreadable() { t.out.Unparsed++ }

func (t *tracker) down(problem string) {
	if t.state.Up || t.state.Problem != problem {
		t.state.Up, t.state.Problem = false, problem
		t.handOver(true)
	}
}

// finish hands over all that is still waiting. It fails if there has been nothing to report on.
func (t *tracker) finish() error {
	for _, f := range t.busy {
		f.review(t.now)
		f.close(false)
	}
	t.busy = nil
	if err := t.emptiness(t.opts.Ports); err != nil {
		return err
	}
	t.handOver(true)
	return nil
}
