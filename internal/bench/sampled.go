package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/internal/bench/strain"
	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/report"
)

const stampedeEvery = 15 * time.Second

// stagedStampede returns the nth stampede, of about 130 to 600 loads. Each has a pattern of its own,
// so that none is helped by what was learnt from another.
func stagedStampede(n int) shop.OneKey {
	const lead = 2 * time.Second
	shapes := []struct {
		rate   float64
		millis int
	}{{700, 200}, {300, 500}, {3000, 50}, {140, 1000}, {2000, 300}, {1400, 100}, {70, 2000}}
	shape := shapes[n%len(shapes)]
	loadTime := time.Duration(shape.millis) * time.Millisecond
	return shop.OneKey{
		Pace:   shop.Pace{Rate: shape.rate, After: time.Duration(n+1)*stampedeEvery - lead, For: lead + 2*loadTime},
		Family: shop.Family{Pattern: fmt.Sprintf("page%c%c:*", 'a'+n/26%26, 'a'+n%26), Origin: shop.Memory{Latency: loadTime}, TTL: time.Hour},
		ID:     "front", FirstTTL: lead,
	}
}

func benchSampled(ctx context.Context, ws *workspace) ([]target, error) {
	pace := shop.Pace{Rate: 3000, After: 4 * time.Second, For: 10 * time.Second}
	hot := shop.OneKey{Pace: pace, Family: shop.Family{Pattern: "banner:*", Origin: shop.Memory{}, TTL: time.Hour}, ID: "sale"}
	pace.Rate = 200
	const articles = 1500
	catalogue := shop.Family{
		Pattern: "article:*", TTL: 20 * time.Second, Jitter: 20 * time.Second,
		Origin: shop.Memory{Latency: 5 * time.Millisecond, Has: shop.UpTo(articles)},
	}
	scan := shop.Scan{Pace: pace, Family: catalogue, From: 500_000}
	browse := shop.Browse{Pace: shop.Pace{Rate: 300, For: stampedeEvery}, Family: catalogue, Items: articles}
	workloads := []shop.Workload{hot, scan, browse}
	for n := range ws.stampedes {
		workloads = append(workloads, stagedStampede(n))
	}
	incidents, ledger, err := playUnderLoad(ctx, ws, workloads)
	if err != nil {
		return nil, err
	}
	find := func(kind report.Kind, subject string) (report.Incident, bool) {
		i := slices.IndexFunc(incidents, func(i report.Incident) bool {
			return i.Kind == kind && !i.Standing && (i.Key == subject || i.Pattern == subject)
		})
		if i < 0 {
			return report.Incident{}, false
		}
		found := incidents[i]
		incidents = slices.Delete(incidents, i, i+1)
		return found, true
	}

	found := 0
	for n := range ws.stampedes {
		staged, loads := stagedStampede(n), "MISSED"
		key := staged.Family.Key(staged.ID)
		if incident, ok := find(report.Stampede, key); ok {
			found, loads = found+1, strconv.FormatUint(incident.OriginLoads, 10)
		}
		fmt.Printf("  stampede at %4.0f reads/s, origin %5v: loads %6s, by the shop's count %d\n",
			staged.Rate, staged.Family.Origin.(shop.Memory).Latency, loads, ledger.Key(key).Total())
	}
	heat, foundHot := find(report.HotKey, hot.Family.Key(hot.ID))
	fmt.Printf("  hot key: %d reads, by the shop's count %d\n", heat.Reads, ledger.Reads(hot.Family.Pattern).Total)
	penetration, foundScan := find(report.Penetration, scan.Family.Pattern)
	fmt.Printf("  scan: %d loads, by the shop's count %d\n", penetration.OriginLoads, ledger.Pattern(scan.Family.Pattern).NotFound)
	// The busiest stampedes are on hot keys, so not all of these need be wrong.
	for _, i := range incidents {
		fmt.Printf("  also: %s in %s %s\n", i.Kind, i.Pattern, i.Key)
	}
	return []target{
		{"the hot key is found", foundHot},
		{"the scan is found", foundScan},
		{fmt.Sprintf("at least 19 in 20 stampedes are found (%d/%d)", found, ws.stampedes), 20*found >= 19*ws.stampedes},
	}, nil
}

// playUnderLoad runs the shop on a saturated Redis that drover watches with default settings.
func playUnderLoad(ctx context.Context, ws *workspace, workloads []shop.Workload) ([]report.Incident, *shop.Ledger, error) {
	if err := strain.Build(ctx, ws.drover); err != nil {
		return nil, nil, err
	}
	server, err := filledRedis(ctx, smallValues())
	if err != nil {
		return nil, nil, err
	}
	defer server.Stop()
	drover, err := strain.Watch(ctx, ws.drover, server.Addr(), withNotifications)
	if err != nil {
		return nil, nil, err
	}
	defer drover.Stop()
	store, err := shop.Open(ctx, shop.Options{Addr: server.Addr(), Seed: ws.seed})
	if err != nil {
		return nil, nil, err
	}
	defer store.Close()

	var r *report.Report
	group, ctx := errgroup.WithContext(ctx)
	loading, stop := context.WithCancel(ctx)
	defer stop()
	group.Go(func() error {
		_, err := smallValues().Run(loading, server.Addr())
		return err
	})
	group.Go(func() (err error) {
		const settle = 4 * time.Second
		defer stop()
		if err := store.Run(ctx, workloads...); err != nil {
			return err
		}
		if err := shop.Sleep(ctx, settle); err != nil {
			return err
		}
		r, err = drover.Report(ctx)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, nil, err
	}
	source := r.Sources[0]
	fmt.Printf("  %.0f commands/s; coverage %.2f%%, of misses %.0f%%; estimated cost %.1f%% of a core\n",
		source.CommandRate, 100*source.Coverage, 100*source.MissCoverage, 100*source.Cost)
	return r.Incidents, store.Ledger(), nil
}
