//go:build soak

package soak

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/drover/drover/internal/shop"
)

const scrapeInterval = 2 * time.Second

// limit is how much a gauge may grow: by a share of its early value, and by slack.
type limit struct {
	metric, name       string
	unit, share, slack float64
}

var limits = []limit{
	{"process_resident_memory_bytes", "RSS in MiB", 1 << 20, 0.15, 2},
	{"go_goroutines", "goroutines", 1, 0, 3},
	{"process_open_fds", "file descriptors", 1, 0, 3},
}

// gauges is what a healthy scraper sees of the process.
type gauges struct {
	// stall is the longest that the machine has kept a sleeper waiting, since it was last cleared.
	stall atomic.Int64

	mu      sync.Mutex
	samples map[string][]float64
	failed  []error
}

func watchGauges(t *testing.T, addr string) *gauges {
	g := &gauges{samples: map[string][]float64{}}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for shop.Sleep(t.Context(), scrapeInterval) == nil {
			if err := g.scrape(addr); err != nil {
				g.mu.Lock()
				g.failed = append(g.failed, fmt.Errorf("at %s: %w", time.Now().Format(time.TimeOnly), err))
				g.mu.Unlock()
			}
		}
	})
	running.Go(func() {
		const nap = 50 * time.Millisecond
		for from := time.Now(); shop.Sleep(t.Context(), nap) == nil; from = time.Now() {
			g.stall.Store(max(g.stall.Load(), int64(time.Since(from)-nap)))
		}
	})
	return g
}

func (g *gauges) scrape(addr string) error {
	response, err := (&http.Client{Timeout: patience / 3}).Get("http://" + addr + "/metrics")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	if err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, l := range limits {
		series := families[l.metric].GetMetric()
		if len(series) == 0 {
			return fmt.Errorf("%s is missing", l.metric)
		}
		g.samples[l.metric] = append(g.samples[l.metric], series[0].GetGauge().GetValue()/l.unit)
	}
	return nil
}

// checkGrowth compares the last third of the run with the middle one; the first is warm-up. It
// takes medians, which an upset under way does not move. It returns the figures.
func (s *soak) checkGrowth(g *gauges) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.failed) > 0 {
		s.failf("%d scrapes failed, the first %v", len(g.failed), g.failed[0])
	}
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	var figures strings.Builder
	for _, l := range limits {
		samples := g.samples[l.metric]
		third := len(samples) / 3
		if third == 0 {
			s.failf("too few samples of %s", l.metric)
			continue
		}
		early, late := median(samples[third:2*third]), median(samples[2*third:])
		fmt.Fprintf(&figures, "%s: %.0f in warm-up, %.0f early, %.0f late, %.0f at most\n", l.name, median(samples[:third]), early, late, slices.Max(samples))
		if late > early*(1+l.share)+l.slack {
			s.failf("%s grew from %.0f to %.0f", l.name, early, late)
		}
	}
	return figures.String()
}
