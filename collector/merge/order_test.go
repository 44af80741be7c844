package merge

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/wire"
)

func TestLoneForwarderPassesWholeAndAtOnce(t *testing.T) {
	r := newRig(t)
	a := r.host("a", "redis-a", "1")
	for i, jump := range []time.Duration{0, time.Hour, -2 * time.Hour, 0} {
		a.eventOffset = jump
		r.run(beat, a)
		want(t, "batches", len(r.out), i+1)
		b := r.out[i]
		want(t, "batch", fmt.Sprint(b.Cache, b.Keyspace, b.Node, len(b.Events), b.Commands, b.Dropped, b.Until, b.Stale, *b.State),
			fmt.Sprint("main", "", "redis-a", 25, 25, 0, a.now(), false, a.state))
		want(t, "id space", b.IDSpace, 9)
	}
	want(t, "held", r.Held(), 0)
}

func TestStale(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*host)
		stale  bool
	}{
		"fresh":     {func(h *host) { h.offset = -2 * time.Second }, false},
		"old":       {func(h *host) { h.offset = -4 * time.Second }, true},
		"future":    {func(h *host) { h.offset = 4 * time.Second }, true},
		"recording": {func(h *host) { h.state.Live = false }, true},
	} {
		r := newRig(t)
		a := r.host("a", "n", "")
		tc.change(a)
		r.run(beat, a)
		want(t, name, r.out[0].Stale, tc.stale)
	}

	r := newRig(t)
	a := r.host("a", "n", "")
	a.traffic()
	r.sinkTakes = 4 * time.Second
	r.run(beat, a)
	want(t, "before and after the sink blocked", [2]bool{r.out[0].Stale, r.out[1].Stale}, [2]bool{false, true})
}

func TestMergesInAnyOrderOfArrival(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 12 {
		r := newRig(t)
		hosts := make([]*host, 2+random.IntN(3))
		live := random.IntN(2) == 0
		for i := range hosts {
			name := fmt.Sprint("n", i)
			hosts[i] = r.host(name, name, name)
			hosts[i].state.Live = live
			hosts[i].open.batches = []*collector.Batch{{Node: name, State: &hosts[i].state}}
			r.deliver(hosts[i].close(false))
		}
		r.SetUp(false)
		queues := r.queue(8*time.Second, nil, hosts...)
		r.SetUp(true)
		for len(queues) > 0 {
			i := random.IntN(len(queues))
			n := 1 + random.IntN(len(queues[i]))
			r.deliver(queues[i][:n]...)
			if queues[i] = queues[i][n:]; len(queues[i]) == 0 {
				queues = slices.Delete(queues, i, i+1)
			}
		}
		r.Flush()
		atMost(t, "disorder", r.disorder(), grain)
		var commands uint64
		for _, b := range r.out {
			commands += b.Commands
		}
		for _, h := range hosts {
			want(t, "events", r.events(h.node), h.sent)
			r.wantProblem(h.node, true, "")
		}
		want(t, "commands", int(commands), len(hosts)*hosts[0].sent)
		want(t, "held", r.Held(), 0)
	}
}

// started returns two forwarders that have been merged for a second, with the output forgotten.
func started(t *testing.T) (r *rig, a, b *host) {
	r = newRig(t)
	a, b = r.host("a", "redis-a", "1"), r.host("b", "redis-b", "2")
	r.run(time.Second, a, b)
	r.Flush()
	r.out, a.sent, b.sent = nil, 0, 0
	return r, a, b
}

func TestNobodyIsHeldUpForLong(t *testing.T) {
	r, a, b := started(t)
	r.run(time.Second, a, b)
	atMost(t, "wait beside a busy forwarder", r.wait("redis-a"), beat)
	atMost(t, "disorder", r.disorder(), grain)

	r.run(6*time.Second, a)
	atMost(t, "wait beside a silent one", r.wait("redis-a"), time.Second)
	want(t, "events", r.events("redis-a"), a.sent)

	log, down := r.host("db", "pg.log", "db:pg.log"), r.host("c", "redis-c", "")
	log.state.Log, log.eventOffset, down.state.Up, down.eventOffset = true, time.Hour, false, -2*time.Second
	r.out, a.sent = nil, 0
	r.run(time.Second, a, log, down)
	want(t, "wait beside a dead one, a log and a node that is down", r.wait("redis-a"), 0)
	want(t, "events and statements", [2]int{r.events("redis-a"), r.events("pg.log")}, [2]int{a.sent, log.sent})
	want(t, "disorder", r.disorder(), 0)
}

