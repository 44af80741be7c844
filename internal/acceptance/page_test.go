package acceptance

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/drover/drover/internal/app"
	"github.com/drover/drover/internal/history"
	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/internal/testenv/browser"
)

func TestThePageLeadsFromAStampedeToItsQueryAcrossARestart(t *testing.T) {
	t.Parallel()
	db, server, tab := postgres(t, "log_min_duration_statement=0"), startRedis(t, withNotifications), browser.Start(t)
	family := shop.Family{Pattern: "page:*", Origin: db.origin(t, "pages", 400*time.Millisecond), TTL: time.Minute}
	storage := app.StorageOptions{Enabled: true, Path: t.TempDir(), Retention: history.DefaultRetention, MaxBytes: history.DefaultMaxBytes}
	run := func(ctx context.Context, s app.Settings) error {
		s.Logs.Patterns = []string{db.log}
		return app.Run(ctx, app.RunOptions{Settings: s, Addrs: []string{"redis://:" + password + "@" + server.Addr()}, Storage: storage})
	}
	drover := launch(t, run).ready()
	tab.Do(chromedp.Navigate("http://" + drover.addr))
	tab.Want(`text("h1") === "No incidents seen"`)

	s, err := shop.Open(t.Context(), shop.Options{Addr: server.Addr(), Password: password, Hosts: 3, Seed: 7})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if err := s.Run(t.Context(), shop.OneKey{Pace: shop.Pace{Rate: 100, For: 5 * time.Second}, Family: family, ID: "front", FirstTTL: 4 * time.Second}); err != nil {
		t.Fatal(err)
	}
	tab.Await(`text("h1").endsWith("Stampede page:front") && text("#verdict").includes("Over after") && text(".story").includes("The database logged")`)
	tab.Want(`/\d s ago/.test(text("#verdict"))`, `$$("#timeline a[href]").length === 2`)
	tab.Follow("#totals a:nth-child(2)")
	tab.Do(chromedp.SendKeys(chromedp.CSS("[name=q]"), "from pages"))
	tab.Follow("#search button")
	tab.Want(`text("#count").startsWith("1 incident ")`)
	tab.Follow("article h3 a")
	path, in := tab.Eval(`location.pathname`), drover.report().Incidents[0]
	wantNear(t, "origin loads", in.OriginLoads, s.Ledger().Pattern(family.Pattern).Total(), 0.02)

	drover.stop()
	drover = launch(t, run).ready()
	tab.Do(chromedp.Navigate("http://" + drover.addr + path))
	tab.Want(fmt.Sprintf(`text(".story").includes("%d requests")`, in.OriginLoads), `text(".statement").endsWith("FROM pages WHERE id = ?")`, `$$("article .lane").length === 2`)

	server.Stop()
	tab.Await(fmt.Sprintf(`text("#news").includes(%q)`, server.Addr()))
	tab.Do(chromedp.Click(chromedp.CSS("#news button")))
	tab.Want(fmt.Sprintf(`text("header + .notice").includes("%s is down: ")`, server.Addr()))
}
