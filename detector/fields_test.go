package detector_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/report"
)

func TestAStampedeOnAHashThatIsOneObject(t *testing.T) {
	for name, c := range map[string]struct{ fields, stored int }{
		"read as it is stored": {1, 1}, "one field read, all stored": {1, 9}, "three fields read, all stored": {3, 9},
	} {
		t.Run(name, func(t *testing.T) {
			var p packets
			every(0, 5*second, 300, func(at time.Duration, i int) { p.add(at, i, "page:home", fieldHit(1+i%c.fields)) })
			every(5*second, 5200*milli, 300, func(at time.Duration, i int) {
				p.add(at, i, "page:home", fieldMiss(1+i%c.fields))
				p.add(at+200*milli, i, "page:home", setField(c.stored))
			})
			every(5201*milli, 8*second, 300, func(at time.Duration, i int) { p.add(at, i, "page:home", fieldHit(1+i%c.fields)) })
			r := p.play()
			if in := only(t, r, report.Stampede); in.OriginLoads != 60 || in.Cause != report.CauseUnknown || in.OneField {
				t.Errorf("got %+v", in)
			}
			if got := r.Patterns[0]; got.Misses != 60 || got.FieldMisses != 60 || got.Fills != 60 {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestAbsentObjectsAreAScanAndAbsentOptionalFieldsAreNot(t *testing.T) {
	var p packets
	p.catalogue(12*second, fieldMiss(1), setField(9), fieldHit(1))
	every(second, 12*second, 100, func(at time.Duration, i int) { p.add(at, i, fmt.Sprint("product:", i%100), fieldMiss(2)) })
	every(4*second, 12*second, 100, func(at time.Duration, i int) { p.add(at, i, fmt.Sprint("product:", 1000+i), fieldMiss(2)) })
	quiet(t, p.play())

	every(3*second, 9*second, 50, func(at time.Duration, i int) { p.add(at, i, fmt.Sprint("product:", 900000+i), fieldMiss(1)) })
	if in := only(t, p.play(), report.Penetration); in.OriginLoads != 300 {
		t.Errorf("got %+v", in)
	}
}

// hashOfUsers is a whole cache in one hash: 100 new ids a second are loaded, among hits.
func hashOfUsers() *packets {
	var p packets
	every(0, 12*second, 100, func(at time.Duration, i int) {
		p.add(at, i, "users", fieldMiss(1+i))
		p.add(at+200*milli, i, "users", setField(1+i))
	})
	every(second, 12*second, 400, func(at time.Duration, i int) { p.add(at, i, "users", fieldHit(1+i%50)) })
	return &p
}

func TestAHashWithAFieldForEachID(t *testing.T) {
	t.Run("healthy", func(t *testing.T) {
		p := hashOfUsers()
		p.add(2*second, 0, "users", event{Op: collector.OpExpire, TTL: time.Minute})
		r := p.play()
		if quiet(t, r); len(r.Forecasts) > 0 {
			t.Errorf("forecasts = %+v", r.Forecasts)
		}
		if got := r.Patterns[0]; got.Misses != 1200 || got.FieldMisses != 1200 || got.Fills != 1200 || got.DistinctKeys != 1 {
			t.Errorf("got %+v", got)
		}
		if len(r.TopKeys) != 1 || r.TopKeys[0].Count != 6801 {
			t.Errorf("top keys = %+v", r.TopKeys)
		}
	})
	t.Run("more fields than Parts", func(t *testing.T) {
		var p packets
		random := rand.New(rand.NewPCG(4, 4))
		ids, cachedAt := rand.NewZipf(random, 1.01, 50, 1e6), map[uint64]time.Duration{}
		every(0, 20*second, 10000, func(at time.Duration, i int) {
			id := ids.Uint64()
			part := int(xxh3.HashString(fmt.Sprint(id)))
			if since, loaded := cachedAt[id]; loaded && since < at {
				p.add(at, i, "users", fieldHit(part))
				return
			} else if !loaded {
				cachedAt[id] = at + 20*milli
			}
			p.add(at, i, "users", fieldMiss(part))
			p.add(at+20*milli, i, "users", setField(part))
		})
		r := p.play()
		if only(t, r, report.HotKey); r.Patterns[0].Fills < r.Patterns[0].Misses*95/100 {
			t.Errorf("got %+v", r.Patterns)
		}
	})
	t.Run("one field loaded many times", func(t *testing.T) {
		p := hashOfUsers()
		p.steady(2*second, 4999*milli, 300, "users", fieldHit(7000))
		p.add(4999*milli, 0, "users", event{Op: collector.OpUpdate})
		p.herd("users", fieldMiss(7000), func(int) event { return setField(7000) })
		in := only(t, p.play(), report.Stampede)
		if in.Key != "users" || !in.OneField || in.OriginLoads != 60 || in.Cause != report.CauseInvalidation {
			t.Errorf("got %+v", in)
		}
	})
	t.Run("fields that are never filled", func(t *testing.T) {
		p := hashOfUsers()
		every(3*second, 9*second, 50, func(at time.Duration, i int) { p.add(at, 2, "users", fieldMiss(20000+i)) })
		if in := only(t, p.play(), report.Penetration); in.OriginLoads != 300 || in.DistinctKeys != 300 {
			t.Errorf("got %+v", in)
		}
	})
	t.Run("fields that are filled together", func(t *testing.T) {
		p := hashOfUsers()
		every(3*second, 9*second, 50, func(at time.Duration, i int) {
			p.add(at, i, "users", fieldMiss(20000+i))
			p.add(at+10*milli, i, "users", setField(30000+i))
		})
		quiet(t, p.play())
	})
	t.Run("a missing field is no target for a marker at the key", func(t *testing.T) {
		p := hashOfUsers()
		p.steady(3*second, 13*second, 100, "users", fieldMiss(7000))
		if keys := p.detector().Targets().Keys; len(keys) != 1 || keys[0].Unfilled || keys[0].Absent {
			t.Errorf("got %+v", keys)
		}
	})
}

func TestAHashOfFlagsIsNoScan(t *testing.T) {
	var p packets
	p.steady(0, 10*second, 50, "banned", fieldHit(1))
	every(0, 10*second, 200, func(at time.Duration, i int) { p.add(at, i, "banned", fieldMiss(2+i)) })
	quiet(t, p.play())
}
