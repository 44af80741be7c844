package querylog

import (
	"cmp"
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/unwrap"
)

const (
	// maxSources is the most databases that are read from one input at a time.
	maxSources = 32
	// overtakenLines is how many lines of others must pass, as well as openTime, before a record is taken as whole.
	overtakenLines = 32
	// maxLateness is how far a source may lag behind another. It allows for whole seconds.
	maxLateness = 2 * time.Second
	saltStep    = 0x9e3779b1
)

// source is one of the databases whose lines are interleaved in an input.
type source struct {
	id     uint64
	format format
	// When it last wrote: by output.turns, by the log's time, and by the clock unless it is fresh.
	turn   uint64
	second collector.Time
	heard  time.Time
	fresh  bool
	// timely is its count of statements when it was last abreast of the others.
	timely uint64
}

// salt keeps the connections of one server apart from those of another.
type salt uint32

func (s salt) conn(id uint32) uint32 {
	if id == 0 {
		return 0
	}
	return id + uint32(s)
}

// sourceOf makes the source of a line the current one. It returns nil if that is new, and the line no record.
func (o *output) sourceOf(l *unwrap.Line) *source {
	if i := slices.IndexFunc(o.sources, func(s *source) bool { return s.id == l.Source }); i >= 0 {
		o.current = o.sources[i]
		return o.current
	}
	f := recogniseMySQL(l.Text, o, salt(o.met*saltStep))
	if f == nil {
		if f = recognisePostgres(l.Text, o, salt(o.met*saltStep)); f == nil {
			o.unparsed(l.Number)
			return nil
		}
	}
	if len(o.sources) == maxSources {
		stalest := slices.MinFunc(o.sources, func(a, b *source) int { return cmp.Compare(a.turn, b.turn) })
		stalest.format.flush(forever)
		o.sources = slices.DeleteFunc(o.sources, func(s *source) bool { return s == stalest })
	}
	if o.met++; o.current != nil {
		o.current.second = o.clock.written
	}
	o.current = &source{id: l.Source, format: f}
	o.sources = append(o.sources, o.current)
	return o.current
}

func (o *output) flush(quiet time.Duration) {
	for _, s := range o.sources {
		s.format.flush(quiet)
	}
	if o.queue != nil {
		o.queue.flush(quiet)
	}
}

// flushOvertaken finishes the records of sources that the others have left behind, so that they do not come late.
func (o *output) flushOvertaken() {
	o.turns++
	o.current.turn, o.current.second = o.turns, o.clock.written
	for _, s := range o.sources {
		if o.turns-s.turn >= overtakenLines && o.clock.written.Sub(s.second) > openTime {
			s.format.flush(openTime)
		}
	}
}

// inTurn reports whether the current source has run on far behind another, as when kubectl prints one pod after another.
func (o *output) inTurn() bool {
	c := o.current
	if !slices.ContainsFunc(o.sources, func(s *source) bool { return s.second.Sub(c.second) > maxLateness && s.format.count() > 0 }) {
		c.timely = c.format.count()
	}
	return c.format.count()-c.timely > unwrap.MaxLate
}

// flushIdle finishes the records of live sources that are quiet while other programs keep the input busy.
func (o *output) flushIdle() {
	now, least := o.clock.now(), forever
	for _, s := range o.sources {
		if s.fresh {
			s.heard, s.fresh = now, false
		}
		quiet := now.Sub(s.heard)
		if least = min(least, quiet); quiet >= openTime {
			s.format.flush(quiet)
		}
	}
	if o.queue != nil && least >= openTime {
		o.queue.flush(least)
	}
}

func (o *output) remedy() (first string) {
	for _, s := range o.sources {
		first = cmp.Or(first, s.format.remedy())
	}
	return first
}
