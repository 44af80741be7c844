// Package browser drives a real Chromium for tests. It stands apart from testenv, as chromedp is slow to link.
package browser

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/drover/drover/internal/testenv"
)

// Tab belongs to a headless Chromium. A step that cannot be taken fails the test.
type Tab struct {
	t testing.TB
	// Context is for chromedp's own functions.
	Context context.Context //nolint:containedctx // chromedp keeps the tab in it
}

// Start starts a browser with the given extra options, and stops it when the test ends.
func Start(t testing.TB, options ...chromedp.ExecAllocatorOption) *Tab {
	t.Helper()
	options = append(append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testenv.Tool(t, "chromium")), chromedp.Flag("no-sandbox", os.Geteuid() == 0)), options...)
	for _, flag := range []string{"disable-gpu", "disable-quic", "no-first-run", "disable-background-networking", "disable-component-update", "disable-sync"} {
		options = append(options, chromedp.Flag(flag, true))
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	b := &Tab{t, ctx}
	b.Do()
	return b
}

// NewTab opens another tab for a subtest, and closes it when that ends.
func (b *Tab) NewTab(t testing.TB) *Tab {
	ctx, cancel := chromedp.NewContext(b.Context)
	t.Cleanup(cancel)
	return &Tab{t, ctx}
}

// Do takes some steps.
func (b *Tab) Do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.Context, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// Follow clicks the first element that a CSS selector finds, and waits for the page that this leads to.
func (b *Tab) Follow(selector string) {
	b.t.Helper()
	if _, err := chromedp.RunResponse(b.Context, chromedp.Click(chromedp.CSS(selector))); err != nil {
		b.t.Fatalf("following %s: %v", selector, err)
	}
	b.Await(`document.readyState === "complete"`)
}

// Eval returns a script's result as a string. In it, $ finds an element, $$ a list of them, and text the words that one shows.
func (b *Tab) Eval(script string) string {
	b.t.Helper()
	const helpers = `const $ = s => document.querySelector(s), $$ = s => [...document.querySelectorAll(s)], text = s => $(s)?.innerText.replace(/\s+/g, " ") ?? "";`
	result, err := chromedp.Run(b.Context, chromedp.Evaluate[string]("{"+helpers+"Promise.resolve(("+script+")).then(String)}", chromedp.EvalAwaitPromise))
	if err != nil {
		b.t.Fatalf("%s: %v", script, err)
	}
	return result
}

// Want checks that each script is true.
func (b *Tab) Want(scripts ...string) {
	b.t.Helper()
	for _, script := range scripts {
		if b.Eval(script) != "true" {
			b.t.Errorf("not so: %s\non %.700s", script, b.Eval(`location + " " + text("body")`))
		}
	}
}

// Await waits until a script is true.
func (b *Tab) Await(script string) {
	b.t.Helper()
	testenv.Eventually(b.t, 30*time.Second, script, func() bool { return b.Eval(script) == "true" })
}
