package exporter

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/drover/drover/report"
)

// ordinaryDay stages two minutes of a shop that has no incident, and much to save.
func (s *stage) ordinaryDay() {
	r := &s.next
	r.Start, r.WindowStart, r.Commands = time.Now().Add(-time.Hour), time.Now().Add(-2*time.Minute), 9_000_000
	r.Sources[0].Coverage, r.Log.Read = 1, true
	pattern := func(name string, reads uint64, seconds float64, c report.Causes) report.PatternStats {
		loads := c.Sum()
		t := report.Traffic{Reads: reads, Misses: loads, Writes: loads, OriginLoads: loads, LoadsByCause: c}
		return report.PatternStats{Pattern: name, Traffic: t, Total: t, OriginSeconds: seconds, DistinctKeys: reads / 9}
	}
	r.Patterns = []report.PatternStats{
		pattern("menu:*", 200000, 0, report.Causes{Unknown: 40}),
		pattern("product:*", 90000, 82, report.Causes{Expiry: 7200, Eviction: 900, Invalidation: 500, Duplicate: 600, FirstUse: 700, Unknown: 100}),
		pattern("user:*", 20000, 21, report.Causes{Absent: 5000, Expiry: 900}),
	}
	product := &r.Patterns[1]
	product.TTL, product.Stored = report.TTLRange{Min: 300, Mean: 300, Max: 300}, &report.Stored{Keys: 48000, Bytes: 210e6}
	product.TTLOptions = []report.TTLOption{
		{TTLSeconds: 75, OriginLoads: 21000, Bytes: 70e6, MoreBytes: -140e6}, {TTLSeconds: 150, OriginLoads: 14500, Bytes: 120e6, MoreBytes: -90e6},
		{TTLSeconds: 600, OriginLoads: 6900, Bytes: 390e6, MoreBytes: 180e6},
		{TTLSeconds: 1200, OriginLoads: 4800, Bytes: 640e6, MoreBytes: 430e6, Range: &report.Range{Min: 3000, Max: 6600}, WaitSeconds: 700},
	}
	for n, ratio := range []float64{0.41, 0.24, 0.12, 0.07, 0.06} {
		r.MemoryOptions = append(r.MemoryOptions, report.MemoryOption{Bytes: 125e6 << n, MissRatio: ratio, OriginLoads: uint64(ratio * 130000), Current: n == 2})
	}
	r.TopKeys = []report.TopKey{{Key: "menu:main", Pattern: "menu:*", Count: 150000, Rate: 1250}, {Key: "product:42", Pattern: "product:*", Count: 3300, Rate: 27}}
	r.BigKeys = []report.BigKey{{Key: "product:42", Pattern: "product:*", Bytes: 2e6, Rate: 55e6}}
	r.Queries = []report.Query{
		{Query: "SELECT * FROM products WHERE id = ?", Pattern: "product:*", Count: 300000, Seconds: 2400, SpanSeconds: 3600},
		{Query: "SELECT count(*) FROM reviews WHERE product_id = ?", Uncached: true, Count: 90000, Repeats: 70000, Seconds: 900, SpanSeconds: 3600},
	}
	r.Forecasts = []report.Forecast{{Kind: report.SynchronizedExpiry, Pattern: "product:*", DistinctKeys: 20000, ExpectedLoads: 9000, DueAt: time.Now().Add(9 * time.Hour)}}
}

