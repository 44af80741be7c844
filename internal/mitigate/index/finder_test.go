package index

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/internal/testenv"
)

func TestWhatCannotBeKnownIsNotGuessed(t *testing.T) {
	t.Parallel()
	node := testenv.Standalone(t)
	f := New(Options{
		Pace: NewPace(), Client: func() (redis.UniversalClient, error) { return node.Client, nil },
		Resolve: func(member string) []Name { return []Name{{Rule: "r", Key: member}} },
	})
	f.opts.Pace.SetLimit(100 * walkRate)
	start := time.Now()
	want := func(rule string, since time.Time, wantErr error) {
		t.Helper()
		if _, err := f.Deadline(rule, "1", since); !errors.Is(err, wantErr) {
			t.Errorf("got %v, want %v", err, wantErr)
		}
	}
	census := func(members int) {
		t.Helper()
		node.Do("EVAL", `for i = 1, ARGV[1] do redis.call('sadd', 'tag', i) end return redis.call('expire', 'tag', 600)`, 0, members)
		if err := f.Census(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	want("r", start, ErrPending)
	census(1)
	want("r", start, nil)
	want("r", time.Now(), ErrPending) // a key that is newer than the census
	census(maxListings + 1)
	want("r", start, ErrTooMany)
	want("a rule with no index", start, nil)
	if f.table.size != maxListings {
		t.Errorf("the table holds %d listings", f.table.size)
	}
	if f.table.forgetOld(start.Add(time.Hour)); f.table.size != 0 || len(f.table.keys) != 0 {
		t.Errorf("%d listings are left after their end", f.table.size)
	}
}

func finderOf(client redis.UniversalClient) *Finder {
	return New(Options{
		Pace: NewPace(), Client: func() (redis.UniversalClient, error) { return client, nil },
		Resolve: func(member string) []Name {
			if member != "product:1" {
				return nil
			}
			return []Name{{Rule: "r", Key: member}}
		},
	})
}

// A reply counts against maxmemory, so a large one evicts keys.
func TestLargeValuesAreNotReadInBulk(t *testing.T) {
	t.Parallel()
	const size = 100_000
	node := testenv.Standalone(t)
	node.Do("EVAL", `for i = 1, 100 do
		local value = i .. string.rep('x', ARGV[1])
		redis.call('rpush', 'jobs', value) redis.call('hset', 'pages', i, value)
		redis.call('sadd', 'tags', value) redis.call('zadd', 'dead', 1700000000 + i, value)
	end return 1`, 0, size)
	node.Do("CONFIG", "RESETSTAT")
	if err := finderOf(node.Client).Census(t.Context()); err != nil {
		t.Fatal(err)
	}
	sent, err := strconv.Atoi(strings.TrimSpace(node.Client.InfoMap(t.Context(), "stats").Item("Stats", "total_net_output_bytes")))
	if err != nil || sent > 25*size {
		t.Errorf("the search read %d bytes: %v", sent, err)
	}
}

func TestAnEndedListingCountsUntilALaterLook(t *testing.T) {
	t.Parallel()
	f := finderOf(nil)
	f.wanted, f.knownUntil = false, time.Now().Add(-time.Hour)
	f.table.note("tag", Name{Rule: "r", Key: "product:1"}, 1, true)
	for _, listings := range f.table.keys {
		listings[0].keepUntil = time.Now().Add(-time.Minute).UnixMilli()
	}
	ctx, cancel := context.WithTimeout(t.Context(), 8*tick)
	defer cancel()
	if f.Run(ctx); f.KnownDeadline("product:1") == Never {
		t.Error("the key passes for unlisted, though the server was not asked again")
	}
}

func TestARefusedSearchIsNotRepeatedUnasked(t *testing.T) {
	t.Parallel()
	node := testenv.Standalone(t)
	node.Do("ACL", "SETUSER", "default", "-scan")
	var passes atomic.Int32
	f := finderOf(nil)
	f.nextCensus, f.opts.Client = time.Time{}, func() (redis.UniversalClient, error) { passes.Add(1); return node.Client, nil }
	ctx, cancel := context.WithTimeout(t.Context(), 4*minRest)
	defer cancel()
	if f.Run(ctx); passes.Load() > 1 {
		t.Errorf("it was tried %d times", passes.Load())
	}
}

func TestALargeSetThatIsNoIndexIsReadOnce(t *testing.T) {
	t.Parallel()
	node := testenv.Standalone(t)
	node.Do("EVAL", `for i = 1, ARGV[1] do redis.call('sadd', 'visitors', i) end return redis.call('expire', 'visitors', 600)`, 0, bulky)
	f := finderOf(node.Client)
	f.opts.Resolve = func(string) []Name { // it changes while it is read
		f.changed[collector.HashKey(0, []byte("visitors"))] = "visitors"
		return nil
	}
	if err := f.Census(t.Context()); err != nil || len(f.changed) > 0 {
		t.Errorf("left to read again: %v, %v", f.changed, err)
	}
}

func TestOneTimedEntryIsFoundAmongManyThatAreForEver(t *testing.T) {
	t.Parallel()
	node, until := testenv.Standalone(t), time.Now().Add(time.Minute).Unix()
	for _, forEver := range []string{"-1", "+inf"} {
		node.Do("EVAL", `for i = 1, 20000 do redis.call('zadd', 'tag:a:entries', ARGV[1], 'page:' .. i) end return 1`, 0, forEver)
		node.Do("ZADD", "tag:a:entries", until, "product:1")
		f := finderOf(node.Client)
		if err := f.Census(t.Context()); err != nil || f.KnownDeadline("product:1") != 1000*until {
			t.Errorf("among scores of %s, it is listed until %d: %v", forEver, f.KnownDeadline("product:1"), err)
		}
	}
}