func TestRecordedLogIsMergedWithRecordedEvents(t *testing.T) {
	r := newRig(t)
	redis, log := r.host("a", "monitor.txt", ""), r.host("b", "pg.log", "")
	redis.state.Live, log.state.Live, log.state.Log = false, false, true
	r.run(beat, redis, log)
	r.out, log.sent = nil, 0
	queues := r.queue(2*time.Second, nil, redis, log)
	r.deliver(slices.Concat(queues[1], queues[0])...)
	var now collector.Time
	for _, b := range r.out {
		for _, s := range b.Statements {
			if now != 0 {
				atMost(t, "distance from the events", s.Time.Sub(now).Abs(), 2*grain)
			}
		}
		if len(b.Events) > 0 {
			now = lastTime(&b.Batch)
		}
	}
	want(t, "statements", r.events("pg.log"), log.sent)
}

func TestOldQueueIsDroppedAndCounted(t *testing.T) {
	r, a, b := started(t)
	queue := r.queue(30*time.Second, []*host{a}, b)[0]
	for chunk := range slices.Chunk(queue, 20) {
		r.deliver(chunk...)
		queue = append(queue, r.queue(beat, []*host{a}, b)[0]...)
	}
	r.deliver(queue[600:]...)
	r.wantProblem("b", true, "dropped")
	r.run(6*time.Second, a, b)
	r.Flush()
	atMost(t, "disorder", r.disorder(), maxLate)
	want(t, "a's events", r.events("redis-a"), a.sent)
	want(t, "b's events and drops", r.events("redis-b")+r.dropped(), b.sent)
	atMost(t, "the least that is too late", 20*500, r.dropped())
	r.wantProblem("b", true, "")
}

func TestClockOffsetIsCorrected(t *testing.T) {
	for _, offset := range []time.Duration{5 * time.Minute, -5 * time.Minute, 8 * time.Second, -8 * time.Second} {
		for _, how := range []string{"joins", "jumps", "backlog"} {
			t.Run(fmt.Sprint(offset, how), func(t *testing.T) {
				r, a, b := started(t)
				if how == "joins" {
					r.deliver(b.close(true))
					b = r.host("b", "redis-b", "2")
				}
				if b.offset = offset; how == "backlog" {
					r.SetUp(false)
					queues := r.queue(10*time.Second, nil, a, b)
					r.time = r.time.Add(time.Hour)
					for i := range queues[0] {
						r.deliver(queues[0][i], queues[1][i])
					}
				} else {
					r.run(10*time.Second, a, b)
				}
				r.Flush()
				atMost(t, "disorder", r.disorder(), maxLate)
				want(t, "a's events", r.events("redis-a"), a.sent)
				want(t, "b's events and drops", r.events("redis-b")+r.dropped(), b.sent)
				atMost(t, "drops", r.dropped(), 1600)
				r.wantProblem("a", true, "")
				r.wantProblem("b", true, "its clock is "+offset.Abs().String())

				b.offset = 0
				r.run(6*time.Second, a, b)
				r.wantProblem("b", true, "")
				atMost(t, "disorder after the clock was set", r.disorder(), maxLate)
			})
		}
	}
}

func TestWrongClockThatCameFirst(t *testing.T) {
	for _, offset := range []time.Duration{5 * time.Minute, -5 * time.Minute} {
		r := newRig(t)
		a, b := r.host("a", "redis-a", "1"), r.host("b", "redis-b", "2")
		a.offset = offset
		r.run(time.Second, a)
		r.run(10*time.Second, a, b)
		r.Flush()
		atMost(t, "disorder", r.disorder(), maxLate)
		want(t, "b's events", r.events("redis-b"), b.sent)
		atMost(t, "drops", r.dropped(), 1600)

		a.offset = 0
		r.run(6*time.Second, a, b)
		r.wantProblem("a", true, "")
		r.wantProblem("b", true, "")
		atMost(t, "error in the time", lastTime(&r.out[len(r.out)-1].Batch).Sub(a.now()).Abs(), beat)
	}
}

