package app

import (
	"bytes"
	"io"
	"log/slog"
	"strings"
	"testing"

	"github.com/drover/drover/collector"
)

func TestAFullQueueDropsEventsAndKeepsTheAccount(t *testing.T) {
	q, b := newQueue(1), collector.NewBatch()
	put := func(node string, state *collector.SourceState) {
		b.Add([]byte("k"), nil)
		b.Node, b.Commands, b.Unparsed, b.State = node, 2, 1, state
		if b = q.put(b); len(b.Events) != 0 || b.Commands != 0 {
			t.Fatalf("the sink returned a batch in use: %+v", b)
		}
	}
	down := &collector.SourceState{Problem: "lost"}
	put("a", nil)
	put("a", down)
	put("a", nil)
	put("b", down)
	if dropped := q.takeDropped(); len(dropped) != 0 {
		t.Error("an account overtook a queued batch")
	}
	q.recycle(<-q.filled)

	put("a", nil)
	if got := <-q.filled; len(got.Events) != 1 || got.Dropped != 2 || got.Commands != 6 || got.Unparsed != 3 || got.State != down {
		t.Errorf("the next batch is %+v", got)
	}
	if dropped := q.takeDropped(); len(dropped) != 1 || dropped[0].Node != "b" || dropped[0].Dropped != 1 || dropped[0].State != down {
		t.Errorf("a source that fell silent left %+v", dropped)
	}
}

func TestABlockedLogDropsLinesAndSaysSo(t *testing.T) {
	r, w := io.Pipe()
	logger, flush := NewLogger(w, slog.LevelInfo, "json")
	for range 3 * logBacklog {
		logger.Info("line")
	}
	go func() {
		flush()
		_ = w.Close()
	}()
	out, err := io.ReadAll(r)
	if err != nil || !bytes.Contains(out, []byte("lines were dropped")) || bytes.Count(out, []byte(`"line"`)) < logBacklog {
		t.Errorf("%v, %d lines", err, bytes.Count(out, []byte("\n")))
	}
}

func TestProgressIsShownAndWiped(t *testing.T) {
	var terminal strings.Builder
	asked := make(chan struct{}, 100)
	hide := showProgress(&terminal, func() string {
		asked <- struct{}{}
		return "42%"
	})
	<-asked
	hide()
	if got := terminal.String(); !strings.HasPrefix(got, "42%\r") || !strings.HasSuffix(got, "\r   \r") {
		t.Errorf("the terminal got %q", got)
	}
}
