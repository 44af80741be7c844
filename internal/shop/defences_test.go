package shop_test

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/internal/testenv"
)

func run(t *testing.T, s *shop.Shop, w shop.Workload) {
	t.Helper()
	if err := s.Run(t.Context(), w); err != nil {
		t.Fatal(err)
	}
}

// coldKey reads item:1 without warming it.
func coldKey(f shop.Family) shop.Workload {
	f.Pattern, f.TTL = "item:*", time.Hour
	return shop.Absent{Pace: shop.Pace{Rate: 1000, For: 100 * time.Millisecond}, Family: f, ID: "1"}
}

func TestLocksBoundTheLoadsOfAColdKey(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		family shop.Family
		most   uint64
	}{
		"single-flight": {shop.Family{SingleFlight: true}, 4},
		"lock":          {shop.Family{Lock: time.Minute}, 1},
		"both":          {shop.Family{SingleFlight: true, Lock: time.Minute}, 1},
	} {
		s := open(t, shop.Options{Hosts: 4})
		c.family.Origin = shop.Memory{Latency: 50 * time.Millisecond}
		run(t, s, coldKey(c.family))
		if loads := s.Ledger().Key("item:1").Total(); loads == 0 || loads > c.most || s.Stats().Failed > 0 {
			t.Errorf("%s: %d loads for %+v", name, loads, s.Stats())
		}
	}
}

func TestAFailureIsNotCachedAndFreesTheLock(t *testing.T) {
	t.Parallel()
	s := open(t, shop.Options{Hosts: 2})
	var calls atomic.Int32
	origin := originFunc(func(context.Context, string) ([]byte, error) {
		if calls.Add(1) == 1 {
			return nil, errors.New("the database is down")
		}
		return nil, shop.ErrNotFound
	})
	run(t, s, coldKey(shop.Family{Origin: origin, Lock: time.Hour, NullTTL: time.Hour, LocalTTL: time.Hour}))
	if loads := s.Ledger().Key("item:1"); loads.Failed != 1 || loads.NotFound != 1 || s.Stats().Failed == 0 { // waiters share the failure
		t.Errorf("got %+v for %+v", loads, s.Stats())
	}
}

func TestALockThatWentToAnotherHolderIsNotReleased(t *testing.T) {
	t.Parallel()
	addr := testenv.Redis(t).Addr()
	s, err := shop.Open(t.Context(), shop.Options{Addr: addr})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	other := testenv.Client(t, addr)
	origin := originFunc(func(ctx context.Context, _ string) ([]byte, error) {
		return []byte("value"), other.Set(ctx, "lock:item:1", "theirs", time.Hour).Err()
	})
	run(t, s, coldKey(shop.Family{Origin: origin, Lock: time.Hour}))
	if holder := other.Get(t.Context(), "lock:item:1").Val(); holder != "theirs" {
		t.Errorf("the lock is held by %q", holder)
	}
}

func TestBloomKeepsEveryIDAndFewOthers(t *testing.T) {
	const n = 5000
	filter, strangers := shop.BloomUpTo(n), 0
	for i := 1; i <= n; i++ {
		if !filter.MayHave(strconv.Itoa(i)) {
			t.Fatalf("%d is turned away", i)
		}
		if filter.MayHave(strconv.Itoa(n + i)) {
			strangers++
		}
	}
	if strangers > n/50 {
		t.Errorf("%d of %d absent ids pass", strangers, n)
	}
}
