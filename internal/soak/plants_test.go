//go:build soak

package soak

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/report"
)

const (
	scene = 6 * time.Second
	// longStall is how long the machine must have stood still to excuse a wrong result.
	longStall = 500 * time.Millisecond
	// tolerance is how far a count may be from the ledger's.
	tolerance = 0.25
)

// plant is an incident that the shop can cause.
type plant struct {
	kind    report.Kind
	pattern string
	play    func(step int) shop.Workload
	// truth is the ledger's running count, and least is how much it must rise for there to be an incident.
	truth func() uint64
	least uint64
}

func (s *soak) allPlants() []plant {
	ledger := s.shop.Ledger()
	banners := shop.Family{Pattern: "banner:*", Origin: shop.Memory{}, TTL: time.Hour}
	stock := shop.Family{Pattern: "stock:*", Origin: shop.Memory{Latency: 5 * time.Millisecond}, TTL: 30 * time.Second}
	return []plant{{
		kind: report.HotKey, pattern: banners.Pattern, least: 8000,
		truth: func() uint64 { return ledger.Reads(banners.Pattern).Total },
		play: func(int) shop.Workload {
			return shop.OneKey{Pace: shop.Pace{Rate: 1500, After: 2 * time.Second, For: scene}, Family: banners, ID: "sale"}
		},
	}, {
		kind: report.Stampede, pattern: s.pages.Pattern, least: 15,
		truth: func() uint64 { return ledger.Pattern(s.pages.Pattern).Total() },
		play: func(step int) shop.Workload {
			return shop.OneKey{Pace: shop.Pace{Rate: 80, For: scene}, Family: s.pages, ID: strconv.Itoa(1 + step%articles), FirstTTL: scene / 2}
		},
	}, {
		kind: report.Penetration, pattern: s.catalogue.Pattern, least: 300,
		truth: func() uint64 { return ledger.Pattern(s.catalogue.Pattern).NotFound },
		play: func(step int) shop.Workload {
			return shop.Scan{Pace: shop.Pace{Rate: 80, For: scene}, Family: s.catalogue, From: 500_000 + 1000*step}
		},
	}, {
		kind: report.SynchronizedExpiry, pattern: stock.Pattern, least: 400,
		truth: func() uint64 { return ledger.Pattern(stock.Pattern).Total() },
		play: func(int) shop.Workload {
			return shop.Batch{Pace: shop.Pace{Rate: 300, For: scene}, Family: stock, Items: 500, FirstTTL: scene / 2}
		},
	}}
}

// matches goes by the prefix, as a pattern with one key has no * in it.
func (p plant) matches(in report.Incident) bool {
	return in.Kind == p.kind && strings.HasPrefix(in.Pattern, strings.TrimSuffix(p.pattern, "*"))
}

func (s *soak) plant(p plant, step int, g *gauges) {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	g.stall.Store(0)
	before, dropped := p.truth(), s.report().Dropped.Events
	began := time.Now()
	if err := s.shop.Run(ctx, p.play(step)); err != nil {
		s.failf("the shop failed: %v", err)
	}
	truth, stall := p.truth()-before, time.Duration(g.stall.Load()).Round(time.Millisecond)
	// A shop that falls behind its schedule plays lower rates than were meant.
	took := time.Since(began).Round(time.Millisecond)
	busy := stall > longStall || took > scene+scene/4
	s.settle(verdictLag)

	found := s.claim(p.matches)
	var counted, inDatabase uint64
	for _, in := range found {
		counted, inDatabase = counted+in.OriginLoads+in.Reads, inDatabase+in.DatabaseLoads
	}
	dropped = s.report().Dropped.Events - dropped
	s.t.Logf("%s: %d found, counting %d of the ledger's %d in %v (%d events dropped, longest stall %v)",
		s.during, len(found), counted, truth, took, dropped, stall)
	near := func(n uint64) bool { return float64(max(n, truth)-min(n, truth)) <= tolerance*float64(truth) }
	switch {
	case len(found) == 0 && (truth < p.least || busy || dropped > truth/10):
		s.void++
	case len(found) == 0:
		s.missed++
		s.failf("not found, though the ledger counts %d in %s; %d events were dropped", truth, p.pattern, dropped)
	default:
		s.found++
		if busy || dropped > 0 || found[0].Estimated {
			return
		}
		if !near(counted) {
			s.failf("the ledger counts %d, and drover %d: %s", truth, counted, describe(found[0]))
		}
		if p.kind == report.Stampede && s.log.clock.steady.Load() == 0 && !near(inDatabase) {
			s.failf("the log holds %d loads, and drover ties %d to it: %s", truth, inDatabase, describe(found[0]))
		}
	}
}
