package plan

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/drover/drover/collector"
)

var (
	saturated = means{all: 60 * time.Millisecond}
	atEase    = means{all: 3 * time.Second, spare: 1500 * time.Millisecond}
)

// missAt notes n misses of a key, every so many milliseconds, and counts the bursts that begin.
func (t *burstTable) missAt(hash uint64, from, every, n int) (begun int) {
	for i := range n {
		if t.note(&collector.Event{Hash: hash, Outcome: collector.Miss}, instant(from+i*every), saturated) {
			begun++
		}
	}
	return begun
}

// watch plays 200 ms with a miss in each, and then a fill in every so many of 200 more. It returns the
// fills that the windows stand for, and how long they were open.
func watch(means means, fillEvery int) (weighed uint32, open time.Duration) {
	var table burstTable
	opened := -1
	for at := range 5000 {
		now := instant(at)
		if at < 200 {
			table.missAt(7, at, 1, 1)
		}
		if opened < 0 || time.Duration(at-opened)*time.Millisecond%focusStep == 0 {
			if opened >= 0 {
				table.noteSeenTo(now)
			}
			if wanted, _ := table.want(now, means); !wanted {
				opened = -1
			} else if opened < 0 {
				opened = at
				table.of(7).open(now, focusStep)
			}
		}
		if opened < 0 {
			continue
		}
		if open += time.Millisecond; at >= 200 && at < 400 && at%fillEvery == 0 {
			weighed += table.of(7).see(&collector.Event{Op: collector.OpSet}, now.Sub(instant(opened)), now)
		}
	}
	return weighed, open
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
			table.note(&collector.Event{Hash: 7}, instant(0), saturated)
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

func TestFillsAreCountedAsFarAsTheBudgetGoes(t *testing.T) {
	for _, every := range []int{1, 3} {
		fills := uint32((400-1)/every - (200-1)/every)
		if weighed, _ := watch(atEase, every); weighed != fills {
			t.Errorf("with budget to spare, %d fills count as %d", fills, weighed)
		}
		if weighed, open := watch(saturated, every); weighed < fills*3/4 || weighed > fills*5/4 || open > saturated.all {
			t.Errorf("on a saturated node, %d fills count as %d, after windows of %v", fills, weighed, open)
		}
	}
}

// A saturated server serves its pipelines first, so other clients' fills come only while a window overruns.
func TestFillsThatComeLateInAWindowStandForThoseUnseen(t *testing.T) {
	const overrun, served = 8 * time.Millisecond, 6 * time.Millisecond
	p := New(DefaultBudget, instant(0), rand.New(rand.NewPCG(1, 0)))
	p.Attach(Load{Known: true, CommandRate: 500_000, InputRate: 500_000 * smallRequest, Clients: 50}, instant(0))
	p.windows.overrun = overrun
	p.windows.bursts.note(&collector.Event{Hash: 7}, instant(0), saturated)
	p.windows.bursts.missAt(7, 0, 10, 200)
	var weighed uint32
	for at := 2000; at < 4000; at++ {
		if span, _ := p.Open(instant(at)); span == 0 {
			continue
		}
		if b := p.windows.bursts.of(7); b != nil {
			weighed += b.see(&collector.Event{Op: collector.OpSet}, served, instant(at).Add(served))
		}
		at += int((focusStep + overrun).Milliseconds())
		p.Close(instant(at), 0)
	}
	if weighed < 140 || weighed > 200 {
		t.Errorf("200 fills count as %d", weighed)
	}
}

func TestABurstWithoutFillsEnds(t *testing.T) {
	if _, open := watch(saturated, 1000); open > saturated.all {
		t.Errorf("windows were open for %v", open)
	}
}

func TestAKeyThatIsLostAgainGetsANewBurst(t *testing.T) {
	var table burstTable
	table.missAt(7, 0, 1, 100)
	table.of(7).see(&collector.Event{Op: collector.OpSet}, 0, instant(100))
	if late, again := table.missAt(7, 101, 1, 20), table.missAt(7, 500, 1, burstMisses); late != 0 || again != 1 {
		t.Errorf("%d bursts of misses that the fill overtook, and %d of later ones", late, again)
	}
}
