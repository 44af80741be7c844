package acceptance

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

func TestProbesAndRestarts(t *testing.T) {
	together(t, map[string]func(*testing.T){
		"a key older than drover is forecast": olderKeyIsForecast,
		"a restart is an avalanche":           restartIsAnAvalanche,
		"a dropped connection is not":         droppedConnectionIsQuiet,
	})
}

func connect(t *testing.T, addr string, db int) *redis.Client {
	t.Helper()
	client := redis.NewClient(&redis.Options{Addr: addr, Password: password, DB: db})
	t.Cleanup(func() { client.Close() })
	return client
}

// readThrough reads keys in turn at 250 a second, and fills those that miss, until done says so.
func readThrough(t *testing.T, client *redis.Client, keys []string, done func(reads int) bool) {
	t.Helper()
	const perTick = 5
	pace := time.NewTicker(20 * time.Millisecond)
	defer pace.Stop()
	for i, giveUp := 0, time.Now().Add(patience); !done(i); i++ {
		if i%perTick == 0 && (<-pace.C).After(giveUp) {
			t.Fatalf("still not done after %d reads", i)
		}
		key := keys[i%len(keys)]
		err := client.Get(t.Context(), key).Err()
		if errors.Is(err, redis.Nil) {
			err = client.Set(t.Context(), key, "a cached page", time.Hour+time.Duration(i)*time.Second).Err()
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func olderKeyIsForecast(t *testing.T) {
	const key, db = "page:front", 2
	server := startRedis(t, withNotifications)
	client, due := connect(t, server.Addr(), db), time.Now().Add(10*time.Minute)
	if err := client.Do(t.Context(), "SET", key, "a cached page", "PXAT", due.UnixMilli()).Err(); err != nil {
		t.Fatal(err)
	}
	r := watch(t, server)
	testenv.Eventually(t, patience, "drover to attach", r.Ready)
	var forecasts []report.Forecast
	var sent uint64
	readThrough(t, client, []string{key}, func(reads int) bool {
		forecasts, sent = r.Report().Forecasts, uint64(reads)
		return len(forecasts) > 0
	})
	if f := forecasts[0]; len(forecasts) != 1 || f.Kind != report.Stampede || f.Key != key || f.DB != db || f.DueAt.Sub(due).Abs() > time.Second {
		t.Errorf("want a stampede due at %v, got %+v", due, forecasts)
	}
	r.settle()
	if got := r.Report().Commands; got != sent {
		t.Errorf("drover counted %d commands, and %d were sent", got, sent)
	}
}

// settle waits until drover has passed the present and every incident is over.
func (r *rig) settle() {
	r.t.Helper()
	now := time.Now()
	testenv.Eventually(r.t, patience, "drover to catch up and close its incidents", func() bool {
		got := r.Report()
		return got.End.After(now) && !slices.ContainsFunc(got.Incidents, func(i report.Incident) bool { return i.Open() })
	})
}

const warmKeys = 250

// interrupt reads a warm cache before and after drover loses it in the given way.
func interrupt(t *testing.T, lose func(*rig, *redis.Client) error) *rig {
	t.Helper()
	server := startRedis(t, withNotifications)
	client, keys := connect(t, server.Addr(), 0), make([]string, warmKeys)
	for i := range keys {
		keys[i] = fmt.Sprint("article:", i)
	}
	twice := func(reads int) bool { return reads == 2*warmKeys }
	readThrough(t, client, keys, func(reads int) bool { return reads == warmKeys })
	r := watch(t, server)
	testenv.Eventually(t, patience, "drover to attach", r.Ready)
	readThrough(t, client, keys, twice)
	if err := lose(r, client); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, patience, "drover to attach again", func() bool {
		source := r.Report().Sources[0]
		return source.Up && source.Reconnects == 1
	})
	readThrough(t, client, keys, twice)
	r.settle()
	return r
}

func restartIsAnAvalanche(t *testing.T) {
	r := interrupt(t, func(r *rig, _ *redis.Client) error { return r.server.Restart(t.Context()) })
	found := r.wantIncidents(report.Avalanche)[report.Avalanche]
	if found.Cause != report.CauseRestart || found.Node != r.server.Addr() {
		t.Errorf("got %+v", found)
	}
	wantNear(t, "reloads", found.OriginLoads, warmKeys, 0.1)
}

func droppedConnectionIsQuiet(t *testing.T) {
	r := interrupt(t, func(_ *rig, client *redis.Client) error {
		return client.ClientKillByFilter(t.Context(), "TYPE", "pubsub").Err()
	})
	r.wantIncidents()
}
