package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"

	"github.com/drover/drover/detector"
	"github.com/drover/drover/internal/bench/crowd"
	"github.com/drover/drover/internal/bench/strain"
	"github.com/drover/drover/internal/exporter"
	"github.com/drover/drover/internal/history"
	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/internal/redisserver"
	"github.com/drover/drover/internal/render"
	"github.com/drover/drover/report"
)

const (
	maxScrape    = 10 * time.Millisecond
	maxIdleShare = 0.005
	idleSpan     = 20 * time.Second
	callsPerRun  = 4
	// A fleet's caches have the usual size, as 64 at full load would pass any memory limit.
	fleetCaches, fleetStampedes, fleetShapes = 64, 200, 100
)

// reportSize is a report to write, before masking. Its detector is nil if there are several.
type reportSize struct {
	name     string
	detector *detector.Detector
	report   *report.Report
}

func benchOutputs(ctx context.Context, ws *workspace) ([]target, error) {
	tiny, err := crowd.Watch(ctx, 1, 1)
	if err != nil {
		return nil, err
	}
	full, err := crowd.Watch(ctx, crowd.Stampedes, crowd.Shapes)
	if err != nil {
		return nil, err
	}
	usual, err := crowd.Watch(ctx, fleetStampedes, fleetShapes)
	if err != nil {
		return nil, err
	}
	filled := full.Report()
	crowd.Fill(filled)

	var targets []target
	for _, size := range []reportSize{
		{"tiny", tiny, tiny.Report()}, {"full load", full, filled}, {"64 caches", nil, crowd.Fleet(usual.Report(), fleetCaches)},
	} {
		scrape, err := size.timeOutputs(ctx, ws.runs*callsPerRun)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", size.name, err)
		}
		if size.report == filled {
			targets = append(targets, target{fmt.Sprintf("a scrape at full load takes %.1f ms (under %v)", scrape.Seconds()*1000, maxScrape), scrape < maxScrape})
		}
	}
	share, err := idleShare(ctx, ws.drover)
	text := fmt.Sprintf("an idle run takes %.2f%% of a core (under %.1f%%)", share*100, maxIdleShare*100)
	return append(targets, target{text, share < maxIdleShare}), err
}

// timeOutputs prints what each output takes, and returns the time of a scrape.
func (s reportSize) timeOutputs(ctx context.Context, calls int) (scrape time.Duration, _ error) {
	masker := mask.New(mask.Masked, nil, "")
	r := masker.Report(s.report)
	past := history.NewMemory()
	past.Report(r, time.Now())
	handler, err := exporter.NewHandler(exporter.Options{Report: func() *report.Report { return r }, History: past, Logger: slog.Default()})
	if err != nil {
		return 0, err
	}
	server := httptest.NewServer(handler)
	defer server.Close()

	type step struct {
		name string
		do   func() error
	}
	steps := []step{
		{"scrape", func() error { return fetch(ctx, server.URL+"/metrics") }},
		{"JSON", func() error { return fetch(ctx, server.URL+"/api/v1/report") }},
		{"page", func() error { return fetch(ctx, server.URL) }},
		{"text", func() error { return render.Text(io.Discard, r) }},
		{"Markdown", func() error { return render.Markdown(io.Discard, r) }},
		{"HTML", func() error { return render.HTML(io.Discard, r) }},
		{"masking", func() error { masker.Report(s.report); return nil }},
	}
	if s.detector != nil {
		steps = append(steps, step{"snapshot", func() error { s.detector.Report(); return nil }})
	}
	fmt.Printf("  %s: %d incidents, %d patterns, %d sources; median of %d calls\n", s.name, len(r.Incidents), len(r.Patterns), len(r.Sources), calls)
	for n, step := range steps {
		took := make([]time.Duration, calls)
		for call := range took {
			start := time.Now()
			if err := step.do(); err != nil {
				return 0, fmt.Errorf("%s: %w", step.name, err)
			}
			took[call] = time.Since(start)
		}
		fmt.Printf("    %-9s %7.2f ms (fastest %.2f)\n", step.name, median(took).Seconds()*1000, slices.Min(took).Seconds()*1000)
		if n == 0 {
			scrape = median(took)
		}
	}
	return scrape, nil
}

// fetch asks for gzip, as Prometheus and browsers do, and leaves the unpacking out of the time.
func fetch(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Accept-Encoding", "gzip")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if n, err := io.Copy(io.Discard, response.Body); err != nil {
		return err
	} else if response.StatusCode != http.StatusOK || n == 0 {
		return fmt.Errorf("got %s and %d bytes", response.Status, n)
	}
	return nil
}

// idleShare is the CPU of a run that watches an unused Redis, less that of one stopped at once.
func idleShare(ctx context.Context, binary string) (float64, error) {
	if err := strain.Build(ctx, binary); err != nil {
		return 0, err
	}
	server, err := redisserver.Start(ctx, redisserver.Options{})
	if err != nil {
		return 0, err
	}
	defer server.Stop()
	var cpu [2]time.Duration
	for n, span := range [...]time.Duration{0, idleSpan} {
		drover, err := strain.Watch(ctx, binary, server.Addr())
		if err != nil {
			return 0, err
		}
		select {
		case <-time.After(span):
		case <-ctx.Done():
		}
		drover.Stop()
		cpu[n] = drover.CPU()
	}
	return (cpu[1] - cpu[0]).Seconds() / idleSpan.Seconds(), ctx.Err()
}
