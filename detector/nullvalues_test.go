package detector_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/drover/drover/report"
)

// valueOf returns what is stored for an id at a time.
type valueOf func(id int, at time.Duration) string

func always(value string) valueOf { return func(int, time.Duration) string { return value } }

func listing(id int, _ time.Duration) string {
	return fmt.Sprintf(`{"rows":[{"id":%d,"rent":%d,"street":"Mill Lane %d"}],"until":1778155300}`, id, 400+id%977, id%83)
}

func oneOf(values ...string) valueOf {
	return func(id int, _ time.Duration) string { return values[id*7919%1009%len(values)] }
}

// fill adds a miss of a flat, and its fill.
func (l *timeline) fill(at time.Duration, client, id int, value valueOf) {
	key := fmt.Sprint("flat/", id)
	l.miss(at, client, key)
	l.send(at+14*milli, client, "SETEX", key, "900", value(id, at))
}

// flats adds a cache that is read 150 times a second, a few ids most, and so always has some to fill.
func (l *timeline) flats(until time.Duration, value valueOf) {
	random, cached := rand.New(rand.NewPCG(1, 2)), map[int]bool{}
	every(0, until, 150, func(at time.Duration, i int) {
		if id := int(math.Pow(random.Float64(), 24) * 5000); cached[id] {
			l.send(at, i, "GET", fmt.Sprint("flat/", id))
		} else {
			cached[id] = true
			l.fill(at, i, id, value)
		}
	})
}

// newIDs adds fills from 10 s to 17 s, and returns their number.
func (l *timeline) newIDs(perSecond float64, value valueOf) (fills float64) {
	every(10*second, 17*second, perSecond, func(at time.Duration, i int) { l.fill(at, i, 1_000_000+i*7919%100_003, value); fills++ })
	return fills
}

func TestAMarkerIsLearned(t *testing.T) {
	for name, c := range map[string]struct {
		rate   float64
		marker valueOf
	}{
		"empty collection": {27, always("a:0:{}")},
		"zero":             {90, always("0")},
		"fast":             {1200, always("{}")},
		"expiry inside": {45, func(_ int, at time.Duration) string {
			return fmt.Sprintf(`{"rows":[],"until":%v}`, epoch.Add(at).Format(time.RFC3339Nano))
		}},
		"packed expiry": {60, func(_ int, at time.Duration) string {
			return string(binary.LittleEndian.AppendUint64([]byte("\x02\x00\x00"), uint64(epoch.Add(at).UnixNano())))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newTimeline()
			l.flats(24*second, listing)
			every(0, 24*second, 1, func(at time.Duration, i int) { l.fill(at, i, 900_000+i, c.marker) })
			fills := l.newIDs(c.rate, c.marker)
			l.inBothViews(t, func(t *testing.T, r *report.Report) {
				in := only(t, r, report.Penetration)
				near(t, "the start", in.Start, 10*second, 500*milli)
				near(t, "the end", in.End, 17*second, 1500*milli)
				if math.Abs(float64(in.OriginLoads)-fills) > fills/10 || in.Defence != report.UnusedMarkers {
					t.Errorf("%d loads with the defence %q, want %v", in.OriginLoads, in.Defence, fills)
				}
			})
		})
	}
}

func TestEqualValuesAreNoMarker(t *testing.T) {
	mostlyEmpty := func(id int, at time.Duration) string {
		if id*7919%1009%5 == 0 {
			return listing(id, at)
		}
		return "[]"
	}
	alike := func(usual, fresh valueOf) func(*timeline) {
		return func(l *timeline) { l.flats(20*second, usual); l.newIDs(80, fresh) }
	}
	for name, play := range map[string]func(*timeline){
		"flags":       alike(oneOf("0", "1"), always("0")),
		"counters":    alike(func(id int, _ time.Duration) string { return fmt.Sprint(id * id) }, always("0")),
		"enums":       alike(oneOf("let", "vacant", "under-offer", "withdrawn-by-the-landlord"), always("let")),
		"permissions": alike(oneOf(`["view"]`, `["view","edit"]`, `["view","edit","publish","delete"]`), always(`["view"]`)),
		"fixed width": alike(func(id int, _ time.Duration) string { return fmt.Sprintf("%06d|%06d|%06d", id%97, id, id%13) }, always("000000|000000|000000")),
		"a crawler":   alike(mostlyEmpty, mostlyEmpty),
		"warming": func(l *timeline) {
			every(0, 4*second, 100, func(at time.Duration, i int) { l.fill(at, i, i, listing) })
			every(4*second, 12*second, 100, func(at time.Duration, i int) { l.fill(at, i, 1000+i, always("[]")) })
		},
		"ids that come again": func(l *timeline) {
			l.flats(20*second, listing)
			every(10*second, 17*second, 80, func(at time.Duration, i int) {
				l.fill(at, i, 1_000_000+i, always("[]"))
				l.send(at+600*milli, i, "GET", fmt.Sprint("flat/", 1_000_000+i))
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newTimeline()
			play(l)
			l.inBothViews(t, func(t *testing.T, r *report.Report) {
				for _, in := range r.Incidents {
					if in.Kind == report.Penetration {
						t.Errorf("got %+v", in)
					}
				}
			})
		})
	}
}
