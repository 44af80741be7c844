package detector_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

// changingServer plays one key on a server whose MONITOR changes between always on and windows.
type changingServer struct {
	*detector.Detector
	sampled bool
}

// send shows a command. In a window it stands for weight of its kind; misses come from notifications.
func (s *changingServer) send(at time.Duration, client int, op collector.Op, outcome collector.Outcome, weight uint32) {
	b, key := collector.NewBatch(), []byte("home:1")
	b.Node, b.State = "test", &collector.SourceState{Live: true, Up: true, Commands: true, Misses: true, Sampled: s.sampled}
	e := b.Add(key, []byte("10.0.0.1:1"))
	e.Time, e.Hash, e.Op, e.Outcome, e.Conn = collector.TimeOf(epoch.Add(at)), collector.HashKey(0, key), op, outcome, uint32(client)<<27
	if op == collector.OpSet {
		e.Class, e.Size, e.TTL = collector.ClassData, 500, time.Minute
	}
	if s.sampled && outcome != collector.Miss {
		e.Flags, e.Weight = collector.Sampled, weight
	}
	s.Observe(b)
}

func (s *changingServer) reads(from, to time.Duration, outcome collector.Outcome) {
	every(from, to, 100, func(at time.Duration, i int) { s.send(at, i, collector.OpRead, outcome, 1) })
}

func (s *changingServer) fills(from time.Duration, n int, weight uint32) {
	for i := range n {
		s.send(from+time.Duration(i)*10*milli, i, collector.OpSet, collector.Unknown, weight)
	}
}

func TestASampledStampedeEndsThoughItsKeyIsRewrittenInFullView(t *testing.T) {
	s := changingServer{detector.New(newTimeline().config), true}
	s.reads(0, 3*second, collector.Miss)
	s.fills(3*second, 10, 30)
	s.sampled = false
	s.reads(3100*milli, 4500*milli, collector.Hit)
	s.fills(4500*milli, 1, 1)
	s.reads(4600*milli, 20*second, collector.Hit)
	if in := only(t, s.Report(), report.Stampede); in.Open() {
		t.Errorf("it never ended: %+v", in)
	}
}

func TestAStampedeInFullViewIsFoundThoughAFillWasSampled(t *testing.T) {
	s := changingServer{Detector: detector.New(newTimeline().config)}
	s.reads(0, second, collector.Miss)
	s.fills(second, 3, 1)
	s.sampled = true
	s.fills(1030*milli, 1, 1)
	s.sampled = false
	s.fills(1040*milli, 96, 1)
	s.Finish()
	if in := only(t, s.Report(), report.Stampede); in.OriginLoads < 95 || in.OriginLoads > 100 {
		t.Errorf("%d loads, want about 100", in.OriginLoads)
	}
}

func TestARunThatBeganInAWindowIsCountedOnInFullView(t *testing.T) {
	for _, later := range []int{1, 96} {
		s := changingServer{detector.New(newTimeline().config), true}
		s.reads(0, second, collector.Miss)
		s.fills(second, 3, 1)
		s.sampled = false
		s.fills(1040*milli, later, 1)
		if s.Finish(); later == 1 {
			quiet(t, s.Report())
		} else if in := only(t, s.Report(), report.Stampede); in.OriginLoads < 95 || in.OriginLoads > 100 {
			t.Errorf("%d loads, want about 100", in.OriginLoads)
		}
	}
}

func TestRewritesOfAKeyThatNeverMissedAreNoStampedeAfterAWindow(t *testing.T) {
	s := changingServer{Detector: detector.New(newTimeline().config)}
	every(0, 3*second, 100, func(at time.Duration, _ int) { s.send(at, 0, collector.OpRead, collector.Hit, 1) })
	for i := range 40 {
		s.sampled = i == 30 || i == 35
		s.send(3*second+time.Duration(i)*10*milli, 1, collector.OpSet, collector.Unknown, 1)
	}
	s.Finish()
	quiet(t, s.Report())
}

// Windows on a saturated server show too few of all commands, so the pace of the reads beside the fills decides.
func TestSampledFillsAreSetAgainstTheReadsBesideThem(t *testing.T) {
	for readsPerFill, want := range map[int]uint64{1: 200, 5: 60} {
		s := changingServer{detector.New(newTimeline().config), true}
		s.reads(0, 2*second, collector.Miss)
		every(2*second, 2600*milli, 50, func(at time.Duration, i int) {
			s.send(at, i, collector.OpSet, collector.Unknown, 2)
			for range readsPerFill {
				s.send(at+milli, i, collector.OpRead, collector.Hit, 2)
			}
		})
		s.Finish()
		if in := only(t, s.Report(), report.Stampede); in.OriginLoads != want {
			t.Errorf("with %d reads to a fill: %d loads, want %d", readsPerFill, in.OriginLoads, want)
		}
	}
}

func TestSampledFillsMayOutnumberTheReadsBesideThem(t *testing.T) {
	for reads, want := range map[int]uint64{35: 200, 5: 120} { // with few reads, the key's pace is not known
		s := changingServer{detector.New(newTimeline().config), true}
		s.reads(0, 2*second, collector.Miss)
		every(2*second, 2600*milli, 100, func(at time.Duration, i int) {
			if s.send(at, i, collector.OpSet, collector.Unknown, 2); i < reads {
				s.send(at+milli, i, collector.OpRead, collector.Hit, 2)
			}
		})
		s.Finish()
		if in := only(t, s.Report(), report.Stampede); in.OriginLoads != want {
			t.Errorf("with %d reads: %d loads, want %d", reads, in.OriginLoads, want)
		}
	}
}

func TestADetectorThatHasSeenNothingAnswers(t *testing.T) {
	d := detector.New(newTimeline().config)
	quiet(t, d.Report())
	if len(d.Targets().Keys)+len(d.NextProbes(1))+len(d.NextSampleRequests()) > 0 {
		t.Error("it asks for something")
	}
	d.Finish()
	quiet(t, d.Report())
}

func TestMissesAreCalledUnfilledOnlyWhereAFillWouldShow(t *testing.T) {
	for commands, notes := range map[bool]int{true: 1, false: 0} {
		d := detector.New(newTimeline().config)
		every(0, 40*second, 60, func(at time.Duration, i int) {
			b, key := collector.NewBatch(), fmt.Appendf(nil, "page:%d", i*7919%300)
			b.Node, b.State = "test", &collector.SourceState{Live: true, Up: true, Commands: commands, Misses: true}
			e := b.Add(key, nil)
			e.Time, e.Hash, e.Op, e.Outcome = collector.TimeOf(epoch.Add(at)), collector.HashKey(0, key), collector.OpRead, collector.Miss
			d.Observe(b)
		})
		if got := d.Report().Notes; len(got) != notes {
			t.Errorf("with commands seen %v: %+v", commands, got)
		}
	}
}
