//go:build full && unix

package acceptance

import (
	"crypto/rand"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/internal/app"
	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/report"
)

func TestKafkaUpsets(t *testing.T) {
	binary := compileDrover(t)
	together(t, map[string]func(*testing.T){
		"a short outage loses nothing":   shortOutage,
		"a consumer joins, and one dies": func(t *testing.T) { consumersComeAndGo(t, binary) },
		"a consumer restarts":            consumerRestarts,
		"a forwarder is killed":          func(t *testing.T) { forwarderIsKilled(t, binary) },
	})
	t.Run("a long outage drops, and counts", func(t *testing.T) { longOutage(t, binary) })
}

// process starts the binary on the bus. Its stop kills it.
func (b bus) process(binary string, args ...string) *service {
	s := &service{t: b.t, log: &transcript{}}
	cmd := exec.CommandContext(b.t.Context(), binary,
		append(args, "--kafka.brokers", b.Addr(), "--kafka.events-topic", eventsTopic, "--web.listen-address", "127.0.0.1:0")...)
	cmd.Env, cmd.Stderr = []string{}, s.log
	if err := cmd.Start(); err != nil {
		b.t.Fatal(err)
	}
	s.stop = sync.OnceFunc(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	b.t.Cleanup(s.end)
	return s
}

// stampedeOn plays a stampede on a key of its own, and returns the check that a consumer has seen it exactly.
func (g *guarded) stampedeOn(name string) (wantSeenBy func(*service)) {
	family := slowFamily(name+":*", time.Hour)
	g.play(shop.OneKey{Pace: shop.Pace{Rate: 150, For: 2 * time.Second}, Family: family, ID: "1", FirstTTL: 1500 * time.Millisecond})
	return func(consumer *service) {
		g.t.Helper()
		var found []report.Incident
		consumer.await("the stampede on "+name, func() bool {
			found = slices.DeleteFunc(consumer.report().Incidents, func(i report.Incident) bool { return i.Key != name+":1" })
			return len(found) > 0 && !found[0].Open()
		})
		if loads := g.Ledger().Pattern(family.Pattern).Total(); len(found) != 1 || !counted(found[0], loads, consumer.report()) {
			g.t.Errorf("want one stampede of %d loads, got %+v", loads, found)
		}
	}
}

func (s *service) awaitEventsTopic(up float64) {
	s.t.Helper()
	s.await(fmt.Sprint("drover_kafka_up to be ", up), func() bool { return s.sum("drover_kafka_up", `role="events"`) == up })
}

func shortOutage(t *testing.T) {
	b, g := newBus(t), newGuarded(t, "")
	consumer := b.run().ready()
	forwarder := b.forwardRedis("", "cache", g.addr).ready()
	g.stampedeOn("before")(consumer)
	b.Stop()
	consumer.awaitEventsTopic(0)
	forwarder.awaitEventsTopic(0)
	wantSeenBy := g.stampedeOn("during")
	b.Start()
	wantSeenBy(consumer)
	g.stampedeOn("after")(consumer)
	b.announced(3)
	if lost := forwarder.sum("drover_kafka_dropped_total"); lost > 0 {
		t.Errorf("%g events were dropped", lost)
	}
}

func longOutage(t *testing.T, binary string) {
	const queue = 32 << 20
	b, g := newBus(t), newGuarded(t, "")
	consumer := b.process(binary, "run").ready()
	forwarder := b.process(binary, "forward", "--redis.addr", g.addr, "--redis.monitor-budget=100%", "--keys", string(mask.Full)).ready()
	g.stampedeOn("before")(consumer)
	b.Stop()
	// Long random keys fill the queue with few commands.
	for deadline := time.Now().Add(patience); forwarder.sum("drover_kafka_dropped_total") == 0; {
		pipe := g.redis.Pipeline()
		for range 2000 {
			key := "blob:"
			for range 8 {
				key += rand.Text()
			}
			pipe.Del(t.Context(), key)
		}
		if _, err := pipe.Exec(t.Context()); err != nil || time.Now().After(deadline) {
			t.Fatalf("nothing was dropped, with %g bytes queued: %v", forwarder.sum("drover_kafka_queued_bytes"), err)
		}
	}
	if queued := forwarder.sum("drover_kafka_queued_bytes"); queued > queue || queued < queue/2 {
		t.Errorf("%g bytes are queued, want nearly %d", queued, queue)
	}
	b.Start()
	consumer.settled()
	g.stampedeOn("after")(consumer)
	dropped := forwarder.sum("drover_kafka_dropped_total") + forwarder.sum("drover_forward_dropped_events_total")
	if missed := consumer.report().Dropped.Events; float64(missed) != dropped {
		t.Errorf("the forwarder dropped %g events, and the consumer misses %d", dropped, missed)
	}
}

func consumersComeAndGo(t *testing.T, binary string) {
	b, g := newBus(t), newGuarded(t, "")
	first := b.process(binary, "run").ready()
	// Their names fall into the partitions of both consumers.
	caches := []string{"shop", "blog", "search", "ads", "mail", "maps", "chat", "main"}
	for _, name := range caches {
		b.forwardRedis(name, "cache", g.addr).ready()
	}
	holds := func(s *service) int { return int(s.sum("drover_forwarder_up")) }
	first.await("one consumer to hold all", func() bool { return holds(first) == len(caches) })

	second := b.run().ready()
	second.await("the caches to be shared", func() bool { return holds(second) > 0 && holds(first) > 0 && holds(first)+holds(second) == len(caches) })
	wantInEveryCache := func(name string, consumers ...*service) {
		g.stampedeOn(name)
		loads := g.Ledger().Pattern(name + ":*").Total()
		var seenIn []string
		for _, c := range consumers {
			report := c.settled()
			for _, in := range report.Incidents {
				if in.Key == name+":1" && counted(in, loads, report) {
					seenIn = append(seenIn, in.Cache)
				}
			}
		}
		if slices.Sort(seenIn); !slices.Equal(seenIn, slices.Sorted(slices.Values(caches))) {
			t.Errorf("the stampede on %s, of %d loads, was seen in %q", name, loads, seenIn)
		}
	}
	wantInEveryCache("shared", first, second)

	first.stop()
	second.await("the survivor to hold all", func() bool { return holds(second) == len(caches) })
	wantInEveryCache("alone", second)
}

func forwarderIsKilled(t *testing.T, binary string) {
	b, g, other := newBus(t), newGuarded(t, ""), newGuarded(t, "")
	consumer := b.run().ready()
	b.forward(func(o *app.ForwardOptions) { o.Name, o.Addrs = "steady", []string{g.addr} }).ready()
	start := func() *service {
		return b.process(binary, "forward", "--forwarder.name", "doomed", "--redis.addr", other.addr, "--redis.monitor-budget=100%").ready()
	}
	doomed := start()
	isUp := func() bool { return consumer.sum("drover_forwarder_up", `forwarder="doomed"`) == 1 }
	consumer.await("both forwarders", isUp)
	doomed.stop()
	g.stampedeOn("meanwhile")(consumer)
	consumer.await("the dead forwarder to be reported", func() bool {
		return !isUp() && slices.ContainsFunc(consumer.report().BlindSpots, func(s report.BlindSpot) bool { return strings.Contains(fmt.Sprint(s), "doomed") })
	})
	start()
	consumer.await("its return", isUp)
	other.stampedeOn("back")(consumer)
	b.announced(2)
}

func consumerRestarts(t *testing.T) {
	b, g, folder := newBus(t), newGuarded(t, ""), t.TempDir()
	stored := func(o *app.RunOptions) { o.Storage = app.StorageOptions{Enabled: true, Path: folder} }
	first := b.run(stored).ready()
	b.forwardRedis("shop", "cache", g.addr).ready()
	g.stampedeOn("again")(first)
	before := first.report().Incidents[0]
	first.end()

	second := b.run(stored).ready()
	g.play(shop.OneKey{Pace: shop.Pace{Rate: 150, For: 2 * time.Second}, Family: slowFamily("again:*", time.Hour), ID: "1", FirstTTL: 1500 * time.Millisecond})
	second.await("the repeat", func() bool { return len(second.report().Incidents) > 0 && second.report().Storage.Incidents == 2 })
	if in := second.report().Incidents[0]; in.Repeat.Count != 2 || in.Repeat.PreviousID != before.ID {
		t.Errorf("after %s comes %+v", before.ID, in)
	}
}
