package app

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

func statementBatch() *collector.Batch {
	b := &collector.Batch{Node: "db.log"}
	s := b.AddStatement(nil)
	s.Time, s.Query = collector.TimeOf(time.Unix(1e9, 0)), &collector.Query{Text: "select * from t", Hash: 1, Kind: collector.QueryRead}
	return b
}

func TestAFullQueueCountsDroppedStatements(t *testing.T) {
	q := newQueue(1)
	q.put(statementBatch())
	q.put(statementBatch())
	<-q.filled
	if dropped := q.takeDropped(); len(dropped) != 1 || dropped[0].Dropped != 1 {
		t.Errorf("dropped: %+v", dropped)
	}
}

func TestALogCountsOnceAmongKeyspacesThatComeAndGo(t *testing.T) {
	p := newPipeline(detector.Config{}, "full", "")
	node := func(name string, gone bool) *collector.Batch {
		return &collector.Batch{Node: name, Keyspace: name, State: &collector.SourceState{Live: true, Up: !gone, Gone: gone}}
	}
	p.observe(node("seed", false), &collector.Batch{Node: "db.log", State: &collector.SourceState{Live: true, Log: true}})
	p.observe(node("seed", true), node("a", false), node("b", false), statementBatch())
	if r := p.publish(); r.Statements != 1 || len(r.Sources) != 3 || !p.out.attached.Load() {
		t.Errorf("%d statements from %+v", r.Statements, r.Sources)
	}
	for _, d := range p.caches[0].detectors.all {
		if r := d.Report(); !r.Log.Read || len(r.Sources) == 0 {
			t.Errorf("a keyspace has %+v from %+v", r.Log, r.Sources)
		}
	}
}

func TestALogAloneIsAwaitedAndShowsAStampede(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "db.log")
	sources, err := LogOptions{Patterns: []string{path}}.Sources(slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	e, err := Start(ctx, Options{Sources: sources, Keys: "full"})
	if err != nil {
		t.Fatal(err)
	}
	await := func(holds func(*report.Report) bool) {
		t.Helper()
		for !holds(e.Report()) {
			if time.Sleep(readyPoll); ctx.Err() != nil {
				t.Fatalf("the report stays at %+v", e.Report())
			}
		}
	}
	await(func(r *report.Report) bool { return e.Ready() && len(r.Sources) == 1 && !r.Sources[0].Up })

	var lines []byte
	for conn := range 40 {
		lines = fmt.Appendf(lines, "%s [%d] LOG:  duration: 200.0 ms  statement: SELECT * FROM t WHERE id = 7\n",
			time.Now().UTC().Format("2006-01-02 15:04:05.000 MST"), 100+conn)
	}
	if err := os.WriteFile(path, lines, 0o600); err != nil {
		t.Fatal(err)
	}
	await(func(r *report.Report) bool { return r.Statements == 40 && r.Sources[0].Up && len(r.Incidents) == 1 })
	if cancel(); e.Wait() != nil {
		t.Error(e.Wait())
	}
}

func TestAStampedeInAnotherKeyspaceHasNoTwinInTheLog(t *testing.T) {
	announced := 0
	p := newPipeline(detector.Config{Window: time.Minute}, "full", "", SinkFunc(func(report.Incident) { announced++ }))
	up, start := &collector.SourceState{Up: true, Commands: true, Misses: true}, collector.TimeOf(time.Unix(1e9, 0))
	query := &collector.Query{Text: "select * from t where id = ?", Hash: 2, Kind: collector.QueryLookup}
	p.observe(&collector.Batch{Node: "a", Keyspace: "a", State: up}, &collector.Batch{Node: "b", Keyspace: "b", State: up},
		&collector.Batch{Node: "db.log", State: &collector.SourceState{Up: true, Log: true}}, statementBatch())
	for i := range uint32(800) {
		at := start.Add(time.Duration(i) * 10 * time.Millisecond)
		cache, log := &collector.Batch{Node: "b", Keyspace: "b", Until: at}, &collector.Batch{Node: "db.log"}
		if i >= 100 && i < 160 {
			e := cache.Add([]byte("product:42"), nil)
			e.Time, e.Hash, e.Conn, e.Op, e.Size = at, 42, i%30<<27|1, collector.OpSet, 100
			if i < 130 {
				e.Op, e.Outcome = collector.OpRead, collector.Miss
				s := log.AddStatement([]uint64{collector.HashLiteral([]byte("42"))})
				s.Time, s.Query, s.Args, s.Conn, s.Duration = at, query, 42, i, 300*time.Millisecond
			}
		}
		p.observe(&collector.Batch{Node: "a", Keyspace: "a", Until: at}, cache, log)
	}
	r := p.finish()
	want := report.KindTotal{Kind: report.Stampede, Incidents: 1, OriginLoads: 30}
	if len(r.Incidents) != 1 || r.Incidents[0].Query != query.Text || !slices.Contains(r.Totals, want) || announced != 2 {
		t.Errorf("%d announcements of %+v, with the totals %+v", announced, r.Incidents, r.Totals)
	}
}
