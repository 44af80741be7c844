package acceptance

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/report"
)

// checkForecasts holds the last forecast that gave a second's notice to what the shop then saw.
func checkForecasts(t *testing.T, troubles ...trouble) {
	r := watchAttached(t)
	var workloads []shop.Workload
	for _, c := range troubles {
		if c.kind == report.Stampede {
			// The cold miss of another key shows how long the pattern's loads take.
			c.family.Pattern = c.pattern()
			workloads = append(workloads, shop.Scan{Pace: shop.Pace{Rate: 5, For: 2 * time.Second}, Family: c.family, From: 1})
		}
	}

	var (
		made    []report.Forecast
		polling sync.WaitGroup
	)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	polling.Go(func() {
		for shop.Sleep(ctx, 100*time.Millisecond) == nil {
			got := r.Report()
			for _, f := range got.Forecasts {
				if f.DueAt.Sub(got.End) >= time.Second {
					made = append(made, f)
				}
			}
		}
	})
	ledger := r.play(append(workloads, unfixed(troubles)...)...)
	stop()
	polling.Wait()

	slices.Reverse(made)
	for _, c := range troubles {
		t.Run(c.name, func(t *testing.T) {
			in, truth := r.incidentOf(t, c), ledger.Pattern(c.pattern())
			if in.Key != "" {
				truth = ledger.Key(in.Key)
			}
			i := slices.IndexFunc(made, func(f report.Forecast) bool {
				return c.owns(f.Key, f.Pattern) && f.Kind == c.kind && f.Cause == c.cause && f.DueAt.Sub(truth.First).Abs() <= time.Second
			})
			if i < 0 {
				t.Fatalf("nothing was due within 1 s of %v: %+v", truth.First, slices.Compact(made))
			}
			f := made[i]
			t.Logf("%d loads were forecast; %d came, %v after they were due", f.ExpectedLoads, truth.Total(), truth.First.Sub(f.DueAt))
			if f.ExpectedLoads > 2*truth.Total() || truth.Total() > 2*f.ExpectedLoads {
				t.Errorf("the loads are not within a factor of 2: %+v", f)
			}
		})
	}
}
