package merge

import (
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/wire"
)

const beat = 50 * time.Millisecond

// rig is a merger with a clock of its own, and all that it has handed over.
type rig struct {
	*Merger
	t         testing.TB
	time      time.Time
	out       []output
	instances uint64
	// sinkTakes is how long the sink blocks for each batch.
	sinkTakes time.Duration
}

type output struct {
	collector.Batch
	at time.Time
}

func newRig(t testing.TB) *rig {
	r := &rig{t: t, time: time.Unix(1_800_000_000, 0)}
	r.Merger = New(func(b *collector.Batch) *collector.Batch {
		kept := *b
		kept.Events, kept.Statements = slices.Clone(b.Events), slices.Clone(b.Statements)
		r.out, r.time = append(r.out, output{kept, r.time}), r.time.Add(r.sinkTakes)
		return b
	}, func() time.Time { return r.time })
	r.Assign([]int{0, 1})
	return r
}

// run lets time pass, in which each host has traffic and sends it.
func (r *rig) run(d time.Duration, hosts ...*host) {
	for i := range int(d / beat) {
		r.time = r.time.Add(beat)
		for _, h := range hosts {
			h.traffic()
			r.deliver(h.close(false))
		}
		if i%2 == 1 {
			r.Tick()
		}
	}
}

// sent is a message on its way.
type sent struct {
	header  wire.Header
	batches []*collector.Batch
}

func (r *rig) deliver(messages ...sent) {
	for _, m := range messages {
		r.Add(0, m.header, &body{batches: m.batches, end: io.EOF})
	}
}

func (r *rig) events(node string) (n int) {
	for _, b := range r.out {
		if b.Node == node {
			n += len(b.Events) + len(b.Statements)
		}
	}
	return n
}

func (r *rig) dropped() (n int) {
	for _, b := range r.out {
		n += int(b.Dropped)
	}
	return n
}

func (r *rig) marks() (marks []collector.Mark) {
	for _, b := range r.out {
		if b.Mark != collector.NoMark {
			marks = append(marks, b.Mark)
		}
	}
	return marks
}

// nodes returns the states that the detector would now have.
func (r *rig) nodes() map[string]collector.SourceState {
	states := map[string]collector.SourceState{}
	for _, b := range r.out {
		if b.State != nil {
			if states[b.Node] = *b.State; b.State.Gone {
				delete(states, b.Node)
			}
		}
	}
	return states
}

// disorder returns how far an event has been behind the time that the detector had reached.
func (r *rig) disorder() (worst time.Duration) {
	var now collector.Time
	for _, b := range r.out {
		for _, e := range b.Events {
			worst, now = max(worst, now.Sub(e.Time)), max(now, e.Time)
		}
		now = max(now, b.Until)
	}
	return worst
}

// wait returns the longest that one of a node's events took to come out.
func (r *rig) wait(node string) (worst time.Duration) {
	for _, b := range r.out {
		if b.Node == node && len(b.Events) > 0 {
			worst = max(worst, b.at.Sub(b.Events[len(b.Events)-1].Time.UTC()))
		}
	}
	return worst
}

func (r *rig) wantProblem(name string, up bool, part string) {
	r.t.Helper()
	for _, f := range r.Forwarders() {
		if f.Name == name && f.Up == up && strings.Contains(f.Problem, part) && (part == "") == (f.Problem == "") {
			return
		}
	}
	r.t.Fatalf("want %s with up %v and a problem with %q, got %+v", name, up, part, r.Forwarders())
}

func want[T comparable](t testing.TB, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Fatalf("%s: got %v, want %v", what, got, wanted)
	}
}

func atMost[T int | time.Duration](t testing.TB, what string, got, limit T) {
	t.Helper()
	if got > limit {
		t.Fatalf("%s: got %v, want at most %v", what, got, limit)
	}
}

// host is a forwarder with one node.
type host struct {
	// open is the message that is being filled.
	open  sent
	r     *rig
	node  string
	state collector.SourceState
	// offset is how far its clock is ahead, and eventOffset how far its events are ahead of that.
	offset, eventOffset time.Duration
	sent                int
}

func (r *rig) host(sender, node, id string) *host {
	r.instances++
	return &host{
		open: sent{header: wire.Header{Cache: "main", Sender: sender, Instance: r.instances, Sequence: 1}}, r: r, node: node,
		state: collector.SourceState{ID: id, Live: true, Up: true},
	}
}

func (h *host) now() collector.Time { return collector.TimeOf(h.r.time.Add(h.offset + h.eventOffset)) }

var query = &collector.Query{Text: "select ?", Hash: 1, Kind: collector.QueryRead}

// traffic adds an event, or a statement, for each two milliseconds of the last beat.
func (h *host) traffic() {
	b := &collector.Batch{Node: h.node, State: new(h.state), Until: h.now(), IDSpace: 9}
	for t := h.now().Add(-beat + 2*time.Millisecond); t <= h.now() && h.state.Up; t = t.Add(2 * time.Millisecond) {
		if h.sent++; h.state.Log {
			s := b.AddStatement([]uint64{7})
			s.Time, s.Query = t, query
		} else {
			b.Add([]byte("key"), nil).Time = t
			b.Commands++
		}
	}
	h.open.batches = append(h.open.batches, b)
	h.open.header.Count += uint64(len(b.Events) + len(b.Statements))
}

func (h *host) close(last bool) sent {
	m, next := h.open, h.open.header
	m.header.SentAt, m.header.Last = collector.TimeOf(h.r.time.Add(h.offset)), last
	next.Sequence, next.Before, next.Count = next.Sequence+1, next.Before+next.Count, 0
	h.open = sent{header: next}
	return m
}

// queue lets time pass in which the hosts' messages do not get out, and returns those of each.
func (r *rig) queue(d time.Duration, senders []*host, queuers ...*host) [][]sent {
	queues := make([][]sent, len(queuers))
	for range d / beat {
		r.run(beat, senders...)
		r.Tick()
		for i, h := range queuers {
			h.traffic()
			queues[i] = append(queues[i], h.close(false))
		}
	}
	return queues
}
