package merge

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/wire"
)

func (r *rig) wantMarks(marks ...collector.Mark) {
	r.t.Helper()
	if got := r.marks(); !slices.Equal(got, marks) {
		r.t.Fatalf("marks: got %d, want %d", got, marks)
	}
}

func (r *rig) wantNodes(names ...string) {
	r.t.Helper()
	want(r.t, "nodes", strings.Join(slices.Sorted(maps.Keys(r.nodes())), ", "), strings.Join(names, ", "))
}

func TestRedeliveryAndGaps(t *testing.T) {
	r := newRig(t)
	a := r.host("a", "n", "")
	messages := r.queue(6*beat, nil, a)[0]
	r.deliver(messages[1], messages[1], messages[0])
	want(t, "drops before the first message", r.dropped(), 0)
	r.deliver(messages[4])
	want(t, "the gap, then the events", [2]int{int(r.out[1].Dropped), len(r.out[2].Events)}, [2]int{50, 25})

	r.Assign(nil)
	r.time = r.time.Add(24 * time.Hour)
	r.Assign([]int{0})
	r.deliver(messages[:5]...)
	want(t, "events, redelivered", [2]int{r.events("n"), int(r.Skipped()[Redelivered])}, [2]int{50, 7})
	r.run(beat, a)
	want(t, "drops after another consumer had its turn", r.dropped(), 50)
}

func TestMemoryOfInstancesIsBounded(t *testing.T) {
	var s sequences
	old := &wire.Header{Sequence: 1}
	for i := range uint64(3 * maxInstances) {
		if s.note(&wire.Header{Instance: i, Sequence: 1}); i == maxInstances {
			want(t, "remembered", s.has(old), true)
		}
	}
	atMost(t, "instances", len(s.recent)+len(s.older), 2*maxInstances)
}

func TestSilentForwarderIsReportedAndComesBack(t *testing.T) {
	r, a, b := started(t)
	r.run(4*time.Second, a)
	r.wantProblem("b", true, "")
	r.run(2*time.Second, a)
	r.wantProblem("b", false, "silent")
	state := r.nodes()["redis-b"]
	want(t, "down, with the forwarder named", !state.Up && strings.Contains(state.Problem, "forwarder on b"), true)
	r.run(time.Second, a, b)
	r.wantProblem("b", true, "")
	want(t, "up again", r.nodes()["redis-b"].Up, true)
	r.wantMarks()

	r.run(6*time.Second, a)
	r.time = r.time.Add(forgetAfter)
	r.run(time.Second, a)
	r.wantNodes("redis-a")
	r.run(6 * time.Second)
	r.time = r.time.Add(time.Hour)
	r.Tick()
	r.wantMarks(collector.Paused)
	r.wantProblem("a", false, "silent") // the last one stays, so that its alert does
}

func TestNobodyIsBlamedForOurOwnTrouble(t *testing.T) {
	r, a, b := started(t)
	r.run(beat, a)
	r.SetUp(false)
	r.run(time.Minute)
	want(t, "the mark comes last, with no node", fmt.Sprint(r.out[len(r.out)-1].Mark, r.out[len(r.out)-1].Node), fmt.Sprint(collector.Paused, ""))
	want(t, "events", r.events("redis-a"), a.sent)
	r.SetUp(true)
	r.run(2 * time.Second)
	r.wantProblem("b", true, "")

	r.run(time.Second, a, b)
	r.sinkTakes = 10 * time.Second
	r.run(beat, a, b)
	r.sinkTakes = 0
	r.Tick()
	r.wantProblem("a", true, "")
	r.wantMarks(collector.Paused)
}

func TestLogDoesNotKeepACacheWithRedisGoing(t *testing.T) {
	r := newRig(t)
	redis, log := r.host("a", "n", ""), r.host("db", "pg.log", "")
	log.state.Log = true
	r.run(time.Second, log)
	want(t, "a log alone moves time on", r.out[len(r.out)-1].Until, log.now())
	r.run(time.Second, redis, log)
	r.wantMarks()
	r.run(10*time.Second, log)
	r.wantMarks(collector.Paused)
}

func TestLastMessage(t *testing.T) {
	for _, live := range []bool{true, false} {
		r := newRig(t)
		a := r.host("a", "n", "")
		a.state.Live = live
		a.traffic()
		r.deliver(a.close(true))
		want(t, "last batch", r.out[len(r.out)-1].Mark, collector.Paused)
		r.run(10 * time.Second)
		r.wantMarks(collector.Paused)
		want(t, "up", r.nodes()["n"].Up, !live)
		r.wantProblem("a", false, map[bool]string{true: "has stopped"}[live])
	}
}

func TestRestartReplacesTheOldEntry(t *testing.T) {
	for _, how := range []string{"stopped", "killed", "killed, and slow to attach", "rebooted"} {
		t.Run(how, func(t *testing.T) {
			r, a, b := started(t)
			r.run(beat, a)
			next := r.host("a", "redis-a", "1")
			switch how {
			case "stopped":
				r.deliver(a.close(true))
			case "rebooted":
				r.run(10*time.Second, b)
				next.state.ID = "3"
			case "killed, and slow to attach":
				next.state = collector.SourceState{Live: true}
				r.run(beat, next, b)
				next.state = a.state
			}
			for _, d := range []time.Duration{2 * beat, 10 * time.Second} {
				r.run(d, next, b)
				r.Flush()
				want(t, "forwarders", len(r.Forwarders()), 2)
				r.wantProblem("a", true, "")
				r.wantNodes("redis-a", "redis-b")
				want(t, "up", r.nodes()["redis-a"].Up, true)
				want(t, "events", r.events("redis-a"), a.sent+next.sent)
			}
		})
	}
}

