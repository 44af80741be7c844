package acceptance

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

// oldKeys is a pattern that is written before drover starts. Its deadlines lie evenly from ttl to ttl plus spread.
type oldKeys struct {
	pattern     string
	keys, size  int
	ttl, spread time.Duration
	// bytes and due are the server's word.
	bytes uint64
	due   time.Time
}

// writeOldKeys writes so many hundreds of keys.
func writeOldKeys(t *testing.T, client *redis.Client, hundreds int) []oldKeys {
	t.Helper()
	const script = `for i = 1, ARGV[2] do
		local key = ARGV[1] .. (10000000 + i)
		redis.call('SET', key, string.rep('v', ARGV[3]))
		if ARGV[4] ~= '0' then redis.call('PEXPIREAT', key, math.floor(ARGV[4] + ARGV[5] * i / ARGV[2])) end
	end
	return redis.call('MEMORY', 'USAGE', ARGV[1] .. 10000001)`
	all := []oldKeys{
		{pattern: "user:*", keys: 40 * hundreds, size: 30},
		{pattern: "cart:*", keys: 30 * hundreds, size: 60, ttl: 5 * time.Minute, spread: 2 * time.Hour},
		{pattern: "price:*", keys: 15 * hundreds, size: 10, ttl: 20 * time.Minute, spread: 2 * time.Minute},
		{pattern: "product:*", keys: 10 * hundreds, size: 300, ttl: 10 * time.Minute},
		{pattern: "page:*", keys: 5 * hundreds, size: 1000, ttl: 23 * time.Hour},
	}
	for i := range all {
		k, deadline := &all[i], int64(0)
		if k.due = time.Now().Add(k.ttl); k.ttl > 0 {
			deadline = k.due.UnixMilli()
		}
		each, err := client.Eval(t.Context(), script, nil, strings.TrimSuffix(k.pattern, "*"), k.keys, k.size, deadline, k.spread.Milliseconds()).Uint64()
		if err != nil {
			t.Fatal(err)
		}
		k.bytes = each * uint64(k.keys)
	}
	return all
}

// faultOf says what a report has wrong about the keys, if anything.
func faultOf(r *report.Report, all []oldKeys) error {
	isOff := func(got, want uint64) bool { return float64(max(got, want)-min(got, want)) > 0.15*float64(want) }
	for _, k := range all {
		i := slices.IndexFunc(r.Patterns, func(p report.PatternStats) bool { return p.Pattern == k.pattern && p.Stored != nil })
		if i < 0 {
			return fmt.Errorf("nothing is stored of %s", k.pattern)
		}
		var lasting uint64
		if k.ttl == 0 {
			lasting = uint64(k.keys)
		}
		if s := r.Patterns[i].Stored; isOff(s.Keys, uint64(k.keys)) || isOff(s.Bytes, k.bytes) || isOff(s.KeysWithoutTTL, lasting) {
			return fmt.Errorf("got %+v, want %+v", *s, k)
		}
		waves := slices.DeleteFunc(slices.Clone(r.Forecasts), func(f report.Forecast) bool { return f.Pattern != k.pattern })
		if isWave := k.ttl > 0 && k.spread == 0; !isWave && len(waves) > 0 ||
			isWave && (len(waves) != 1 || waves[0].DueAt.Sub(k.due).Abs() > time.Second || isOff(waves[0].DistinctKeys, uint64(k.keys))) {
			return fmt.Errorf("got the forecasts %+v for %+v", waves, k)
		}
	}
	return nil
}

func awaitOldKeys(t *testing.T, all []oldKeys, fetch func() *report.Report) {
	t.Helper()
	var fault error
	defer func() {
		if fault != nil {
			t.Log(fault)
		}
	}()
	pace := time.NewTicker(200 * time.Millisecond)
	defer pace.Stop()
	testenv.Eventually(t, patience, "the old keys to be known", func() bool {
		<-pace.C
		fault = faultOf(fetch(), all)
		return fault == nil
	})
}

func TestKeysOlderThanDroverAreKnown(t *testing.T) {
	start := func(t *testing.T, hundreds int) (addr string, all []oldKeys) {
		addr = testenv.Redis(t, "--notify-keyspace-events", withNotifications).Addr()
		return addr, writeOldKeys(t, testenv.Client(t, addr), hundreds)
	}
	together(t, map[string]func(*testing.T){
		"watched": func(t *testing.T) {
			addr, all := start(t, 80)
			r := watchAt(t, nil, addr)
			awaitOldKeys(t, all, func() *report.Report { return fetchReport(t, r.Addr()) })
		},
		"forwarded": func(t *testing.T) {
			addr, all := start(t, 80)
			b := newBus(t)
			consumer := b.run().ready()
			b.forwardRedis("shop", "beside", addr).ready()
			awaitOldKeys(t, all, consumer.report)
		},
	})
}
