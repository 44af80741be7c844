//go:build full

package acceptance

import (
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/internal/render"
	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

func TestAStampedeNamesItsQueryWithoutDurations(t *testing.T) {
	together(t, map[string]func(*testing.T){
		"PostgreSQL": func(t *testing.T) { checkStampedeQuery(t, postgres(t, "log_statement=all")) },
		"MariaDB":    func(t *testing.T) { checkStampedeQuery(t, mariaDBGeneral(t)) },
	})
}

func articleFamily(origin shop.Origin) shop.Family {
	return shop.Family{Pattern: "article:*", Origin: origin, TTL: 3 * time.Second, Jitter: 3 * time.Second}
}

// browseAndScan gives drover a few seconds of ordinary fills, then asks scanned for absent ids.
func browseAndScan(browsed, scanned shop.Family) []shop.Workload {
	return []shop.Workload{
		shop.Browse{Pace: shop.Pace{Rate: 80, For: 15 * time.Second}, Family: browsed, Items: stocked},
		shop.Scan{Pace: shop.Pace{Rate: 60, After: 9 * time.Second, For: 5 * time.Second}, Family: scanned, From: 500_000},
	}
}

func (r *rig) wantScan(ledger *shop.Ledger, partial bool) report.Incident {
	r.t.Helper()
	in := r.wantIncidents(report.Penetration)[report.Penetration]
	wantNear(r.t, "origin loads", in.OriginLoads, ledger.Pattern("article:*").NotFound, 0.05)
	if got := r.Report(); got.Log.Partial != partial || got.Statements == 0 {
		r.t.Errorf("the log of %d statements is %+v, want partial to be %v", got.Statements, got.Log, partial)
	}
	return in
}

func TestAPartialLogHidesNoScan(t *testing.T) {
	check := func(t *testing.T, logged, reads database) {
		family, reports := articleFamily(reads.origin(t, "articles", 5*time.Millisecond)), logged.origin(t, "reports", 300*time.Millisecond)
		r := watchWithLog(t, logged.log)
		var slow errgroup.Group // of a statement that loads no key
		slow.Go(func() (err error) {
			for i := 0; i < 40 && err == nil; i++ {
				_, err = reports.Load(t.Context(), "front")
			}
			return err
		})
		ledger := r.play(browseAndScan(family, family)...)
		if err := slow.Wait(); err != nil {
			t.Fatal(err)
		}
		r.wantScan(ledger, true)
	}
	together(t, map[string]func(*testing.T){
		"slow statements of PostgreSQL": func(t *testing.T) {
			db := postgres(t, "log_min_duration_statement=200")
			check(t, db, db)
		},
		"slow statements of MariaDB": func(t *testing.T) {
			db := mariaDBSlow(t, "0.2")
			check(t, db, db)
		},
		"another server serves the reads": func(t *testing.T) {
			check(t, postgres(t, "log_statement=all"), postgres(t, "log_statement=none"))
		},
	})
}

func TestAWholeLogSettlesUnfilledMisses(t *testing.T) {
	proves := func(t *testing.T, db database) {
		family := articleFamily(db.origin(t, "articles", 5*time.Millisecond))
		r := watchWithLog(t, db.log)
		ledger := r.play(browseAndScan(family, family)...)
		in := r.wantScan(ledger, false)
		if !strings.HasSuffix(in.Query, "FROM articles WHERE id = ?") {
			t.Errorf("the scan's query is %q", in.Query)
		}
		wantNear(t, "database loads", in.DatabaseLoads, ledger.Pattern(family.Pattern).NotFound, 0.02)
	}
	clears := func(t *testing.T, db database) {
		family := articleFamily(db.origin(t, "articles", 5*time.Millisecond))
		// As with a Bloom filter behind the cache: Redis sees the miss, and the database nothing.
		filtered := articleFamily(shop.Memory{Has: shop.BloomUpTo(stocked).MayHave})
		r := watchWithLog(t, db.log)
		if misses := r.play(browseAndScan(family, filtered)...).Pattern(family.Pattern).NotFound; misses < 200 {
			t.Fatalf("the filter turned away only %d ids", misses)
		}
		r.wantIncidents()
		r.wantMetric("drover_query_log_partial 0")
	}
	together(t, map[string]func(*testing.T){
		"PostgreSQL proves": func(t *testing.T) { proves(t, postgres(t, "log_statement=all")) },
		"MariaDB proves":    func(t *testing.T) { proves(t, mariaDBSlow(t, "0")) },
		"PostgreSQL clears": func(t *testing.T) { clears(t, postgres(t, "log_statement=all")) },
		"MariaDB clears":    func(t *testing.T) { clears(t, mariaDBGeneral(t)) },
	})
}

func TestAStampedeShowsInTheLogAlone(t *testing.T) {
	check := func(t *testing.T, db database) {
		const requests = 40
		origin := db.origin(t, "menus", 400*time.Millisecond)
		r := &rig{t: t, log: &transcript{}}
		r.follow(db.log)
		var group errgroup.Group
		for range requests {
			group.Go(func() error {
				_, err := origin.Load(t.Context(), "front")
				return err
			})
		}
		if err := group.Wait(); err != nil {
			t.Fatal(err)
		}
		testenv.Eventually(t, patience/4, "the stampede", func() bool {
			return slices.ContainsFunc(r.Report().Incidents, func(i report.Incident) bool { return !i.Open() })
		})
		in := r.wantIncidents(report.Stampede)[report.Stampede]
		t.Log(render.Story(&in))
		if !in.LogOnly() || !strings.HasSuffix(in.Query, "FROM menus WHERE id = ?") || in.OriginLoads != requests || !advises(in, "single_flight") {
			t.Errorf("got %+v, want %d loads of the menu's query", in, requests)
		}
	}
	together(t, map[string]func(*testing.T){
		"PostgreSQL":      func(t *testing.T) { check(t, postgres(t, "log_min_duration_statement=0")) },
		"MariaDB general": func(t *testing.T) { check(t, mariaDBGeneral(t)) },
		"MariaDB slow":    func(t *testing.T) { check(t, mariaDBSlow(t, "0")) },
	})
}
