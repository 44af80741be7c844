package detector_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

// feed hands events straight to a detector, which is quicker than a timeline.
type feed struct {
	*detector.Detector
	batch *collector.Batch
	// blind is true when misses are not seen, as with plain MONITOR.
	blind bool
}

func newFeed() *feed {
	return &feed{Detector: detector.New(newTimeline().config), batch: collector.NewBatch()}
}

func (f *feed) add(at time.Duration, client int, key []byte, op collector.Op, outcome collector.Outcome) {
	e := f.batch.Add(key, nil)
	e.Time, e.Hash, e.Op, e.Conn = collector.TimeOf(epoch.Add(at)), collector.HashKey(0, key), op, uint32(client)<<27|1
	if !f.blind {
		e.Outcome = outcome
	}
	if op == collector.OpSet {
		e.Size, e.TTL = 100, time.Minute
	}
	if f.batch.Full() {
		f.flush()
	}
}

func (f *feed) flush() {
	f.Observe(f.batch)
	f.batch.Reset()
}

func (f *feed) finish() *report.Report {
	f.flush()
	f.Finish()
	return f.Report()
}

// display adds one of the 100 reads a second of a key that is absent from the given time for 300 ms.
func (f *feed) display(at, lost time.Duration, i int) {
	key := []byte("display:home")
	switch {
	case at < lost:
		f.add(at, i, key, collector.OpRead, collector.Hit)
	case at < lost+300*milli:
		f.add(at, i, key, collector.OpRead, collector.Miss)
	case at < lost+600*milli:
		f.add(at, i-30, key, collector.OpSet, collector.Unknown)
		fallthrough
	default:
		f.add(at, i, key, collector.OpRead, collector.Hit)
	}
}

func heapInUse() int {
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	return int(memory.HeapAlloc)
}

func TestAFloodOfJunkNeitherGrowsMemoryNorHidesAStampede(t *testing.T) {
	const read, set, update = collector.OpRead, collector.OpSet, collector.OpUpdate
	// Few words at each place fill the table of patterns. Many turn the first word into *.
	for name, c := range map[string]struct {
		ops     []collector.Op
		words   int
		blind   bool
		pattern string
	}{
		"misses":          {ops: []collector.Op{read}, words: 10, pattern: "display:*"},
		"any first word":  {ops: []collector.Op{read}, words: 20, pattern: "*:home"},
		"counters":        {ops: []collector.Op{update, update, update}, words: 10, pattern: "display:*"},
		"rewrites":        {ops: []collector.Op{set, read, set}, words: 10, pattern: "display:*"},
		"rewrites, blind": {ops: []collector.Op{set, read, set}, words: 10, pattern: "display:*", blind: true},
	} {
		t.Run(name, func(t *testing.T) {
			before, f, r := heapInUse(), newFeed(), rand.New(rand.NewPCG(1, 1))
			f.blind = c.blind
			letter := func() byte { return byte('g' + r.IntN(c.words)) }
			var key []byte
			every(0, second, 200_000, func(at time.Duration, i int) {
				if i%len(c.ops) == 0 {
					if key = append(key[:0], letter(), letter(), ':'); c.words == 10 {
						key = append(key, letter(), ':')
					}
					key = strconv.AppendInt(key, int64(i), 10)
				}
				outcome := collector.Miss
				if op := c.ops[i%len(c.ops)]; op != read {
					outcome = collector.Unknown
				} else if len(c.ops) > 1 {
					outcome = collector.Hit
				}
				f.add(at, 0, key, c.ops[i%len(c.ops)], outcome)
				if i%2000 == 0 && at >= 300*milli {
					f.display(at, 300*milli, i/2000)
				}
			})
			if in := only(t, f.finish(), report.Stampede); in.OriginLoads != 30 || in.Pattern != c.pattern {
				t.Errorf("%d loads in %s, want 30 in %s", in.OriginLoads, in.Pattern, c.pattern)
			}
			if grown := heapInUse() - before; grown > 32<<20 {
				t.Errorf("the detector holds %d MiB", grown>>20)
			}
			runtime.KeepAlive(f)
		})
	}
}

func TestAQuietCacheTakesLittleMemory(t *testing.T) {
	before, f := heapInUse(), newFeed()
	every(0, 10*second, 20, func(at time.Duration, i int) {
		f.add(at, i, fmt.Append(nil, "product:", i), collector.OpRead, collector.Miss)
		f.add(at+milli, i, fmt.Append(nil, "product:", i), collector.OpSet, collector.Unknown)
	})
	quiet(t, f.finish())
	if grown := heapInUse() - before; grown > 2<<20 {
		t.Errorf("the detector holds %d KiB", grown>>10)
	}
	runtime.KeepAlive(f)
}

func TestAStampedeOutlastsTheGrowthOfTheKeyTable(t *testing.T) {
	f := newFeed()
	every(0, 2*second, 100, func(at time.Duration, i int) {
		f.display(at, second, i)
		for n := 0; at == 1450*milli && n < 20_000; n++ {
			f.add(at, 0, fmt.Append(nil, "product:", n), collector.OpRead, collector.Hit)
		}
	})
	r := f.finish()
	if in := only(t, r, report.Stampede); in.OriginLoads != 30 || r.Events < 20_000 {
		t.Errorf("%d loads among %d events, want 30", in.OriginLoads, r.Events)
	}
}
