package querylog

import (
	"math"
	"strings"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/querylog/fingerprint"
	"github.com/drover/drover/collector/unwrap"
)

// forever is how long a log has been quiet once it has ended.
const forever time.Duration = math.MaxInt64

// A format turns the lines of one kind of log into statements.
type format interface {
	// line takes the next line, which may be empty, without its LF or CRLF. It is valid only during the call.
	line(*unwrap.Line)
	// flush finishes the record in hand, if it can be whole. Nothing has arrived for quiet, which is
	// at least settleTime, and is forever at the end of the input.
	flush(quiet time.Duration)
	// count returns how many statements it has read.
	count() uint64
	// remedy says what the log has lacked so far and which setting mends that, or nothing.
	remedy() string
}

// output is where a format puts what it reads.
type output struct {
	opts  Options
	clock *clock
	// line is the number of the current line, from 1.
	line uint64
	// unended is true when the current line is the last of a file and has no line end.
	unended bool
	// statements counts the calls of add.
	statements uint64
	// recognised is when the first record was read.
	recognised time.Time

	sink    collector.Sink
	batch   *collector.Batch
	state   *collector.SourceState
	problem string
	empty   bool
	// sources are the databases in the input, current is the one that wrote last, and met counts all so far.
	sources []*source
	current *source
	met     uint32
	// turns counts the lines that were read while there were several.
	turns uint64
	// queue is shared by all PostgreSQL servers, which keeps their statements in order.
	queue         *pgQueue
	wrapperRemedy *string
	// owed is the fraction of an execution that whole weights have left out so far.
	owed float64
}

// add appends a statement. The caller fills in the rest through the pointer, which is valid until
// the next call of any method.
func (o *output) add(fp fingerprint.Result) *collector.Statement {
	if o.batch.Full() {
		o.handOver()
	}
	o.statements++
	s := o.batch.AddStatement(fp.Literals)
	s.Query, s.Args = fp.Query, fp.Args
	if rate := o.opts.SampleRate; rate > 0 && rate < 1 {
		o.owed += 1 / rate
		weight := min(math.Round(o.owed), math.MaxUint32)
		s.Weight, o.owed = uint32(weight), o.owed-weight
	}
	return s
}

// unparsed counts a record that could not be read, which began on the given line.
func (o *output) unparsed(line uint64) {
	o.batch.Unparsed++
	if o.opts.OnUnparsed != nil {
		o.opts.OnUnparsed(line)
	}
}

// handOver gives the batch to the sink, unless it has nothing to tell.
func (o *output) handOver() {
	state := collector.SourceState{Live: o.opts.Live, Up: o.problem == "", Problem: o.problem, Log: true}
	if len(o.sources) > 0 && !o.tooEarlyToTell() {
		state.Remedy = sentences(o.remedy(), o.clock.remedy, *o.wrapperRemedy)
	} else if o.empty {
		state.Remedy = emptyRemedy
	}
	if o.state == nil || state != *o.state {
		changed := state
		o.state, o.batch.State = &changed, &changed
	}
	if o.batch.State == nil && len(o.batch.Statements) == 0 && o.batch.Unparsed == 0 {
		return
	}
	o.batch.Node = o.opts.Node
	o.batch = o.sink(o.batch)
	o.batch.Reset()
}

// tooEarlyToTell reports whether a live log may merely have had no statement yet.
func (o *output) tooEarlyToTell() bool {
	return o.opts.Live && o.statements == 0 && o.clock.now().Sub(o.recognised) < statementPatience
}

// sentences joins those of its arguments that are not empty.
func sentences(parts ...string) string {
	var all string
	for _, part := range parts {
		all = strings.TrimSpace(all + " " + part)
	}
	return all
}
