package timeslot

import (
	"fmt"
	"testing"
	"time"
)

func TestFind(t *testing.T) {
	now := time.Date(2026, 5, 7, 12, 33, 20, 0, time.UTC)
	unix := now.Unix()
	for key, want := range map[string]time.Duration{
		"price:42:202605071233":               time.Minute,
		"price:42:202605071230":               5 * time.Minute,
		"price:202605072133:42":               time.Minute, // Seoul
		"price:202605071803":                  time.Minute, // Delhi
		"rank:2026-05-07T12:33":               time.Minute,
		"rank:2026-05-07:12":                  time.Hour,
		"rank:2026050705":                     time.Hour,
		"daily:2026-05-07:77":                 24 * time.Hour,
		fmt.Sprint("rate:7:", unix/60):        time.Minute,
		fmt.Sprint("rate:", unix/7, ":x"):     7 * time.Second,
		fmt.Sprint("rate:", unix/3600):        time.Hour,
		fmt.Sprint("rate:", unix/86400):       24 * time.Hour,
		fmt.Sprint("rate:", unix/300*300):     5 * time.Minute,
		fmt.Sprint("rate:", unix/300*300_000): 5 * time.Minute,
		fmt.Sprint("q-0.48211900 ", unix):     0,
		fmt.Sprint("q-", unix, ".482119"):     0,
		"product:42":                          0,
		"product:900014":                      0,
		"order:202512241200":                  0,
		"order:20260507123320123456789012345": 0,
	} {
		slot, found := Find([]byte(key), now)
		period, _ := slot.Period(now)
		if found != (want > 0) || found && (period != want || slot.Start.Unix() != unix-unix%int64(want.Seconds())) {
			t.Errorf("%s: found %v, start %v, period %v; want period %v", key, found, slot.Start.UTC(), period, want)
		}
	}
}

func TestOrdinaryIDsRarelyPassForSlots(t *testing.T) {
	now, slots := time.Date(2026, 5, 7, 12, 33, 20, 0, time.UTC), 0
	for id := range 200_000 {
		if _, found := Find(fmt.Append(nil, "product:", 5*id), now); found {
			slots++
		}
	}
	if slots > 200 {
		t.Errorf("%d ids of 200,000 pass for slots", slots)
	}
}

func FuzzFind(f *testing.F) {
	f.Add([]byte("a:2026-05-07T12:33:20:9"))
	now := time.Date(2026, 5, 7, 12, 33, 20, 0, time.UTC)
	f.Fuzz(func(t *testing.T, key []byte) {
		if slot, found := Find(key, now); found && slot.Start.After(now.Add(Skew)) {
			t.Errorf("%q names a slot that has not begun: %v", key, slot.Start)
		}
	})
}
