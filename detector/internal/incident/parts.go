package incident

import (
	"cmp"
	"slices"
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/report"
)

// One event can be found several times: a scan in each pattern that its URLs touch, a loss in each pattern that it empties
// and each of their busy keys. The first to open is the lead, and the others become parts of it.

const (
	// together is how far apart the parts of one event may seem to begin.
	together = 2 * time.Second
	// holdFor is how long a stampede waits for the avalanche that it may be part of to be found.
	holdFor             = 2 * time.Second
	maxHeld, namedParts = 256, 8
)

// parts links an incident to its lead, or to its own parts.
type parts struct {
	lead *Incident
	// adds is true if the lead does not count this part's loads by itself.
	adds bool
	// within is what its judge says it may be part of, and heldUntil how long it waits for that.
	within    report.Kind
	heldUntil eventtime.Time

	// open counts a lead's parts that last. over is true once its own judge has ended it, and endAt is the latest end so far.
	open  int
	over  bool
	endAt eventtime.Time
}

// Lead returns the incident that it is a part of, or nil.
func (in *Incident) Lead() *Incident { return in.parts.lead }

// MayBePartOf says that a stampede is none of its own if its pattern has an incident of the given kind. With
// wait, that may be yet to come.
func (l *Log) MayBePartOf(in *Incident, kind report.Kind, wait bool) {
	if in.parts.within = kind; wait {
		in.parts.heldUntil = l.model.Now.Add(holdFor)
	}
}

func (l *Log) leadOf(in *Incident) *Incident {
	if in.Kind != report.Penetration && in.Kind != report.Avalanche && in.parts.within == "" {
		return nil
	}
	for _, lead := range l.open {
		if !lead.Standing && !in.Standing && lead.takesIn(in) {
			return lead
		}
	}
	return nil
}

func (in *Incident) takesIn(part *Incident) bool {
	beganTogether := part.Began.Sub(in.Began).Abs() <= together
	switch {
	case in.Kind == part.parts.within:
		inPattern := in.Subject == part.Subject || slices.Contains(in.AlsoPatterns, part.Pattern)
		return inPattern && (in.Surge() && beganTogether || in.Kind == report.SynchronizedExpiry && in.Unconfirmed)
	case in.Kind != part.Kind:
		return false
	case in.Kind == report.Penetration:
		return beganTogether && in.Key == "" && part.Key == "" && in.Tally.Resembles(part.Tally)
	}
	return in.Surge() && part.Surge() && (beganTogether || in.Trigger.Key != "" && in.Trigger.Key == part.Trigger.Key)
}

// Join opens an incident as a part of another, or of that one's lead.
func (l *Log) Join(part, lead *Incident) {
	if len(lead.AlsoKeys)+len(lead.AlsoPatterns) < namedParts { // so that the log's statements are not taken for one more
		l.Opening.Send(part)
	}
	l.join(part, cmp.Or(lead.parts.lead, lead))
}

func (l *Log) join(part, lead *Incident) {
	if part.parts.lead = lead; part.Ended == 0 {
		lead.parts.open++
	}
	if part.Kind == report.Stampede {
		lead.AlsoKeys = withName(lead.AlsoKeys, part.Key)
		return
	}
	if part.Pattern != lead.Pattern {
		lead.AlsoPatterns = withName(lead.AlsoPatterns, part.Pattern)
	}
	if lead.Cause == report.CauseUnknown {
		lead.Cause, lead.Trigger = part.Cause, part.Trigger
	}
	part.parts.adds = true
	counted := uint64(0)
	for at := eventtime.Floor(part.Began, step); at <= l.model.Now; at = at.Add(step) {
		loads := part.loads.Sum(at, at.Add(step))
		l.add(lead, at, loads)
		counted += loads
	}
	l.add(lead, part.Began, part.OriginLoads-min(counted, part.OriginLoads))
}

// withName never changes the list that it is given, which reports share.
func withName(names []string, name string) []string {
	if name == "" || len(names) == namedParts || slices.Contains(names, name) {
		return names
	}
	return append(slices.Clip(names), name)
}

// leave tells the lead of a part that has ended.
func (l *Log) leave(part *Incident) {
	lead := part.parts.lead
	if lead == nil {
		return
	}
	if lead.parts.open--; part.parts.adds {
		lead.parts.endAt = max(lead.parts.endAt, part.Ended)
	}
	if lead.parts.open == 0 && lead.parts.over {
		l.End(lead, lead.parts.endAt)
	}
}

// hold reports whether an incident waits to see whether it is part of another.
func (l *Log) hold(in *Incident) bool {
	if in.parts.heldUntil == 0 || len(l.held) == maxHeld {
		return false
	}
	l.held = append(l.held, in)
	return true
}

func (l *Log) reviewHeld() {
	l.held = slices.DeleteFunc(l.held, func(in *Incident) bool {
		if lead := l.leadOf(in); lead != nil && in.parts.open == 0 {
			l.join(in, lead)
			return true
		}
		if l.model.Now < in.parts.heldUntil && !l.model.Ending {
			return false
		}
		if l.list(in); in.Ended != 0 && in.listed {
			l.retire(in)
		}
		return true
	})
}