func TestSuccessorInABacklogEndsUpAtTheTrueTime(t *testing.T) {
	r := newRig(t)
	a, b := r.host("a", "redis-a", "1"), r.host("b", "redis-b", "2")
	backlog := r.queue(time.Second, nil, a)[0]
	r.run(20 * time.Second)
	r.deliver(append(backlog, r.queue(10*time.Second, nil, b)[0]...)...)
	r.run(6*time.Second, b)
	r.wantProblem("b", true, "")
	want(t, "events", r.events("redis-b"), b.sent)
	want(t, "time", lastTime(&r.out[len(r.out)-1].Batch), b.now())
}

func TestRecordingDoesNotUpsetLiveForwarders(t *testing.T) {
	for _, offset := range []time.Duration{time.Hour, -time.Hour} {
		r, a, b := started(t)
		c := r.host("c", "monitor.txt", "")
		c.state.Live, c.eventOffset = false, offset
		r.run(3*time.Second, a, b, c)
		r.Flush()
		atMost(t, "disorder", r.disorder(), grain)
		want(t, "live events, and drops", [2]int{r.events("redis-a"), r.dropped()}, [2]int{a.sent, c.sent})
		r.wantProblem("c", true, "--cache.name")
	}
}

// body is a message of a given size, which ends with an error of choice.
type body struct {
	size    int
	batches []*collector.Batch
	end     error
}

func (m *body) Size() int { return m.size }

func (m *body) Next(b *collector.Batch) error {
	if len(m.batches) == 0 {
		return m.end
	}
	from := m.batches[0]
	m.batches, b.Node, b.State, b.Until = m.batches[1:], from.Node, from.State, from.Until
	b.Commands, b.IDSpace = from.Commands, from.IDSpace
	for i := range from.Statements {
		b.CopyStatement(from, &from.Statements[i])
	}
	for i := range from.Events {
		b.CopyEvent(from, &from.Events[i])
	}
	return nil
}

func oneEvent(node string, at collector.Time) *body {
	b := &collector.Batch{Node: node, State: &collector.SourceState{Live: true, Up: true}}
	b.Add([]byte("key"), nil).Time = at
	return &body{batches: []*collector.Batch{b}, end: io.EOF}
}

func TestHeldBytesAreBounded(t *testing.T) {
	r, a, _ := started(t)
	for i := range uint64(100) {
		m := oneEvent("big", a.now().Add(time.Duration(i+10)*time.Millisecond))
		m.size = 1 << 20
		r.Add(0, wire.Header{Cache: "main", Sender: "c", Instance: 99, Sequence: i + 1, SentAt: a.now()}, m)
		atMost(t, "held", r.Held(), maxHeld)
	}
	want(t, "released early", r.events("big"), 69)
	r.Flush()
	want(t, "events, disorder", [2]int{r.events("big"), int(r.disorder())}, [2]int{100, 0})
}

func TestMessageThatBreaksOff(t *testing.T) {
	r := newRig(t)
	m := oneEvent("n", 1)
	m.end = errors.New("broken")
	r.Add(0, wire.Header{Cache: "main", Sequence: 1, Count: 10}, m)
	want(t, "events, drops, skips", [3]int{r.events("n"), r.dropped(), int(r.Skipped()[Corrupt])}, [3]int{1, 9, 1})
}

func BenchmarkMerge(b *testing.B) {
	for _, forwarders := range []int{1, 5, 50} {
		b.Run(fmt.Sprint(forwarders, "-forwarders"), func(b *testing.B) {
			const perMessage = 500
			now, sent, events := time.Unix(1_800_000_000, 0), 0, 0
			m := New(func(b *collector.Batch) *collector.Batch { events += len(b.Events); return b }, func() time.Time { return now })
			var sequence uint64
			state := &collector.SourceState{Live: true, Up: true}
			for b.Loop() {
				b.StopTimer()
				batch := &collector.Batch{Node: "n", State: state}
				for range perMessage {
					now = now.Add(beat / perMessage)
					batch.Add([]byte("product:123456"), []byte("10.0.0.1:50000")).Time = collector.TimeOf(now)
				}
				b.StartTimer()
				sequence++
				for i := range forwarders {
					h := wire.Header{Cache: "main", Sender: string(rune('A' + i)), Instance: uint64(i), Sequence: sequence, SentAt: collector.TimeOf(now)}
					m.Add(0, h, &body{batches: []*collector.Batch{batch}, end: io.EOF})
					sent += perMessage
				}
			}
			m.Flush()
			want(b, "events", events, sent)
			b.ReportMetric(float64(b.Elapsed())/float64(events), "ns/event")
		})
	}
}