func TestOnlyALostPartitionIsReleased(t *testing.T) {
	r, a, _ := started(t)
	r.run(2*beat, a)
	r.Assign([]int{0})
	want(t, "batches after a generation that keeps it", len(r.out), 0)
	r.Assign([]int{1})
	want(t, "events, last mark", [2]int{r.events("redis-a"), int(r.out[len(r.out)-1].Mark)}, [2]int{a.sent, int(collector.Released)})
	want(t, "forwarders and bytes", len(r.Forwarders())+r.Held(), 0)
}

func TestNodeWatchedTwiceCountsOnce(t *testing.T) {
	for _, how := range []string{"silent", "stopped", "down", "backlog", "same host"} {
		t.Run(how, func(t *testing.T) {
			r := newRig(t)
			a, b := r.host("a", "127.0.0.1:6379", "1"), r.host("b", "10.0.0.1:6379", "1")
			if how == "same host" {
				b = r.host("a", a.node, "1")
			}
			r.run(time.Second, a)
			r.run(time.Second, a, b)
			want(t, "events", r.events(a.node), a.sent)
			switch how {
			case "same host":
				r.wantProblem("a", true, "--redis.no-discovery")
				r.wantProblem("a #2", true, "")
			case "stopped":
				r.wantProblem("b", true, "--redis.no-discovery")
				r.deliver(a.close(true))
			case "down":
				a.state.Up = false
				r.run(beat, a)
			}
			r.wantNodes(a.node)

			before := r.events(a.node)
			if how == "backlog" {
				r.SetUp(false)
				r.deliver(r.queue(8*time.Second, nil, b)[0]...)
			} else {
				r.run(8*time.Second, b)
			}
			atMost(t, "the least that comes through the other", 1400, r.events(a.node)-before)
			want(t, "disorder", r.disorder(), 0)
			want(t, "up", r.nodes()[a.node].Up, true)
			want(t, "the gap was told", slices.ContainsFunc(r.out, func(b output) bool { return b.State != nil && !b.State.Up }), true)

			r.SetUp(true)
			r.time = r.time.Add(forgetAfter)
			r.run(time.Second, b)
			want(t, "forwarders", len(r.Forwarders()), 1)
			r.wantNodes(a.node)
		})
	}
}

func TestPairThatDeliversItsQueuesInTurnCountsOnce(t *testing.T) {
	r := newRig(t)
	a, b := r.host("a", "n", "1"), r.host("b", "n", "1")
	r.run(time.Second, a, b)
	r.SetUp(false)
	queues := r.queue(20*time.Second, nil, a, b)
	r.SetUp(true)
	r.deliver(slices.Concat(queues[0][:200], queues[1], queues[0][200:])...)
	atMost(t, "events", r.events("n"), a.sent)
	want(t, "disorder", r.disorder(), 0)
}

func TestPairFollowsRedisThroughARestart(t *testing.T) {
	r := newRig(t)
	a, b := r.host("a", "n", "1"), r.host("b", "n", "1")
	r.run(time.Second, a, b)
	a.state.Up, b.state.Up = false, false
	r.run(time.Second, a, b)
	a.state.Up, b.state.Up, a.state.ID, b.state.ID = true, true, "2", "2"
	r.run(time.Second, b, a)
	r.wantNodes("n")
	want(t, "events", r.events("n"), a.sent)
}

func TestNamesakesStayApart(t *testing.T) {
	for _, ids := range [][2]string{{"1", "2"}, {"", ""}} {
		r := newRig(t)
		a, b := r.host("a", "local", ids[0]), r.host("b", "local", ids[1])
		a.state.Shard, b.state.Shard = "local", "local"
		r.run(time.Second, a, b)
		r.Flush()
		r.wantNodes("local", "local on b")
		want(t, "shard", r.nodes()["local on b"].Shard, "local on b")
		want(t, "events", [2]int{r.events("local"), r.events("local on b")}, [2]int{a.sent, b.sent})

		b.state = collector.SourceState{Live: true, Gone: true}
		r.run(beat, b, a)
		r.Flush()
		r.wantNodes("local")
	}
}

func TestBounds(t *testing.T) {
	r := newRig(t)
	var instances uint64
	add := func(cache, node string) {
		instances++
		now := collector.TimeOf(r.time)
		r.Add(0, wire.Header{Cache: cache, Sender: fmt.Sprint(instances), Instance: instances, Sequence: 1, SentAt: now}, oneEvent(node, now))
	}
	add(strings.Repeat("c", maxName+1), "n")
	add("0", strings.Repeat("n", maxName+1))
	for i := range maxCaches + 1 {
		add(fmt.Sprint(i), "n")
	}
	for range maxForwarders {
		add("1", "n")
	}
	many := &body{end: io.EOF}
	for i := range maxNodes {
		many.batches = append(many.batches, &collector.Batch{Node: fmt.Sprint(i)})
	}
	r.Add(0, wire.Header{Cache: "2", Sequence: 1, SentAt: collector.TimeOf(r.time)}, many)
	skipped := r.Skipped()
	want(t, "skipped", [4]uint64{skipped[LongName], skipped[TooManyCaches], skipped[TooManyForwarders], skipped[TooManyNodes]}, [4]uint64{2, 1, 1, 1})

	r.time = r.time.Add(evictAfter)
	r.Tick()
	add("1", "late")
	r.out = nil
	add("new", "n")
	r.wantMarks(collector.Released)
	want(t, "events", r.events("n"), 1)
	want(t, "later skips", fmt.Sprint(r.Skipped()), fmt.Sprint(skipped))
}
