package penetration

import (
	"cmp"
	"math"
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/model"
)

const (
	// Many are tested each second, so a suspect needs sureSigmas standard deviations of evidence. One that has been seen to do
	// nothing else needs only strangerSigmas, which is eight lookups.
	sureSigmas, strangerSigmas = 4.5, 2.7
	// Several may share a scan, so each needs only a quarter of the threshold's rate.
	rateShare = 4
	// On a sampled server, one with a fill for every missesPerFill of its misses is loading what exists.
	missesPerFill = 4
	// It is dropped after a pause of pauseSpans times the threshold's span, as windows may not show it every second.
	pauseSpans = 2
)

// suspect is a client, or a walk through ids, whose lookups stand out from the pattern's others.
type suspect struct {
	since, last eventtime.Time
	// loads is the number of its lookups beyond the ordinary, and taken the part that an incident has.
	loads, taken float64
	// seen counts the evidence for them, and expected the part of that which is ordinary. fills counts those in windows.
	seen, expected, fills float64
	sure                  bool
	// pace is its rate in the last few seconds, as of pacedAt, when it had paced loads.
	pace, paced float64
	pacedAt     eventtime.Time
}

func (s *suspect) rate() float64 { return s.loads / max(s.last.Sub(s.since), time.Second).Seconds() }

// judge is for the end of a second, up to which lookups have been settled. It reports whether the suspect is still one.
func (s *suspect) judge(p *model.Pattern, settled eventtime.Time, stranger bool) (goesOn bool) {
	if s.last > s.pacedAt {
		added, seconds := s.loads-s.paced, s.last.Sub(cmp.Or(s.pacedAt, s.since)).Seconds()
		s.pace += (added - s.pace*seconds) / max(seconds, min(s.last.Sub(s.since), p.Thresholds.ScanFor).Seconds(), 1)
		s.paced, s.pacedAt = s.loads, s.last
	}
	excess, sigmas := s.seen-s.fills-s.expected, sureSigmas
	if stranger && s.fills == 0 {
		sigmas = strangerSigmas
	}
	s.sure = s.sure || excess > sigmas*math.Sqrt(s.seen+s.fills+s.expected) && s.rate() >= p.Thresholds.ScanRate/rateShare
	// One second shows nothing: random ids in a small range walk to its end, and a host's lookups are older than the others' hits.
	s.sure = s.sure && missesPerFill*s.fills <= s.seen && s.last.Sub(s.since) > time.Second
	return settled.Sub(s.last) < pauseSpans*p.Thresholds.ScanFor
}

// evidence is what the sure suspects of one sort add up to.
type evidence struct {
	since, last eventtime.Time
	rate, pace  float64
}

func (e *evidence) add(s *suspect) {
	e.since, e.last, e.rate = min(cmp.Or(e.since, s.since), s.since), max(e.last, s.last), e.rate+s.rate()
	e.pace += max(s.pace, 0)
}

// rateAt returns their rate in the second that ends at the given time, which is one of the last few.
func (e *evidence) rateAt(end eventtime.Time) float64 {
	if end <= e.since || end.Add(-time.Second) >= e.last {
		return 0
	}
	return e.pace
}

// take returns the loads that have not been taken before.
func (s *suspect) take() (loads float64) {
	loads, s.taken = s.loads-s.taken, s.loads
	return loads
}
