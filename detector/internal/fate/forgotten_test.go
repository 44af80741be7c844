package fate_test

import (
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/internal/fate"
)

func TestAForgottenKeyExpiresOnlyOnceItsTTLHasRunOut(t *testing.T) {
	const day, hash = 24 * time.Hour, 7
	now := collector.TimeOf(time.Date(2026, 5, 7, 12, 0, 0, 0, time.UTC))
	for _, c := range []struct {
		ttl, deleted time.Duration
		want         fate.Fate
	}{
		{time.Minute, time.Second, fate.Invalidated},
		{time.Minute, time.Minute, fate.Expired},
		{30 * day, 29 * day, fate.Invalidated},
		{30 * day, 31 * day, fate.Expired},
		{365 * day, time.Hour, fate.Invalidated},
		{3650 * day, time.Hour, fate.Invalidated},
	} {
		var f fate.Forgotten
		f.Add(hash, fate.Value{Fate: fate.Held, Deadline: now.Add(c.ttl)}, now)
		if got := f.Settle(hash, fate.Value{}, fate.Absence{At: now.Add(c.deleted), Early: fate.Invalidated}); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
