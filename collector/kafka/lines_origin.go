package kafka

import (
	"cmp"
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/querylog"
)

// beat counts the rounds of Lines.tick. Waits are measured in beats, so that none runs out while the
// sink holds the reading up.
type beat int64

const (
	beatTime            = 100 * time.Millisecond
	beatsPerSecond      = beat(time.Second / beatTime)
	longAgo        beat = -1 << 32

	// holdBeats is how long a piece waits for what went to other partitions before it.
	holdBeats beat = 5
	// settleBeats is how long a log must be quiet before its last record is taken as whole.
	settleBeats beat = 3
	// memoryBeats is how long a log counts as scattered, or as torn, after the last sign of it.
	memoryBeats = 60 * beatsPerSecond

	// lineEnds is the room between two pieces for line ends, and for blank lines that shippers drop.
	lineEnds = 4
	// fewGaps in a row are what the start, a rotation or a lost message leaves.
	fewGaps = 2
	// heldOverhead is about what a held piece takes besides its text.
	heldOverhead = 128
)

type heldPiece struct {
	piece
	arrived beat
}

// origin is one log among those in a topic.
//
// Kafka keeps the order only within a partition. While a log is scattered over several, a piece is
// joined to the one before it only if their offsets in the file prove that they are neighbours.
type origin struct {
	lines *Lines
	feed  *querylog.Feed
	state collector.SourceState

	partition int
	held      []heldPiece
	// last is where the last piece began and end where it ended. gaps counts those in a row that
	// did not follow on.
	last, end int64
	gaps      int

	// When it last got a piece, read one, and gave a statement.
	heard, fed, useful beat
	// When it last changed partition, and had a line that was cut off from its record.
	moved, orphaned beat
}

func (l *Lines) newOrigin(partition int) *origin {
	o := &origin{lines: l, partition: partition, last: noOffset, end: noOffset, useful: l.now, moved: longAgo, orphaned: longAgo}
	o.feed = querylog.NewFeed(l.options, o.send)
	return o
}

func (o *origin) scattered() bool { return o.lines.now-o.moved < memoryBeats }

func (o *origin) torn() bool { return o.lines.now-o.orphaned < memoryBeats }

// add takes a piece. Unless its producer is pinned to a partition, it is held until the others
// have had time to show whether the log is scattered.
func (o *origin) add(p piece, partition int, pinned bool) {
	l := o.lines
	if o.heard = l.now; partition != o.partition {
		o.partition, o.moved = partition, l.now
	}
	if pinned && !o.scattered() && len(o.held) == 0 {
		o.read(p)
		return
	}
	o.held = append(o.held, heldPiece{p, l.now})
	l.heldBytes += p.size + heldOverhead
}

// release reads the pieces that arrived by due, with those before them and those that follow on.
func (o *origin) release(due beat) {
	if o.scattered() {
		slices.SortStableFunc(o.held, func(a, b heldPiece) int { return cmp.Compare(a.Offset, b.Offset) })
	}
	overdue := len(o.held)
	for overdue > 0 && o.held[overdue-1].arrived > due {
		overdue--
	}
	n := 0
	for ; n < len(o.held) && (n < overdue || o.followsOn(o.held[n].piece)); n++ {
		o.lines.heldBytes -= o.held[n].size + heldOverhead
		o.read(o.held[n].piece)
	}
	if n > 0 {
		o.held = append([]heldPiece(nil), o.held[n:]...) // a burst's memory is not kept
	}
}

func (o *origin) followsOn(p piece) bool {
	return o.last != noOffset && p.Offset > o.last && p.Offset <= o.end+lineEnds
}

func (o *origin) read(p piece) {
	if o.scattered() && !o.followsOn(p) {
		o.feed.Gap()
		if o.gaps++; o.gaps > fewGaps && !querylog.StartsRecord(p.Text) {
			o.orphaned = o.lines.now
			o.lines.skip(skipOutOfOrder, 1)
			o.last, o.end = p.Offset, p.Offset+p.Length
			return
		}
	} else {
		o.gaps = 0
	}
	o.last, o.end, o.fed = p.Offset, p.Offset+p.Length, o.lines.now
	if o.feed.Take(p.Entry) {
		o.lines.recognised = true
	} else {
		o.lines.skip(skipUnknownFormat, 1)
	}
}

func (o *origin) tick() {
	now := o.lines.now
	o.release(now - holdBeats)
	var quiet time.Duration
	if len(o.held) == 0 && now-o.fed >= settleBeats {
		quiet = time.Duration(now-o.fed) * beatTime
	}
	o.feed.Flush(quiet)
}

// finish reads all that is held, and joins nothing to it later.
func (o *origin) finish() {
	o.release(o.lines.now)
	o.feed.Gap()
	o.feed.Flush(0)
}

func (o *origin) send(b *collector.Batch) *collector.Batch {
	if b.State != nil {
		o.state, b.State = *b.State, nil
	}
	if len(b.Statements) > 0 {
		o.useful = o.lines.now
	} else if b.Unparsed == 0 {
		return b
	}
	if o.torn() { // any of them may lack the line that told it from the others
		for i := range b.Statements {
			b.Statements[i].Args = 0
		}
	}
	return o.lines.sink(b)
}

func (o *origin) remedy() string {
	const scattered = "The lines of one log are spread over several partitions, so its records cannot be put together. " +
		"Have the shipper key its messages by host, or give the topic one partition."
	if o.torn() || o.gaps > fewGaps && o.state.Remedy != "" {
		return scattered
	}
	return o.state.Remedy
}
