package mitigate

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/report"
)

func TestARuleForAnUnknownServerIsToldOfOnce(t *testing.T) {
	var alarms []string
	m := &Mitigator{opts: Options{OnAlarm: func(_, text string) { alarms = append(alarms, text) }}}
	p := &plan{rules: []*rule{{Rule: Rule{Server: "typo:6379"}}}}
	start := time.Now()
	for _, step := range []struct {
		after time.Duration
		want  int
	}{{0, 0}, {findServers / 2, 0}, {findServers, 1}, {2 * findServers, 1}} {
		now := start.Add(step.after)
		m.targets.Store(&snapshot{[]*report.Targets{{Keyspace: "cache:6379"}}, now})
		if m.planAll(t.Context(), p, now); len(alarms) != step.want {
			t.Fatalf("after %v: %q", step.after, alarms)
		}
	}
	if !strings.Contains(alarms[0], "typo:6379") || !strings.Contains(alarms[0], "cache:6379") {
		t.Error(alarms[0])
	}
}

func TestAServerThatIsNotAttachedYetIsNoFailure(t *testing.T) {
	m, err := New(Options{
		Mode: On, Config: Config{Rules: []Rule{{Match: template("a:{id}"), Spread: &Spread{Jitter: time.Minute}, IgnoreIndexes: true}}},
		Client: func(string, uint32) (redis.UniversalClient, error) { return nil, errors.New("no primary") },
	})
	if err != nil {
		t.Fatal(err)
	}
	start := time.Now()
	for failures, now := range []time.Time{start, start.Add(findServers)} {
		m.targets.Store(&snapshot{[]*report.Targets{{}}, now})
		m.planAll(t.Context(), m.plan.Load(), now)
		if m.jobs.Wait(); len(m.Report().Recent) != failures {
			t.Errorf("after %v: %+v", now.Sub(start), m.Report().Recent)
		}
	}
}
