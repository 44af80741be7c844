package acceptance

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/report"
)

func flushAll(t *testing.T) { flushAllUnder(t, watchAttached(t)) }

func flushAllUnder(t *testing.T, r *rig) {
	t.Helper()
	family := shop.Family{Pattern: "product:*", Origin: shop.Memory{Latency: 5 * time.Millisecond}, TTL: time.Hour, Jitter: time.Hour}
	operator := redis.NewClient(&redis.Options{Addr: r.server.Addr(), Password: password})
	defer operator.Close()
	flushed := make(chan error, 1)
	defer time.AfterFunc(3*time.Second, func() { flushed <- operator.FlushAll(t.Context()).Err() }).Stop()
	ledger := r.play(shop.Batch{Pace: shop.Pace{Rate: 200, For: scene}, Family: family, Items: batchSize})
	if err := <-flushed; err != nil {
		t.Fatal(err)
	}

	in, truth := r.wantIncidents(report.Avalanche)[report.Avalanche], ledger.Pattern(family.Pattern)
	if in.Cause != report.CauseFlush || in.Pattern != family.Pattern || in.Unconfirmed {
		t.Errorf("want a confirmed flush of %s, got %+v", family.Pattern, in)
	}
	if off := in.Start.Sub(truth.First); off.Abs() > time.Second {
		t.Errorf("it starts %v from the first reload", off)
	}
	wantNear(t, "origin loads", in.OriginLoads, truth.Total(), 0.1)
	wantNear(t, "keys", in.DistinctKeys, batchSize, 0.1)
	if !advises(in, prewarm().name) {
		t.Errorf("pre-warming is not among the advice: %+v", in.Advice)
	}
}
