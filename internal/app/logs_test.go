package app

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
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
	if owed := q.takeOwed(); len(owed) != 1 || owed[0].Dropped != 1 {
		t.Errorf("owed: %+v", owed)
	}
}

func TestALogCountsOnceAmongKeyspacesThatComeAndGo(t *testing.T) {
	p := newPipeline(detector.Config{}, "full")
	node := func(name string, gone bool) *collector.Batch {
		return &collector.Batch{Node: name, Keyspace: name, State: &collector.SourceState{Live: true, Up: !gone, Gone: gone}}
	}
	p.observe(node("seed", false), &collector.Batch{Node: "db.log", State: &collector.SourceState{Live: true, Log: true}})
	p.observe(node("seed", true), node("a", false), node("b", false), statementBatch())
	if r := p.publish(); r.Statements != 1 || len(r.Sources) != 3 || !p.attached.Load() {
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
	await := func(holds func(*detector.Report) bool) {
		t.Helper()
		for !holds(e.Report()) {
			if time.Sleep(readyPoll); ctx.Err() != nil {
				t.Fatalf("the report stays at %+v", e.Report())
			}
		}
	}
	await(func(r *detector.Report) bool { return e.Ready() && len(r.Sources) == 1 && !r.Sources[0].Up })

	var lines []byte
	for conn := range 40 {
		lines = fmt.Appendf(lines, "%s [%d] LOG:  duration: 200.0 ms  statement: SELECT * FROM t WHERE id = 7\n",
			time.Now().UTC().Format("2006-01-02 15:04:05.000 MST"), 100+conn)
	}
	if err := os.WriteFile(path, lines, 0o600); err != nil {
		t.Fatal(err)
	}
	await(func(r *detector.Report) bool { return r.Statements == 40 && r.Sources[0].Up && len(r.Incidents) == 1 })
	if cancel(); e.Wait() != nil {
		t.Error(e.Wait())
	}
}
