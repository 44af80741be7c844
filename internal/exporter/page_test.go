package exporter

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/drover/drover/internal/render"
	"github.com/drover/drover/internal/testenv/browser"
	"github.com/drover/drover/report"
)

const (
	markupKey = "`\"></code><img class=injected src=/injected><script>window.injected=1</script>&a=#?%"
	// remoteHost is loopback to the browser, under a name that makes no secure context.
	remoteHost = "drover.test"
)

// visit is a tab, and a stage behind a proxy that serves it at /prefix/ and its HTML report at /file.html.
type visit struct {
	*browser.Tab
	*stage
	t      *testing.T
	origin string
	down   atomic.Bool
	// external makes the proxy pass the prefix on, and drover know of it.
	external bool
}

func newVisit(t *testing.T, chromium *browser.Tab, external bool) *visit {
	v := &visit{Tab: chromium.NewTab(t), t: t, external: external}
	server := httptest.NewUnstartedServer(v)
	v.origin = "http://" + strings.Replace(server.Listener.Addr().String(), "127.0.0.1", remoteHost, 1)
	var o Options
	if external {
		o.ExternalURL = "https://example.com/prefix"
	}
	v.stage = newStage(t, o)
	server.Start()
	t.Cleanup(server.Close)
	v.Do(chromedp.EmulateViewport(1240, 900))
	err := chromedp.Listen(v.Context, func(event any) {
		if e, ok := event.(*network.EventRequestWillBeSent); ok && !strings.HasPrefix(e.Request.URL, v.origin+"/") && e.Request.URL != "data:," {
			t.Errorf("the page asked for %s", e.Request.URL)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func (v *visit) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.URL.Path == "/file.html":
		_ = render.HTML(w, v.latest.Load())
	case !strings.HasPrefix(r.URL.Path, "/prefix/"):
		v.t.Errorf("the page asked for %s", r.URL)
	case v.down.Load():
		http.Error(w, "no upstream", http.StatusBadGateway)
	case v.external:
		v.stage.ServeHTTP(w, r)
	default:
		http.StripPrefix("/prefix", v.stage).ServeHTTP(w, r)
	}
}

func (v *visit) open(path string) {
	v.publish()
	v.Do(chromedp.Navigate(v.origin + path))
}

// update publishes, and has the page fetch that at once.
func (v *visit) update() {
	v.publish()
	v.Eval(`update()`)
}

func (v *visit) phone() { v.Do(chromedp.EmulateViewport(375, 700)) }

func TestPageInChromium(t *testing.T) {
	t.Parallel()
	chromium := browser.Start(t, chromedp.Flag("host-resolver-rules", "MAP "+remoteHost+" 127.0.0.1"), chromedp.Flag("no-proxy-server", true))
	for name, test := range map[string]func(*visit){
		"the latest serious one is on top": latestOnTop, "filters and paging": filtersAndPaging, "nothing moves": nothingMoves, "a wall": aWall,
		"a selected card stays fresh": selectedCard,
		"the chart follows":           chartFollows, "days": severalDays, "the file": theFile, "keys stay text": keysStayText, "trouble": troubleOnTop, "a shared link": sharedLink,
		"a quiet day": quietDay,
	} {
		t.Run(name, func(t *testing.T) { test(newVisit(t, chromium, false)) })
	}
	t.Run("a proxy that keeps the prefix", func(t *testing.T) { sharedLink(newVisit(t, chromium, true)) })
	t.Run("odd patterns", func(t *testing.T) { oddPatterns(newVisit(t, chromium, true)) })
}

func latestOnTop(v *visit) {
	for n := range 4 {
		v.add(report.Stampede, "old:1", 5000, time.Duration(30-n)*time.Minute)
	}
	v.add(report.Stampede, "new:7", 600, 4*time.Minute)
	for range 100 {
		v.add(report.Stampede, "old:1", 600, time.Hour)
	}
	v.add(report.Stampede, "old:1", 20, time.Hour)
	v.add(report.HotKey, "hot:1", 0, time.Hour).End = time.Time{}
	v.phone()
	v.open("/prefix/")
	v.Want(`text("h1") === "CRITICAL Stampede new:7"`, `text("#verdict").includes("4 min ago")`, `$("#verdict").getBoundingClientRect().bottom < 300`,
		`text("article h3").includes("new:7")`, `$$("article").length === 3`, `text(".also").endsWith("Warning hot key: hot:1")`,
		`$$("#totals a").every(tile => tile.scrollWidth <= tile.clientWidth)`)
}

func filtersAndPaging(v *visit) {
	v.add(report.HotKey, "hot:1", 0, 5*time.Hour)
	v.add(report.Penetration, "user:1", 300, 4*time.Hour)
	for n := range 120 {
		v.add(report.Stampede, fmt.Sprintf("p%d:%d", n%3, n), 600, time.Duration(200-n)*time.Minute)
	}
	v.next.Patterns = []report.PatternStats{{Pattern: "p1:*"}}
	v.restart()
	v.open("/prefix/")
	v.Want(`["hot:1", "user:*", "p2:119"].every(key => $$("article h3").some(h => h.innerText.includes(key)))`,
		`text("#totals a:nth-child(2) b") === "120"`, `text("#patterns td:last-child") === "40"`)
	v.Follow("#patterns td:last-child a")
	v.Want(`text("#count").startsWith("40 incidents")`, `$("[name=pattern]").value === "p1:*"`, `$$("article").length === 20`)
	v.Follow("[rel=next]")
	v.Want(`text("article h3").includes("p1:58")`, `$$("article").length === 20`, `!$("[rel=next]")`, `new URL(location).searchParams.get("pattern") === "p1:*"`)
	v.Follow(".brand")
	v.Follow("#totals a:nth-child(2)")
	v.Want(`text("#count").startsWith("120 incidents")`, `$("[name=kind]").value === "stampede"`)

	v.Do(chromedp.SendKeys(chromedp.CSS("[name=q]"), "P2:1"))
	v.add(report.Stampede, "p2:1000", 600, 0)
	v.update()
	v.Want(`document.activeElement.value === "P2:1"`, `text("#count").startsWith("121 incidents")`)
	v.Do(chromedp.KeyEvent("1"))
	v.Follow("#search button")
	v.Want(`text("#count").startsWith("5 incidents")`, `location.search.includes("q=P2%3A11&kind=stampede")`)
}

func nothingMoves(v *visit) {
	const places = `$$("article, article > *").map(part => JSON.stringify([part.getBoundingClientRect().top, part.getBoundingClientRect().left])).join()`
	for n := range 4 {
		v.add(report.Stampede, fmt.Sprint("old:", n), 600, time.Hour)
	}
	for n, scroll := range []int{0, 900, 0, 900} {
		if n == 2 {
			v.phone()
		}
		v.add(report.Penetration, fmt.Sprint("scan", n), 700, time.Minute).End = time.Time{}
		scan := len(v.next.Incidents) - 1
		v.open("/prefix/")
		v.Eval(fmt.Sprintf(`scrollTo(0, %d), $("#i-id3 details").open = true, window.before = %s`, scroll, places))
		if scroll > 0 {
			v.Eval(`getSelection().selectAllChildren($("article .story")), window.picked = String(getSelection())`)
		}
		v.add(report.Avalanche, "all:1", 9000, 0).End = time.Time{}
		v.add(report.Stampede, "old:3", 9000, 0)
		v.next.Incidents[scan].Query = strings.Repeat("SELECT a FROM b ", 15)
		v.next.TopKeys = append(v.next.TopKeys, report.TopKey{Key: fmt.Sprint("top", n)})
		v.update()
		v.Want(places+` === before`, `text("h1").includes("Avalanche")`, `text("#news").includes("New: Critical avalanche")`)
		v.next.Incidents[scan].End, v.next.Incidents[scan+1].End = time.Now(), time.Now()
		v.update()
		v.Want(places+` === before`, `$("#i-id3 details").open`, `text("article .when").includes("Over after")`, `$("#i-id3").dataset.behind !== "Out of date"`)
		if scroll > 0 {
			v.Want(`String(getSelection()) === picked`, `$("article").dataset.behind === "Changed since you selected it"`)
		}
		v.Do(chromedp.Click(chromedp.CSS("#news button")))
		v.Want(`text("article h3").includes("Avalanche") || text("article h3").includes("old:3")`, `!$("[data-behind]") && $("#news").hidden`, `text("main").includes("SELECT a")`)
		v.next.Incidents[scan+2].Key = "other:3" // so that id3 has a card again
		v.next.Incidents[scan+2].OriginLoads++   // so that the history takes note
	}
}

func selectedCard(v *visit) {
	scan := v.add(report.Penetration, "user:1", 300, time.Minute)
	scan.End, scan.CurrentRate = time.Time{}, 40
	v.open("/prefix/")
	v.Eval(`getSelection().selectAllChildren($(".story code"))`)
	scan.OriginLoads = 450
	v.update()
	v.Want(`String(getSelection()) === "user:*"`, `text(".story").includes("450 origin loads")`, `!$("[data-behind]")`)

	v.Eval(`getSelection().selectAllChildren($("article")), window.picked = String(getSelection())`)
	counts := []uint32{40, 40, 4000}
	scan.OriginLoads, scan.End, scan.Timeline = 4500, time.Now(), &report.Timeline{Start: scan.Start, StepSeconds: 20, Reads: counts, Misses: counts, Fills: counts}
	v.update()
	v.Want(`String(getSelection()) === picked`, `text("article .when").includes("Over after")`, `text("article .peak") === "peak 4,000 in 20 s"`, `!!$("article").dataset.behind`)
	v.Eval(`getSelection().removeAllRanges()`)
	v.update()
	v.Want(`text(".story").includes("4,500 origin loads")`)
}

func aWall(v *visit) {
	v.open("/prefix/")
	v.add(report.Stampede, "first:1", 600, time.Second)
	v.publish()
	v.Await(`text("article h3").includes("first:1")`)
	v.add(report.Stampede, "second:1", 600, 0)
	v.update()
	v.Want(`text("h1").includes("second:1")`, `document.title.includes("second:1")`, `$$("article").length === 1`)
	v.Eval(`touchedAt -= unreadAfter`)
	v.update()
	v.Want(`text("article h3").includes("second:1")`, `$("#news").hidden`)
}

func chartFollows(v *visit) {
	scan := v.add(report.Penetration, "user:1", 700, time.Minute)
	scan.End, scan.CurrentRate = time.Time{}, 40
	v.open("/prefix/incidents/id0")
	v.Want(`text(".when").includes("40 loads a second now")`)
	counts := []uint32{40, 40, 40, 40, 40, 40, 4000}
	scan.CurrentRate, scan.Timeline = 400, &report.Timeline{Start: scan.Start, StepSeconds: 10, Reads: counts, Misses: counts, Fills: counts}
	v.update()
	v.Want(`text(".when").includes("400 loads a second now")`, `text(".peak") === "peak 4,000 in 10 s"`, `$("#news").hidden`)
	scan.CurrentRate = 0
	v.update()
	v.Want(`text(".when").includes("Stopped")`)
}

func severalDays(v *visit) {
	var dates []string
	for _, ago := range []time.Duration{51 * time.Hour, 26 * time.Hour, 4 * time.Minute} {
		dates = append(dates, v.add(report.Stampede, "menu:1", 600, ago).Start.UTC().Format(time.DateTime)+" UTC")
	}
	v.next.OriginLoads = 1800
	v.open("/prefix/")
	v.Want(fmt.Sprintf(`text(".story").includes("3 times between %s and %s")`, dates[0], dates[2]), fmt.Sprintf(`text("article time") === "%s · 4 min ago"`, dates[2]),
		`$$("#timeline figure").map(f => f.querySelectorAll("a[href]").length).join() === "1,3"`, `text("#timeline").includes("peak 1,800")`,
		`parseFloat($("#timeline .unwatched").getAttribute("width")) > 95`)
	v.Follow("#timeline figure + figure a[href]")
	v.Want(`text("#count").startsWith("1 incident ")`, `text("article time").endsWith("2 days ago")`)
}

func theFile(v *visit) {
	v.add(report.Stampede, "worst:1", 5000, 3*time.Hour)
	for n := range 109 {
		v.add(report.Stampede, fmt.Sprint("often:", n%2), 600, time.Duration(120-n)*time.Minute)
	}
	v.open("/file.html#i-id7")
	v.Want(`text("h1").includes("worst:1")`, `text("article").includes("5,000 requests")`, `text("article .peak") === "peak 5,000 in 1 s"`, `$$("[id^=i-]").length === 110`,
		`document.scripts.length === 0`, `!/ ago\b/.test($("main").textContent)`, `getComputedStyle($("article")).display === "grid"`)
	v.Await(`$("#i-id7").checkVisibility()`)
	v.Want(`!$("#i-id8").checkVisibility()`)

	media := emulation.SetEmulatedMediaParams{Media: "print", Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: "dark"}}}
	if _, err := chromedp.Call(v.Context, emulation.SetEmulatedMedia, media); err != nil {
		v.t.Fatal(err)
	}
	// Paper is white, and backgrounds are not printed.
	v.Want(`$$("details p").every(p => p.checkVisibility())`, `$$("main *").every(e => getComputedStyle(e).color.match(/\d+/g).reduce((sum, c) => sum + +c, 0) < 3 * 128)`)
}

