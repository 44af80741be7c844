//go:build hotkeys

package live

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/internal/testenv"
)

func TestHotKeysRanks(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, watcherACL(leastACL+" -monitor +hotkeys")...)
	client := testenv.Client(t, server.Addr())
	w := watch(t, Options{Addr: asWatcher(server.Addr()), HotKeys: true})
	w.up()
	began, reads := time.Now(), 0
	s := w.await("three seconds of ranks", func(s seen) bool {
		pipe := client.Pipeline()
		for range 20 {
			reads++
			pipe.MGet(t.Context(), "hot")
		}
		pipe.MGet(t.Context(), "cold:"+strconv.Itoa(reads))
		if _, err := pipe.Exec(t.Context()); err != nil {
			t.Fatal(err)
		}
		return len(s.of("hot")) >= 3
	})
	rate := float64(reads) / time.Since(began).Seconds()
	var sum float64
	for _, e := range s.of("hot")[:3] {
		if sum += float64(e.Weight); e.Op != collector.OpInspect || e.Hash != collector.HashKey(0, []byte("hot")) {
			t.Errorf("event %+v", e)
		}
	}
	t.Logf("estimated %.0f reads a second of %.0f", sum/3, rate)
	if sum/3 < rate/2 || sum/3 > 2*rate || !s.state.RanksKeys {
		t.Errorf("the estimate is off, or the state is: %+v", s.state)
	}
}

func TestHotKeysGivesWay(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	client := testenv.Client(t, server.Addr())
	calls := func(command, n string) bool {
		return strings.Contains(client.Info(t.Context(), "commandstats").Val(), "cmdstat_hotkeys|"+command+":calls="+n+",")
	}
	must(t, client.Do(t.Context(), "HOTKEYS", "START", "METRICS", 1, "NET"))
	w := watch(t, Options{Addr: server.Addr(), NoMonitor: true, HotKeys: true}, func(d *timing) { d.courtesy = 1500 * time.Millisecond })
	if s := w.after(2 * time.Second); !calls("start", "1") || s.state.RanksKeys {
		t.Fatal("drover did not wait for the other run")
	}
	must(t, client.Do(t.Context(), "HOTKEYS", "STOP"))
	w.await("a turn", func(s seen) bool { return s.state.RanksKeys })
	if !calls("stop", "1") || strings.Contains(client.Info(t.Context(), "commandstats").Val(), "hotkeys|reset") {
		t.Error("drover stopped or reset a run")
	}
}

func TestHotKeysOnlyOnRequestAndWithoutMonitor(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	watch(t, Options{Addr: server.Addr(), NoMonitor: true}).up()
	watch(t, Options{Addr: server.Addr(), HotKeys: true}).after(300 * time.Millisecond)
	if stats := testenv.Client(t, server.Addr()).Info(t.Context(), "commandstats").Val(); strings.Contains(stats, "hotkeys") {
		t.Error(stats)
	}
}

func (s seen) of(key string) (events []event) {
	for _, e := range s.events {
		if e.key == key {
			events = append(events, e)
		}
	}
	return events
}
