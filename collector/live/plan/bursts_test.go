package plan

import (
	"testing"
	"time"

	"github.com/drover/drover/collector"
)

// missAt notes n misses of a key, every so many milliseconds, and counts the bursts that begin.
func (t *burstTable) missAt(hash uint64, from, every, n int) (begun int) {
	for i := range n {
		if t.note(&collector.Event{Hash: hash, Outcome: collector.Miss}, instant(from+i*every)) {
			begun++
		}
	}
	return begun
}

// windowsIn returns the times at which the table opens a window, if each is taken at once.
func (t *burstTable) windowsIn(from, to int) (opened []int) {
	for at := from; at < to; at += int(focusStep.Milliseconds()) {
		if open, _ := t.want(instant(at), focusStep); open {
			opened = append(opened, at)
		}
	}
	return opened
}

func TestWhatIsABurst(t *testing.T) {
	for name, c := range map[string]struct {
		removed             bool
		every, misses, want int
	}{
		"a few misses after expiry":  {true, 5, burstMisses - 1, 0},
		"many misses after expiry":   {true, 5, 200, 1},
		"slow misses after expiry":   {true, 200, burstMisses, 1},
		"a few misses of a cold key": {false, 5, unprovenBurstMisses - 1, 0},
		"many misses of a cold key":  {false, 5, 200, 1},
		"a key that misses all day":  {false, 100, 1000, 0},
		"misses far apart":           {true, 3000, 100, 0},
	} {
		var table burstTable
		if c.removed {
			table.note(&collector.Event{Hash: 7}, instant(0))
		}
		if got := table.missAt(7, 0, c.every, c.misses); got != c.want {
			t.Errorf("%s: %d bursts, want %d", name, got, c.want)
		}
	}
}

func TestABurstOutlastsStrayMissesInItsSlot(t *testing.T) {
	var table burstTable
	begun := 0
	for i := range 20 {
		begun += table.missAt(7, 10*i, 1, 5) + table.missAt(7+uint64(i+1)*burstSlots, 10*i+5, 1, 1)
	}
	if begun != 1 || table.bursts[0].hash != 7 {
		t.Errorf("%d bursts began: %+v", begun, table.bursts)
	}
}

func TestBurstsAreBounded(t *testing.T) {
	var table burstTable
	for hash := range uint64(100) {
		table.missAt(hash+1, 0, 1, 50)
	}
	if len(table.bursts) != maxBursts {
		t.Errorf("%d bursts are kept", len(table.bursts))
	}
}

func TestWindowsWaitForTheFills(t *testing.T) {
	var table burstTable
	table.missAt(7, 0, 2, 50)
	if opened := table.windowsIn(98, 106); len(opened) != 1 {
		t.Errorf("want one glance while the misses go on, got windows at %v", opened)
	}
	table.missAt(7, 100, 2, 51)
	if open, again := table.want(instant(201), focusStep); open || !again.After(instant(201)) || again.After(instant(220)) {
		t.Errorf("just after the last miss: open is %v, and the next try %v later", open, again.Sub(instant(201)))
	}
	if opened := table.windowsIn(216, 224); len(opened) != 2 {
		t.Errorf("once the misses have stopped, windows opened at %v", opened)
	}
	for range 10 {
		table.noteFill(7)
	}
	if opened := table.windowsIn(224, 2000); len(opened) > 0 || len(table.bursts) > 0 {
		t.Errorf("after ten fills, windows opened at %v", opened)
	}
}

func TestABurstWithoutFillsGetsASecondLookAndEnds(t *testing.T) {
	var table burstTable
	table.missAt(7, 0, 2, 101)
	opened := table.windowsIn(200, 5000)
	if total := time.Duration(len(opened)) * focusStep; total > 50*time.Millisecond || opened[len(opened)-1] < 300 || len(table.bursts) > 0 {
		t.Errorf("windows opened at %v, and %d bursts are left", opened, len(table.bursts))
	}
}
