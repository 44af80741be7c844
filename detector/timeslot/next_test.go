package timeslot

import (
	"fmt"
	"testing"
	"time"
)

func TestNext(t *testing.T) {
	now := time.Date(2026, 12, 31, 23, 59, 20, 0, time.UTC)
	unix := now.Unix()
	for _, c := range []struct {
		key    string
		period time.Duration
		want   string
	}{
		{"price:42:202612312359", time.Minute, "price:42:202701010000"},
		{"price:42:202612312355", 5 * time.Minute, "price:42:202701010000"},
		{"price:202701010859:42", time.Minute, "price:202701010900:42"}, // Seoul
		{"rank:2026-12-31T23:59", time.Minute, "rank:2027-01-01T00:00"},
		{"daily:2026-12-31:77", day, "daily:2027-01-01:77"},
		{fmt.Sprint("rate:7:", unix/60, ":x"), time.Minute, fmt.Sprint("rate:7:", unix/60+1, ":x")},
		{fmt.Sprint("rate:", unix/300*300), 5 * time.Minute, fmt.Sprint("rate:", unix/300*300+300)},
		{fmt.Sprint("rate:", unix/300*300_000), 5 * time.Minute, fmt.Sprint("rate:", unix/300*300_000+300_000)},
		{"price:42:202612312358", time.Minute, ""},
		{"price:42:202701010000", time.Minute, ""},
		{"product:42", time.Minute, ""},
	} {
		if got, ok := Next([]byte(c.key), now, c.period); string(got) != c.want || ok != (c.want != "") {
			t.Errorf("%s: got %q, want %q", c.key, got, c.want)
		}
	}
}
