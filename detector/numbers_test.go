package detector_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/report"
)

func TestTopKeysOfFlatTrafficAreNotOvercounted(t *testing.T) {
	const keys, times = 100_000, 3
	f, order := newFeed(), rand.New(rand.NewPCG(1, 1)).Perm(keys*times)
	for i, n := range order {
		at := time.Duration(i) * 20 * time.Microsecond
		f.add(at, 0, fmt.Append(nil, "item:", n/times), collector.OpRead, collector.Hit)
		if i >= len(order)-40 {
			f.add(at, 0, []byte("late:1"), collector.OpRead, collector.Hit)
		}
	}
	top := f.finish().TopKeys
	if top[0].Key != "late:1" || top[0].Count != 40 {
		t.Errorf("the top key is %+v, want late:1 with 40", top[0])
	}
	for _, key := range top[1:] {
		if key.Count > times || key.Count < times && !key.Estimated {
			t.Errorf("%+v was read %d times", key, times)
		}
	}
}

func TestTakingReportsChangesNoLaterOne(t *testing.T) {
	play := func(look bool) *report.Report {
		f := newFeed()
		every(0, 4*second, 100, func(at time.Duration, i int) {
			f.display(at, time.Duration(1+i/200)*second+500*milli*time.Duration(i/200), i)
			for n := range 20 {
				f.add(at, 0, fmt.Append(nil, "display:", 20*i+n), collector.OpRead, collector.Hit)
			}
			if f.flush(); look {
				f.Report()
				f.Targets()
			}
		})
		return f.finish()
	}
	unseen, seen := play(false), play(true)
	if len(unseen.Incidents) != 2 {
		t.Fatalf("incidents: %+v", unseen.Incidents)
	}
	if diff := cmp.Diff(unseen.Incidents, seen.Incidents) + cmp.Diff(unseen.TopKeys, seen.TopKeys); diff != "" {
		t.Error(diff)
	}
}

func TestAfterAClockResetAFullViewIsNotTakenForSampled(t *testing.T) {
	f := newFeed()
	for _, sampled := range []bool{true, true, false} {
		f.Observe(&collector.Batch{
			Until: collector.TimeOf(epoch.Add(time.Hour)), State: &collector.SourceState{Up: true, Commands: true, Misses: true, Sampled: sampled},
		})
	}
	every(0, 2*second, 100, func(at time.Duration, i int) { f.display(at, second, i) })
	r := f.finish()
	if in := only(t, r, report.Stampede); in.Estimated || !r.Estimated {
		t.Errorf("the incident is estimated: %t; the whole report is: %t", in.Estimated, r.Estimated)
	}
}

func TestALightlySampledLogIsPartial(t *testing.T) {
	l := newTimeline()
	l.heavyEvery = 4
	l.loggedCatalogue(8 * second)
	if r := l.play(t, true); !r.Log.Partial {
		t.Errorf("log = %+v", r.Log)
	}
}

func TestStampedesAfterDeletesAreNotDatedByTheTTL(t *testing.T) {
	for rounds, forecasts := range map[int]int{1: 1, 3: 0} {
		l, at := newTimeline(), time.Duration(0)
		l.set(0, 0, "display:home", 300*second)
		for range rounds {
			l.hits(at+milli, at+3*second, 200, "display:home")
			at += 3 * second
			l.send(at, 0, "DEL", "display:home")
			every(at+milli, at+200*milli, 200, func(at time.Duration, i int) { l.load(at, i, "display:home", 200*milli, 300*second) })
			at += 201 * milli
		}
		l.hits(at+milli, at+3*second, 200, "display:home")
		r := l.play(t, true)
		if len(r.Incidents) != rounds || len(r.Forecasts) != forecasts || !r.Incidents[rounds-1].NextDueAt.IsZero() {
			t.Errorf("after %d deletes: %+v, and the forecasts %+v", rounds, r.Incidents, r.Forecasts)
		}
	}
}

func TestQueriesAndPatternsThatLeftTheirTablesAreFreed(t *testing.T) {
	before, f, r := heapInUse(), newFeed(), rand.New(rand.NewPCG(1, 1))
	f.Observe(&collector.Batch{Node: "log", State: &collector.SourceState{Up: true, Log: true}})
	f.batch.State = &collector.SourceState{Up: true, Commands: true, Misses: true}
	word := func() string {
		return string([]byte{'g' + byte(r.IntN(20)), 'g' + byte(r.IntN(20)), 'g' + byte(r.IntN(20))})
	}
	columns, log := strings.Repeat("a_column, ", 300), collector.NewBatch()
	every(0, 3*time.Hour, 2, func(at time.Duration, i int) {
		key := fmt.Appendf(nil, "app:%c%c:%d:%s_%d", 'g'+r.IntN(10), 'g'+r.IntN(10), i, word(), i)
		f.add(at, 0, key, collector.OpRead, collector.Miss)
		f.add(at+10*milli, 0, key, collector.OpSet, collector.Unknown)
		f.flush()
		log.Reset()
		log.Node = "log"
		s := log.AddStatement([]uint64{collector.HashLiteral(fmt.Append(nil, i))})
		s.Time, s.Args = collector.TimeOf(epoch.Add(at)), uint64(i+1)
		s.Query = &collector.Query{Text: fmt.Sprint("SELECT ", columns, i), Hash: uint64(i + 1), Kind: collector.QueryLookup}
		f.Observe(log)
	})
	if grown := heapInUse() - before; grown > 40<<20 {
		t.Errorf("the detector holds %d MiB", grown>>20)
	}
	runtime.KeepAlive(f)
}
