package plan

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/drover/drover/collector"
)

const (
	// windowEvery is the mean time from one random window to the next, if the budget allows.
	windowEvery          = 250 * time.Millisecond
	minWindow, maxWindow = 2 * time.Millisecond, 300 * time.Millisecond
	// No window stands for more than longestGap.
	longestGap = 5 * time.Second
	// A window that was asked for goes on in short steps, so that it can end as soon as it has served.
	focusStep      = 4 * time.Millisecond
	longestRequest = 120 * time.Millisecond
	// MaxSampleRequests is the most requests that can wait for their time.
	MaxSampleRequests = 16

	// mostCost is the most of a core that MONITOR takes: it slows a busy server down.
	mostCost = 0.9
	// overdraft is the debt at which a window ends before its time.
	overdraft = 5 * time.Millisecond
)

// windows is the plan for MONITOR on a busy node. Windows open at random times to sample the traffic,
// and at once when a burst of misses or the detector asks.
type windows struct {
	random *rand.Rand
	window
	// last and next are the times of the random windows.
	last, next time.Time
	// overrun is how much longer than planned they stay open, as drover's word takes time to arrive.
	overrun  time.Duration
	bursts   burstTable
	requests []collector.SampleRequest
	weights  Dither

	// seen counts the commands in the random windows since the last load, and seenIn adds up their spans.
	seen   float64
	seenIn time.Duration
	// shortfall is the node's own rate over that in the windows, and lastCost the share of a core that
	// the latest took.
	shortfall, lastCost float64
}

// window is the one that is open.
type window struct {
	isOpen bool
	opened time.Time
	// Only the events within span of the first stamp have a weight, so it does not matter how late the
	// window ends. A window that was asked for has none, and is paid from the reserve.
	span    time.Duration
	first   collector.Time
	weight  float64
	isPast  bool
	planned time.Duration
	cost    time.Duration
}

// RequestSample asks for a window.
func (p *Planner) RequestSample(request collector.SampleRequest) {
	if request.For = min(request.For, longestRequest); len(p.windows.requests) < MaxSampleRequests {
		p.windows.requests = append(p.windows.requests, request)
	}
}

// FindBursts takes in notifications, and reports whether they may be reason to open a window.
func (p *Planner) FindBursts(b *collector.Batch, now time.Time) (found bool) {
	means := p.means()
	for i := 0; i < len(b.Events) && !p.listening.sampled; i++ {
		found = p.windows.bursts.note(&b.Events[i], now, means) || found
	}
	return found
}

// windowCost is the share of a core that a window takes while it is open.
func (p *Planner) windowCost() float64 { return min(max(p.expectedCost(), p.budget.share), mostCost) }

// keptForFills is the part of the reserve that is for the fills of bursts alone, which come without warning and cannot wait.
func (p *Planner) keptForFills() time.Duration {
	return min(max(time.Duration(float64(maxReserve)*p.windowCost()), maxReserve/4), maxReserve*2/3)
}

func (p *Planner) means() means {
	buys := func(budget time.Duration) time.Duration { return time.Duration(float64(budget) / p.windowCost()) }
	return means{all: buys(p.budget.reserve), spare: buys(p.budget.reserve - p.keptForFills()), overrun: p.windows.overrun}
}

// Open returns how long a window should last from now, or else how long to wait before asking again.
func (p *Planner) Open(now time.Time) (span, wait time.Duration) {
	w := &p.windows
	if level := p.budget.level(now); level <= 0 {
		return 0, p.budget.timeToEarn(-level) + time.Millisecond
	}
	least := p.load.leastWindowCost()
	if w.last.IsZero() {
		w.last, w.next = now.Add(-windowEvery), now
		if least > maxSpare {
			w.next = now.Add(p.budget.timeToEarn(least))
		}
	}
	isAsked, again := p.isAskedFor(now)
	switch {
	case isAsked:
		w.window = window{isOpen: true, opened: now, planned: focusStep}
	case now.Before(w.next) || !p.planRandom(now, least):
		return 0, max(min(again.Sub(now), w.next.Sub(now)), time.Millisecond)
	}
	for _, b := range w.bursts.bursts {
		b.open(now, w.planned+w.overrun)
	}
	return w.planned, 0
}

// Prolong returns how much longer the window should stay open, now that its time is over.
func (p *Planner) Prolong(now time.Time) time.Duration {
	if p.budget.level(now) <= 0 {
		return 0
	}
	p.windows.bursts.noteSeenTo(now)
	if isAsked, _ := p.isAskedFor(now); !isAsked {
		return 0
	}
	p.windows.planned += focusStep
	return focusStep
}

// isAskedFor reports whether a burst or a request wants the next step, or else when to ask again.
func (p *Planner) isAskedFor(now time.Time) (open bool, again time.Time) {
	w := &p.windows
	if p.budget.reserve <= p.load.leastWindowCost() {
		return false, now.Add(windowEvery)
	}
	if open, again = w.bursts.want(now, p.means()); open {
		return true, again
	}
	affordable := p.budget.reserve > p.keptForFills()
	w.requests = slices.DeleteFunc(w.requests, func(request collector.SampleRequest) bool {
		return request.For <= 0 || now.Sub(request.At.UTC()) > time.Second
	})
	for i := range w.requests {
		if due := w.requests[i].At.UTC(); now.Before(due) {
			if due.Before(again) {
				again = due
			}
		} else if affordable {
			w.requests[i].For -= focusStep
			return true, again
		}
	}
	return false, again
}

