package acceptance

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/report"
)

func (d *guard) history(kind report.Kind) []report.Incident {
	d.t.Helper()
	var page report.IncidentPage
	_, body := get(d.t, d.addr, "/api/v1/incidents?kind="+string(kind))
	if err := json.Unmarshal([]byte(body), &page); err != nil {
		d.t.Fatalf("%v in %s", err, body)
	}
	return page.Incidents
}

func (d *guard) forecastsWave() bool {
	return slices.ContainsFunc(d.report().Forecasts, func(f report.Forecast) bool { return f.Kind == report.SynchronizedExpiry })
}

func TestARestartForgetsNothingAndPagesNobody(t *testing.T) {
	binary := compileDrover(t)
	together(t, map[string]func(*testing.T){
		"SIGTERM": func(t *testing.T) { checkRestart(t, binary, syscall.SIGTERM, 0) },
		"SIGKILL": func(t *testing.T) { checkRestart(t, binary, syscall.SIGKILL, 5*time.Second) },
	})
}

func checkRestart(t *testing.T, binary string, signal os.Signal, mayLose time.Duration) {
	g := newGuarded(t, binary)
	g.save()
	flags := []string{"--storage.path", t.TempDir(), "--redis.monitor-budget=100%"}
	d := g.start(flags...)
	person := shop.OneKey{Pace: shop.Pace{Rate: 80, For: 4 * time.Second}, Family: slowFamily("cart:*", time.Hour), ID: "ann.lee@example.com", FirstTTL: 2 * time.Second}
	prices := shop.Family{Pattern: "price:*", TTL: 10 * time.Minute, Origin: shop.Memory{}}
	background, stop := context.WithCancel(t.Context())
	var playing sync.WaitGroup
	defer playing.Wait()
	defer stop()
	playing.Go(func() {
		_ = g.Run(background, // it is cancelled
			shop.Batch{Pace: shop.Pace{Rate: 250, For: time.Minute}, Family: prices, Items: 250},
			shop.Browse{Pace: shop.Pace{Rate: 100, For: time.Minute}, Family: catalogue(), Items: articles},
			shop.Scan{Pace: shop.Pace{Rate: 80, After: 2 * time.Second, For: time.Minute}, Family: catalogue(), From: 500_000},
		)
	})
	g.begin(person)()
	d.await("a stampede, a scan and a forecast", func() bool {
		stampedes := d.history(report.Stampede)
		return len(stampedes) == 1 && !stampedes[0].Open() && len(d.history(report.Penetration)) == 1 && d.forecastsWave()
	})
	stampede, scan := d.history(report.Stampede)[0], d.history(report.Penetration)[0]
	time.Sleep(mayLose)
	if err := d.process.Signal(signal); err != nil {
		t.Fatal(err)
	}
	_, _ = d.process.Wait() // it ends by the signal

	d = g.start(flags...)
	kept := d.history(report.Stampede)[0]
	if kept.ID != stampede.ID || kept.Key != stampede.Key || strings.Contains(kept.Key, "ann.lee") || kept.OriginLoads != stampede.OriginLoads {
		t.Errorf("the stampede was %+v, and is %+v", stampede, kept)
	}
	if chart := stampede.Timeline.Fills[:len(stampede.Timeline.Fills)-1]; kept.Timeline == nil || !cmp.Equal(chart, kept.Timeline.Fills[:len(chart)]) {
		t.Errorf("the chart was %+v, and is %+v", stampede.Timeline, kept.Timeline)
	}
	g.begin(person)()
	d.await("the next stampede, the rest of the scan and the forecast", func() bool {
		return len(d.history(report.Stampede)) == 2 && d.history(report.Penetration)[0].Open() && d.forecastsWave()
	})
	if next := d.history(report.Stampede)[0]; next.Repeat.Count != 2 || next.Repeat.PreviousID != stampede.ID || next.Key != stampede.Key {
		t.Errorf("after %s on %s comes %+v", stampede.ID, stampede.Key, next)
	}
	if scans := d.history(report.Penetration); len(scans) != 1 || scans[0].ID != scan.ID || scans[0].OriginLoads <= scan.OriginLoads {
		t.Errorf("the scan was %+v, and is %+v", scan, scans)
	}
	_, metrics := get(t, d.addr, "/metrics")
	for _, want := range []string{`drover_incidents_total{kind="penetration"} 0`, `drover_incidents_total{kind="stampede"} 1`, "drover_storage_up 1"} {
		if !strings.Contains(metrics, want+"\n") {
			t.Errorf("the metrics lack %s", want)
		}
	}
}