func keysStayText(v *visit) {
	long := func(middle string) string {
		return markupKey + strings.Repeat("w", 100) + middle + strings.Repeat("w", 100)
	}
	v.add(report.Stampede, "", 40, time.Hour).Pattern = ""
	v.add(report.Stampede, long("A"), 600, time.Hour)
	v.add(report.Stampede, long("B"), 600, time.Minute).Query = long("")
	v.next.Sources[0].Name, v.next.Patterns = long(""), []report.PatternStats{{Pattern: long("A") + ":*"}}
	v.next.Forecasts = []report.Forecast{{Kind: report.Stampede, Key: long(""), Pattern: long(""), DueAt: time.Now().Add(time.Hour)}}
	sound := []string{`!$(".injected, img") && !window.injected`, fmt.Sprintf(`$(".story code").textContent.startsWith(%q)`, markupKey), `document.documentElement.scrollWidth <= 375`}
	v.phone()
	v.open("/file.html")
	v.Want(sound...)
	v.open("/prefix/")
	v.Want(append(sound, `new Set($$("h3").map(h => h.textContent)).size === 3`, `text("#i-id0 h3").includes("(empty)")`)...)
	v.Follow("#patterns td:last-child a")
	v.Want(append(sound, `text("#count").startsWith("1 incident ")`)...)
	v.Follow("h3 a")
	v.Want(sound...)
	v.Follow("footer a:nth-child(2)")
	v.Want(append(sound, fmt.Sprintf(`$("[name=q]").value === %q`, long("A")), `$$("article").length === 1`)...)
}