// planRandom spends the spare budget, if there is enough. Each event stands for those since the last time.
func (p *Planner) planRandom(now time.Time, least time.Duration) bool {
	w, spare := &p.windows, p.budget.spare
	cost := p.windowCost()
	if needed := min(max(least, time.Duration(float64(minWindow+w.overrun)*cost)), maxSpare); spare < needed {
		w.next = now.Add(p.budget.timeToEarn(needed - spare))
		return false
	}
	span := min(max(time.Duration(float64(spare)/cost)-w.overrun, minWindow), maxWindow)
	weight := max(min(now.Sub(w.last), longestGap).Seconds()/span.Seconds(), 1)
	// A saturated server serves less while MONITOR is on, and its own count tells by how much. That
	// count is a second old, so it is believed only as far as MONITOR's cost can explain it.
	weight *= min(max(w.shortfall, 1), 1/(1-min(w.lastCost, mostCost)))
	w.window = window{isOpen: true, opened: now, span: span, weight: weight, planned: span}

	every := windowEvery
	if least > maxSpare {
		every = p.budget.timeToEarn(least)
	}
	w.last, w.next = now, now.Add(max(every/2+time.Duration(w.random.Int64N(int64(every))), span))
	return true
}

// compare sets the node's own count against that of the windows.
func (w *windows) compare(load Load) {
	if w.seen > 0 && w.seenIn > 0 {
		w.shortfall = load.CommandRate * w.seenIn.Seconds() / w.seen
	}
	w.seen, w.seenIn = 0, 0
}

// Stamp gives the server's time at the start of the window. Only the first call counts.
func (p *Planner) Stamp(at collector.Time) {
	if p.windows.first == 0 {
		p.windows.first = at
	}
}

// Sample books a batch of the window that took the given bytes, and gives its events their weight. It
// reports whether the window has become too dear to run its course.
func (p *Planner) Sample(b *collector.Batch, bytes int, now time.Time) (overdrawn bool) {
	w := &p.windows
	w.cost += p.charge(b, bytes, now, w.planned > w.span)
	// Hear gets the same notifications, and counts every miss.
	b.Events = slices.DeleteFunc(b.Events, func(e collector.Event) bool { return e.Flags&collector.Notified != 0 })
	inTime := 0
	for i := range b.Events {
		e := &b.Events[i]
		p.Stamp(e.Time)
		if w.isPast = w.isPast || e.Time.Sub(w.first) >= w.span; !w.isPast {
			inTime++
		}
		if e.Flags |= collector.Sampled; i > 0 && sameWrite(e, &b.Events[i-1]) && w.bursts.of(e.Hash) == nil {
			e.Weight = b.Events[i-1].Weight
		} else {
			e.Weight = p.weigh(e, now)
		}
	}
	commands := float64(b.Commands)
	if len(b.Events) > 0 {
		commands *= float64(inTime) / float64(len(b.Events))
	} else if w.isPast || now.Sub(w.opened) > w.span+w.overrun { // commands without a key leave no stamp
		commands = 0
	}
	w.seen += commands
	b.Commands = uint64(p.allowances.commands.take(w.weights.Next(w.weight*commands), uint32(commands)))
	return p.budget.level(now) < -overdraft
}

// sameWrite reports whether two events are keys of one command, which the node counts once.
func sameWrite(a, b *collector.Event) bool {
	return a.Time == b.Time && a.Conn == b.Conn && !a.Op.IsRead() && !b.Op.IsRead()
}

// weigh returns the number of events that one in the open window stands for.
func (p *Planner) weigh(e *collector.Event, now time.Time) uint32 {
	w, allowed := &p.windows, p.allowances.of(e)
	if b := w.bursts.of(e.Hash); b != nil {
		if weight := b.see(e, e.Time.Sub(w.first), now); weight > 0 {
			return allowed.take(weight, weight) // the node has reported as many misses
		}
	}
	if w.isPast || e.Outcome == collector.Miss {
		return 0
	}
	return allowed.take(w.weights.Next(w.weight), 1)
}

// Close ends the window, which has cost the node overhead besides its lines. It returns how long it was open.
func (p *Planner) Close(now time.Time, overhead time.Duration) (lasted time.Duration) {
	// Anything above longestOverrun was a stall, which says nothing of the next window.
	const longestOverrun = 100 * time.Millisecond
	w := &p.windows
	if !w.isOpen {
		return 0
	}
	lasted = max(now.Sub(w.opened), time.Microsecond)
	p.Spend(overhead, now)
	p.seenCost.Add(0, lasted, time.Second/10)
	w.overrun += (min(max(lasted-w.planned, 0), longestOverrun) - w.overrun) / 4
	if w.span > 0 {
		w.seenIn, w.lastCost = w.seenIn+w.span, w.cost.Seconds()/lasted.Seconds()
	}
	w.bursts.noteSeenTo(now)
	w.window = window{}
	return lasted
}
