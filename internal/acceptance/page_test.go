package acceptance

import (
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/internal/testenv/browser"
	"github.com/drover/drover/report"
)

func TestThePageLeadsFromAStampedeToItsQuery(t *testing.T) {
	t.Parallel()
	db := postgres(t, "log_min_duration_statement=0")
	family := shop.Family{Pattern: "page:*", Origin: db.origin(t, "pages", 400*time.Millisecond), TTL: time.Minute}
	r, tab := watchWithLog(t, db.log), browser.Start(t)
	tab.Do(chromedp.Navigate("http://" + r.Addr()))
	tab.Want(`text("h1") === "No incidents seen"`)

	r.play(shop.OneKey{Pace: shop.Pace{Rate: 100, For: 5 * time.Second}, Family: family, ID: "front", FirstTTL: 4 * time.Second})
	in := r.wantIncidents(report.Stampede)[report.Stampede]
	tab.Await(`text("h1").endsWith("Stampede page:front") && text("#verdict").includes("Over after")`)
	tab.Want(`/\d s ago/.test(text("#verdict"))`, `text("article h3").includes("page:front")`, `$$("#timeline a[href]").length === 2`)

	tab.Follow("#totals a:nth-child(2)")
	tab.Do(chromedp.SendKeys(chromedp.CSS("[name=q]"), "from pages"))
	tab.Follow("#search button")
	tab.Want(`text("#count").startsWith("1 incident ")`)
	tab.Follow("article h3 a")
	tab.Want(fmt.Sprintf(`location.pathname === "/incidents/%s"`, in.ID), fmt.Sprintf(`text(".story").includes("%d requests")`, in.OriginLoads),
		`text(".statement").endsWith("FROM pages WHERE id = ?")`, `text(".story").includes("The database logged")`, `$$("article .lane").length === 2`)

	r.server.Stop()
	tab.Await(fmt.Sprintf(`text("#news").includes(%q)`, r.server.Addr()))
	tab.Do(chromedp.Click(chromedp.CSS("#news button")))
	tab.Want(fmt.Sprintf(`text("header + .notice").includes("%s is down: ")`, r.server.Addr()))
}
