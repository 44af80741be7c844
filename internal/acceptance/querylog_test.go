package acceptance

import (
	"database/sql"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/live"
	"github.com/drover/drover/internal/app"
	"github.com/drover/drover/internal/render"
	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

// sqlSecret is in statements, and in no key.
const sqlSecret = "hunter2-4111"

// database is a server, and the one of its logs that drover follows.
type database struct {
	*testenv.Database
	pool *sql.DB
	log  string
	// timed is true if that log has durations.
	timed bool
}

func postgres(t *testing.T, setting string) database {
	server := testenv.Postgres(t, setting)
	return database{server, server.Open(t), server.Log, strings.Contains(setting, "duration")}
}

func mariaDBGeneral(t *testing.T) database {
	server := testenv.MariaDB(t, "general_log=1")
	return database{server, server.Open(t), server.Log, false}
}

func mariaDBSlow(t *testing.T, longQueryTime string) database {
	server := testenv.MariaDB(t, "slow_query_log=1", "long_query_time="+longQueryTime)
	return database{server, server.Open(t), server.SlowLog, true}
}

// origin stocks a table with the usual ids and the one that stampedes.
func (d database) origin(t *testing.T, table string, latency time.Duration) shop.SQL {
	t.Helper()
	origin := shop.SQL{DB: d.pool, Driver: d.Driver, Table: table, Latency: latency}
	if err := origin.Stock(t.Context(), stocked, "front"); err != nil {
		t.Fatal(err)
	}
	return origin
}

// watchWithLog is a rig that also follows a log.
func watchWithLog(t *testing.T, log string) *rig {
	t.Helper()
	r := &rig{t: t, server: startRedis(t, withNotifications), log: &transcript{}, hosts: 3}
	node, err := live.New(live.Options{Addr: "redis://:" + password + "@" + r.server.Addr(), Logger: r.logger()})
	if err != nil {
		t.Fatal(err)
	}
	r.follow(log, node)
	return r
}

func (r *rig) follow(log string, others ...collector.Source) {
	r.t.Helper()
	logs, err := app.LogOptions{Patterns: []string{log}}.Sources(r.logger())
	if err != nil {
		r.t.Fatal(err)
	}
	r.start(append(others, logs...)...)
	testenv.Eventually(r.t, patience, "drover to attach", r.Ready)
}

func TestAStampedeNamesItsQuery(t *testing.T) {
	together(t, map[string]func(*testing.T){
		"PostgreSQL": func(t *testing.T) { checkStampedeQuery(t, postgres(t, "log_min_duration_statement=0")) },
		"MariaDB":    func(t *testing.T) { checkStampedeQuery(t, mariaDBSlow(t, "0")) },
	})
}

func checkStampedeQuery(t *testing.T, db database) {
	const latency = 400 * time.Millisecond
	family := shop.Family{Pattern: "page:*", Origin: db.origin(t, "pages", latency), TTL: time.Minute}
	r := watchWithLog(t, db.log)
	db.mentionSecrets(t)
	ledger := r.play(shop.OneKey{Pace: shop.Pace{Rate: 100, For: 5 * time.Second}, Family: family, ID: "front", FirstTTL: 4 * time.Second})

	loads := ledger.Pattern(family.Pattern).Total()
	in := r.wantIncidents(report.Stampede)[report.Stampede]
	t.Logf("the shop counts %d: %s", loads, render.Story(&in))
	if in.Key != "page:front" || !strings.HasSuffix(in.Query, "FROM pages WHERE id = ?") {
		t.Errorf("the stampede is of %q, with the query %q", in.Key, in.Query)
	}
	wantNear(t, "origin loads", in.OriginLoads, loads, 0.02)
	wantNear(t, "database loads", in.DatabaseLoads, loads, 0.02)
	if least := 0.98 * float64(loads) * latency.Seconds(); db.timed && in.DatabaseSeconds < least {
		t.Errorf("the database spent %.1f s, want at least %.1f", in.DatabaseSeconds, least)
	}
	r.wantMetric("drover_query_log_partial 0")
	r.wantNoLiterals()
}

func (d database) mentionSecrets(t *testing.T) {
	t.Helper()
	if _, err := d.pool.ExecContext(t.Context(), "/* "+sqlSecret+" */ SELECT id AS told FROM pages WHERE body = '"+sqlSecret+"' -- "+sqlSecret); err != nil {
		t.Fatal(err)
	}
	d.origin(t, "drafts", 0) // whose values are parameters
}

func (r *rig) wantNoLiterals() {
	r.t.Helper()
	var text strings.Builder
	if err := render.Text(&text, r.Report()); err != nil {
		r.t.Fatal(err)
	}
	_, report := get(r.t, r.Addr(), "/api/v1/report")
	_, page := get(r.t, r.Addr(), "/")
	for name, output := range map[string]string{"text": text.String(), "JSON": report, "metrics": r.metrics()} {
		if !strings.Contains(output, "AS told") || !strings.Contains(output, "INTO drafts") {
			r.t.Errorf("the %s lacks the statements that held the secrets:\n%s", name, output)
		}
	}
	all := strings.Join([]string{text.String(), report, page, r.metrics(), r.log.String()}, "\n")
	for _, secret := range []string{sqlSecret, shop.ValueMark} {
		if strings.Contains(all, secret) {
			r.t.Errorf("%q shows in:\n%s", secret, all)
		}
	}
}
