package live

import (
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/internal/testenv"
)

func TestBesideACaptureOnlyRemovalsAreReported(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ channels, flags, want string }{
		"flags are added":       {"allchannels", "", "xeE"},
		"every flag is on":      {"allchannels", "AEm", "AEm"},
		"only the wide pattern": {"&" + channelPattern, "AEm", "AEm"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testenv.Standalone(t, "--"+notifySetting, c.flags)
			server.Do("ACL", "SETUSER", "drover", "on", ">pw", "+@all", "~*", "resetchannels", c.channels)
			w := watch(t, Options{Addr: "redis://drover:pw@" + server.Addr(), BesideCapture: true, EnableNotifications: true, HotKeys: true})
			if s := w.up().state; !s.BesideCapture || !s.Evictions || s.Commands || s.Misses || s.Writes || s.Remedy+s.MonitorRemedy != "" {
				t.Errorf("state: %+v", s)
			}
			server.Do("SET", "brief", "v", "PX", "1")
			server.Do("EXISTS", "absent")
			w.await("the expiry", func(s seen) bool { return len(s.events) > 0 })
			server.Do("FLUSHALL")
			s := w.after(100 * time.Millisecond)
			if len(s.events) != 1 || s.events[0].Op != collector.OpExpired || s.commands != 0 || s.warnings() != 0 {
				t.Errorf("%d commands, events %+v, log:\n%s", s.commands, s.events, s.log)
			}
			if got := server.Client.ConfigGet(t.Context(), notifySetting).Val()[notifySetting]; got != c.want {
				t.Errorf("the flags are %q, want %q", got, c.want)
			}
			if stats := server.Do("INFO", "commandstats"); strings.Contains(stats, "cmdstat_monitor") {
				t.Errorf("MONITOR was sent:\n%s", stats)
			}
		})
	}
}

func TestBesideACaptureTheRemedyAsksForNoMisses(t *testing.T) {
	t.Parallel()
	s := watch(t, Options{Addr: testenv.Redis(t).Addr(), BesideCapture: true}).up()
	if s.state.Evictions || !strings.HasSuffix(s.state.Remedy, notifySetting+" Exe") || s.warnings() != 1 {
		t.Errorf("state %+v, log:\n%s", s.state, s.log)
	}
}

func TestANodeHoldsItsSlots(t *testing.T) {
	n := listed{allSlots: "0-99 200 300-400 [500-<-abc]"}
	for slot, want := range map[int]bool{0: true, 99: true, 100: false, 200: true, 201: false, 400: true, 500: false} {
		if n.holds(slot) != want {
			t.Errorf("slot %d: want %t", slot, want)
		}
	}
}
