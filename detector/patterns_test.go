package detector_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/drover/drover/report"
)

func TestTenantsDoNotSwallowABusyKey(t *testing.T) {
	for name, tenantsFrom := range map[string]time.Duration{"before it": 0, "after it": second} {
		l := newTimeline()
		count := func(at time.Duration, i int) {
			key := fmt.Sprintf("tenant%c%c:7", 'g'+i%20, 'g'+i/20%10)
			l.send(at, i, "GET", key)
			l.send(at+milli/10, i, "SET", key, "12", "EX", "60")
		}
		every(tenantsFrom, tenantsFrom+5*milli, 40000, count) // all 200 come at once
		every(tenantsFrom+5*milli, 8*second, 1000, count)
		l.stampede("article:42")
		t.Run(name, func(t *testing.T) {
			if in := only(t, l.play(t, true), report.Stampede); in.Pattern != "article:*" || in.OriginLoads != 60 {
				t.Errorf("got %+v", in)
			}
		})
	}
}
