package plan

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/drover/drover/collector"
)

func TestWindowsKeepToTheBudgetAndStandForAllCommands(t *testing.T) {
	const seconds = 120
	for _, perMilli := range []int{20, 200} {
		load := Load{Known: true, CommandRate: 1000 * float64(perMilli), InputRate: 1000 * float64(perMilli) * smallRequest, Clients: 8}
		p := New(DefaultBudget, instant(0), rand.New(rand.NewPCG(1, 2)))
		p.Attach(load, instant(0))
		var counted, askAt, closeAt int
		for at := range seconds * 1000 {
			now := instant(at)
			if at%1000 == 0 {
				p.SetLoad(load)
			}
			if at >= askAt && closeAt == 0 {
				span, wait := p.Open(now)
				if askAt = at + int(wait.Milliseconds()); wait == 0 {
					closeAt = at + int(span.Milliseconds()) + 2 // the word to end takes its time
				}
			}
			if closeAt == 0 {
				continue
			}
			b := &collector.Batch{Commands: uint64(perMilli)}
			for i := range perMilli {
				b.Add(nil, nil).Time = collector.TimeOf(now).Add(time.Duration(i) * time.Millisecond / time.Duration(perMilli))
			}
			p.Sample(b, perMilli*smallLine, now)
			if counted += int(b.Commands); at+1 == closeAt {
				p.Close(instant(closeAt), 0)
				closeAt = 0
			}
		}
		ratio, share := float64(counted)/load.CommandRate/seconds, p.TakeSpent().Seconds()/seconds
		if p.Continuous(instant(seconds*1000)) || math.Abs(ratio-1) > 0.05 || share > DefaultBudget*1.1 || share < DefaultBudget/2 {
			t.Errorf("at %.0f commands a second, windows stand for %.2f of them and cost %.3f of a core", load.CommandRate, ratio, share)
		}
	}
}