func troubleOnTop(v *visit) {
	v.add(report.Stampede, "menu:1", 600, time.Hour)
	v.phone()
	v.open("/prefix/")
	v.next.Sources[0].Up, v.next.Sources[0].Problem, v.next.Storage.Problem = false, "connection refused", "the disk is full"
	v.update()
	v.Want(`text("#news").includes(" redis:6379 is down") && text("#news").includes("connection refused")`,
		`$("#news").getBoundingClientRect().top === 0`, `$("#news span").scrollHeight === $("#news span").clientHeight`)
	v.open("/prefix/")
	v.Want(`text("header + *").includes("redis:6379 is down: connection refused")`, `text("header + * + *") === "The history is only in memory the disk is full."`)
	v.down.Store(true)
	v.update()
	v.Want(`$("#lost").checkVisibility()`)
	v.down.Store(false)
	v.update()
	v.Want(`!$("#lost").checkVisibility()`)
}

func sharedLink(v *visit) {
	v.add(report.Stampede, "menu:1", 600, 2*time.Hour)
	v.add(report.Stampede, "menu:10", 600, 2*time.Hour)
	at := v.add(report.Stampede, "menu:1", 900, time.Hour).Start
	v.past.Mitigation(report.Mitigation{At: at, Action: report.Refresh, Key: "menu:1", Result: report.Done, Reason: "in time"})
	v.past.Mitigation(report.Mitigation{At: time.Now(), Action: report.Refresh, Key: "menu:1", Result: report.Done, Reason: "much later"})
	v.restart()
	want := v.origin + "/prefix/incidents/id2"
	if v.external {
		want = "https://example.com/prefix/incidents/id2"
	}
	for _, path := range []string{"/prefix/incidents/id2", "/prefix/?incident=id2#i-id2"} {
		v.open(path)
		v.Want(`text("article").includes("900 requests")`, `text(".peak") === "peak 900 in 1 s"`, `text(".fixes").includes("Single flight")`, `$$("#repeats .entry").length === 1`,
			`text("#mitigations").includes("in time") && !text("#mitigations").includes("much later")`, `$("footer a").hash === "#droverstampede"`,
			`[...document.links].every(a => a.host === "github.com" || /^\/prefix\/(incidents(\/id\d)?|pattern|metrics|api\/v1\/report)?$/.test(a.pathname))`)
	}
	v.Eval(`addEventListener("copy", ({target}) => window.copied = target.value.slice(target.selectionStart, target.selectionEnd))`)
	v.Do(chromedp.Click(chromedp.CSS("footer button")))
	v.Want(`!isSecureContext`, fmt.Sprintf(`copied === %q`, want), `text("footer button") === "Copied"`)
	v.open("/prefix/incidents/gone")
	v.Follow("#missing a")
	v.Want(`text("#count").startsWith("3 incidents")`)
}
