package wire

import (
	"testing"
	"time"

	"github.com/drover/drover/collector"
)

func TestAbsurdFiguresOfAStateAreDropped(t *testing.T) {
	encoder := NewEncoder(Options{})
	encoder.Add(&collector.Batch{State: &collector.SourceState{Coverage: 0.25, MissCoverage: 1e-300, Cost: -1, CommandRate: 1e308}})
	data, _ := encoder.Close(time.Now(), true)
	m, err := NewDecoder().Open(data)
	if err != nil {
		t.Fatal(err)
	}
	b := collector.NewBatch()
	if err := m.Next(b); err != nil {
		t.Fatal(err)
	}
	if want := (collector.SourceState{Coverage: 0.25}); *b.State != want {
		t.Errorf("got %+v, want %+v", *b.State, want)
	}
}
