package querylog

import (
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/collector"
)

func TestALiveLogGetsTimeForItsFirstStatement(t *testing.T) {
	for _, line := range []string{
		"2027-01-02 07:00:00.000 UTC [7] LOG:  checkpoint starting: time\n",
		"2027-01-02T07:00:00.000118Z\t   38 Quit\t\n",
	} {
		now, remedy := time.Unix(1e9, 0), ""
		r := NewReader(strings.NewReader(line), Options{Live: true})
		r.out.clock.now = func() time.Time { return now }
		err := r.Run(t.Context(), func(b *collector.Batch) *collector.Batch {
			if b.State != nil {
				remedy += b.State.Remedy
			}
			return b
		})
		if err != nil || remedy != "" {
			t.Errorf("%q at once: remedy %q, error %v", line, remedy, err)
		}
		now = now.Add(statementPatience)
		if r.out.handOver(); !strings.Contains(remedy, "no statements") {
			t.Errorf("%q later: remedy %q", line, remedy)
		}
	}
}