func quietDay(v *visit) {
	v.ordinaryDay()
	v.add(report.Stampede, "product:7", 600, 50*time.Hour)
	v.phone()
	v.open("/prefix/")
	v.Want(`$(".finding").getBoundingClientRect().bottom < 700`, `$("#costs").offsetTop < $("article").offsetTop`, `document.documentElement.scrollWidth <= 375`,
		`$$("#costs td:first-child").map(td => td.innerText).join() === "product:*,user:*,menu:*"`, `$("#costs .causes").ariaLabel.startsWith("expiry 72%, eviction 9%")`,
		`text("#costs").includes("41 s") && text("#costs").includes("no load could be timed")`, `text("#uncached-queries").includes("FROM reviews") && !text("#uncached-queries").includes("FROM products")`,
		`text("#big-keys").includes("55 MB")`, `$("[id^=memory] .current title").textContent === "500 MB (now): 12%"`, `$$("a[href^='#']").every(a => $(a.hash))`)

	const places = `$$("main > *").map(e => e.getBoundingClientRect().top).filter(top => top < innerHeight).join()`
	v.Eval(`window.before = ` + places)
	v.add(report.Avalanche, "all:1", 9000, 0).End = time.Time{}
	v.update()
	v.Want(places+` === before`, `text("h1").includes("Avalanche")`)
	v.Do(chromedp.Click(chromedp.CSS("#news button")))
	v.Want(`$("article").offsetTop < $("#findings").offsetTop`)

	v.Follow(".finding a")
	v.Want(`text("h1") === "Pattern product:*"`, `text(".also").includes("Stampede, 2 days ago")`, `text(".facts").includes("41 s") && text(".facts").includes("48,000 keys")`,
		`text("#findings").includes("10 min in place of 5") && !text("main").includes("user:*") && !text("main").includes("menu:")`, `text("#why-it-loads").includes("7,200")`,
		`$$("#ttl .current title").map(t => t.textContent).join() === "5 min (now): 10,000,5 min (now): 210 MB"`, `$("#ttl .early line").getBBox().height > 10`,
		`text("#ttl table").includes("20 min (needs 12 more minutes) 3,000 to 6,600 −70% to −34%")`, `parseFloat($("#due circle").getAttribute("cx")) === 75`,
		`["#big-keys", "#top-keys", "#queries", "[id^=memory] figure"].every($)`, `document.documentElement.scrollWidth <= 375`)
	v.Eval(`$("#why-it-loads").scrollIntoView(), window.before = ` + places)
	v.next.BigKeys = nil
	v.update()
	v.Want(`$$(".finding").length === 1`, places+` === before`)
	v.Follow("#pattern footer a")
	v.Want(`text("#count").startsWith("1 incident ")`)

	v.open("/prefix/pattern?name=menu:*")
	v.Want(`text(".facts").includes("Not known no load could be timed")`, `text(".facts").includes("Not known no sample")`, `text("#ttl").includes("no write was seen to set a TTL")`)
	v.open("/file.html")
	v.Want(`$$(".profile").length === 3`, `$$("a[href^='#']").every(a => $(a.hash))`, `text($(".finding a").hash + " h2") === "Pattern product:*"`, `$$("#pattern-1 .curve").length === 2`,
		`new Set($$("[id]").map(e => e.id)).size === $$("[id]").length`, `document.documentElement.scrollWidth <= 375`)
}

func oddPatterns(v *visit) {
	names := []string{markupKey, "", "..", "a//b/%2F+ \xff\x00\\"}
	v.ordinaryDay()
	product := v.next.Patterns[1]
	v.next.Patterns, v.next.BigKeys[0].Key, v.next.BigKeys[0].Pattern = nil, markupKey, markupKey
	for _, name := range names {
		product.Pattern = name
		v.next.Patterns = append(v.next.Patterns, product)
		v.add(report.Stampede, "k", 600, time.Hour).Pattern = name
	}
	v.add(report.Avalanche, "", 600, time.Hour).Pattern = ""
	v.next.End = time.Now()
	v.next = *report.JoinCaches(map[string]*report.Report{markupKey: &v.next})
	const sound = `!$(".injected, img") && !window.injected`
	v.open("/file.html")
	v.Want(sound)
	for n, shown := range []string{"(empty)", "..", markupKey, `a//b/%2F+ \xff\x00\\`} {
		v.open("/prefix/")
		v.Want(sound)
		v.Follow(fmt.Sprintf("#costs tr:nth-child(%d) a", n+1))
		v.Want(sound, fmt.Sprintf(`$("h1 code").textContent === %q`, shown), `text(".facts").includes("41 s")`, `text("#pattern footer a") === "Its incidents (1)"`,
			`new URL($("[data-link]").dataset.link, location).href.endsWith(location.pathname + location.search)`)
	}
}

func TestWhichPatternALinkFinds(t *testing.T) {
	s := newStage(t, Options{TelemetryPath: patternPath})
	with := func(names ...string) *report.Report {
		r := &report.Report{}
		for _, name := range names {
			r.Patterns = append(r.Patterns, report.PatternStats{Pattern: name})
		}
		return r
	}
	s.next = *report.JoinCaches(map[string]*report.Report{"a": with("user:*", "cart:*:items", "\xff:*"), "b": with("user:*")})
	s.publish()
	for _, c := range []struct {
		query  string
		status int
		want   string
	}{
		{"cache=b&name=user:*", http.StatusOK, "in cache <code>b</code>"},
		{"name=cart:*:items", http.StatusOK, "in cache <code>a</code>"},
		{"name=%ff:*", http.StatusOK, `<code>\xff:*</code>`},
		{"name=user:*", http.StatusOK, `href="../pattern/?cache=b&amp;name=user%3A%2A"`},
		{"cache=a", http.StatusOK, "<code>cart:*:items</code> in cache"},
		{"name=cart:*", http.StatusNotFound, "<code>cart:*:items</code>"},
		{"cache=b&name=cart:*:items", http.StatusNotFound, "cache=a&amp;name=" + url.QueryEscape("cart:*:items")},
	} {
		if w := request(s, http.MethodGet, patternPath+"/?"+c.query); w.Code != c.status || !strings.Contains(w.Body.String(), c.want) {
			t.Errorf("%s gives %d, want %d with %s", c.query, w.Code, c.status, c.want)
		}
	}
}
