package exporter

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/internal/render"
	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

const markupKey = "`\"></code><img class=injected src=/injected><script>window.injected=1</script>"

// stampedes has three stampedes on each of so many keys. Later keys are worse, and so come first.
func stampedes(keys int) *report.Report {
	start := time.Date(2026, 5, 7, 15, 0, 0, 0, time.UTC)
	long := markupKey + strings.Repeat("w", 200)
	r := &report.Report{
		Commands: uint64(keys), End: start, Sources: []report.Source{{Name: long, Up: true}},
		Totals:    []report.KindTotal{{Kind: report.Stampede, Incidents: uint64(3 * keys)}},
		TopKeys:   []report.TopKey{{Key: long, Count: uint64(keys)}},
		Patterns:  []report.PatternStats{{Pattern: long}},
		Queries:   []report.Query{{Query: long}},
		Forecasts: []report.Forecast{{Kind: report.Stampede, Key: long, Pattern: long, DueAt: start.Add(time.Hour)}},
	}
	counts := []uint32{1, 9, 1}
	for n := range 3 * keys {
		r.Incidents = append(r.Incidents, report.Incident{
			ID: fmt.Sprint(n), Kind: report.Stampede, Severity: report.Warning, Key: fmt.Sprint(long, n/3), Pattern: long, Query: long,
			Start: start, End: start.Add(time.Second), OriginLoads: uint64(n), Hosts: keys,
			Timeline: &report.Timeline{Start: start, StepSeconds: 1, Reads: counts, Misses: counts, Fills: counts},
		})
	}
	return mask.New(mask.Full, nil, "").Report(r)
}

func browser(t *testing.T) context.Context {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testenv.Tool(t, "chromium")), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	for _, flag := range []string{"disable-gpu", "disable-quic", "no-first-run", "disable-background-networking", "disable-component-update", "disable-sync"} {
		options = append(options, chromedp.Flag(flag, true))
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return ctx
}

func TestPageInChromium(t *testing.T) {
	t.Parallel()
	var got atomic.Pointer[report.Report]
	var down atomic.Bool
	got.Store(stampedes(3))
	h, err := NewHandler(Options{Report: got.Load, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/file.html":
			_ = render.HTML(w, got.Load())
		case r.URL.Path != "/prefix/":
			t.Errorf("the page asked for %s", r.URL)
		case down.Load():
			http.Error(w, "no upstream", http.StatusBadGateway)
		default:
			http.StripPrefix("/prefix", h).ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)

	ctx := browser(t)
	err = chromedp.Listen(ctx, func(event any) {
		if e, ok := event.(*network.EventRequestWillBeSent); ok && !strings.HasPrefix(e.Request.URL, server.URL+"/") && e.Request.URL != "data:," {
			t.Errorf("the page asked for %s", e.Request.URL)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	open := func(path string) {
		t.Helper()
		if err := chromedp.Do(ctx, chromedp.EmulateViewport(375, 700), chromedp.Navigate(server.URL+path)); err != nil {
			t.Fatal(err)
		}
	}
	holds := func(script string) bool {
		t.Helper()
		ok, err := chromedp.Run(ctx, chromedp.Evaluate[bool](script))
		if err != nil {
			t.Fatalf("%s: %v", script, err)
		}
		return ok
	}
	want := func(scripts ...string) {
		t.Helper()
		for _, script := range scripts {
			if !holds(script) {
				t.Errorf("not so: %s", script)
			}
		}
	}
	await := func(script string) {
		t.Helper()
		testenv.Eventually(t, 30*time.Second, script, func() bool { return holds(script) })
	}
	sound := []string{
		`!document.querySelector(".injected, img") && !window.injected`,
		fmt.Sprintf(`document.querySelector(".story code").textContent.startsWith(%q)`, markupKey),
		`document.documentElement.scrollWidth <= 375`,
		`getComputedStyle(document.querySelector("article")).display === "grid"`, // the policy lets the style in
	}

	open("/file.html#i-0")
	want(sound...)
	want(`document.scripts.length === 0`)
	await(`document.getElementById("i-0").closest("details").open`)

	open("/prefix/#i-5")
	down.Store(true)
	want(sound...)
	want(`[...document.links].every(a => a.pathname.startsWith("/prefix/"))`)
	want(`document.getElementById("r-3").open = true,
		getSelection().selectAllChildren(document.querySelector("#top-keys td")),
		window.picked = String(getSelection()),
		window.place = () => document.getElementById("g-3").getBoundingClientRect().top,
		scrollBy(0, 60), window.before = place(), scrollY > 0 && picked !== ""`)
	await(`document.getElementById("lost").checkVisibility()`)
	got.Store(stampedes(4))
	down.Store(false)
	await(`document.querySelectorAll("article").length === 4`)
	want(sound...)
	want(`document.getElementById("g-3").textContent.includes("4 hosts")`, `Math.abs(place() - before) < 2`, `location.hash === "#i-5"`,
		`document.getElementById("r-3").open && !document.getElementById("r-0").open`, `String(getSelection()) === picked`, `document.getElementById("lost").hidden`)
}
