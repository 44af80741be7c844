package live

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/testenv"
)

func TestHotKeysRates(t *testing.T) {
	run := parseHotKeys(strings.Fields(`tracking-active 0 sample-ratio 1 selected-slots 0 16383 all-commands-all-slots-us 1000
		collection-start-time-unix-ms 1700000000123 collection-duration-ms 2000
		by-cpu-time-us by-net-bytes 500 slow 250 tracking-active 125
		by-net-bytes by-net-bytes 900000 tracking-active 800000 slow 60`))
	want := map[string]float64{"by-net-bytes": 4000, "tracking-active": 1000, "slow": 2}
	if got := run.rates(8000); run.active || run.start != 1700000000123 || !maps.Equal(got, want) {
		t.Errorf("run %+v, rates %v, want %v", run, got, want)
	}
}

func FuzzParseHotKeys(f *testing.F) {
	for _, seed := range []string{"", "by-cpu-time-us", "tracking-active by-cpu-time-us k 1 by-net-bytes k"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		items := strings.Fields(text)
		if rates := parseHotKeys(items).rates(1000); 2*len(rates) > len(items) {
			t.Errorf("%d rates from %d items", len(rates), len(items))
		}
	})
}

func TestLackOfHotKeysIsSaidOnce(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, watcherACL(leastACL)...)
	w := watch(t, Options{Addr: asWatcher(server.Addr()), NoMonitor: true, HotKeys: true})
	w.await("the warning", func(s seen) bool { return strings.Contains(s.log, "--redis.hotkeys") })
	must(t, testenv.Client(t, server.Addr()).Do(t.Context(), "CLIENT", "KILL", "USER", "watcher"))
	w.await("a reconnect", func(s seen) bool { return s.state.Reconnects > 0 })
	if s := w.after(100 * time.Millisecond); strings.Count(s.log, "--redis.hotkeys") != 1 || s.state.RanksKeys {
		t.Errorf("state %+v, log:\n%s", s.state, s.log)
	}
}
