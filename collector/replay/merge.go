package replay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sort"

	"github.com/drover/drover/collector"
)

// maxOpen is the most recordings that may cover one moment. A cluster has at most 1,000 nodes.
const maxOpen = 1024

type readFunc func(ctx context.Context, rec recording, among int, sink collector.Sink) error

// merge hands on the events of several recordings in the order of their times. Each is opened when its
// time comes, so that files which follow each other cost no more memory than one.
type merge struct {
	waiting []recording
	// open is in the order in which they are due.
	open    []*openFile
	read    readFunc
	deliver func(*collector.Batch)
	logger  *slog.Logger
	copies  *copies
	empty   []error

	// part is the latest batch that was delivered, and now the time of its last event.
	part collector.Batch
	now  collector.Time
	// reached is how far the open recordings are known to go, which may be beyond their last events.
	reached collector.Time
}

type openFile struct {
	*cursor
	node *node
}

func newMerge(recordings []recording, deliver func(*collector.Batch), logger *slog.Logger, read readFunc) *merge {
	return &merge{waiting: recordings, read: read, deliver: deliver, logger: logger, copies: &copies{logger: logger}}
}

func (m *merge) run(ctx context.Context) error {
	defer func() {
		for _, f := range m.open {
			f.stop()
		}
	}()
	all := len(m.waiting)
	for len(m.open)+len(m.waiting) > 0 {
		var err error
		if len(m.open) == 0 || len(m.waiting) > 0 && m.waiting[0].start < m.open[0].due {
			err = m.openNext(ctx)
		} else {
			m.step()
			err = m.placeFirst()
		}
		if err != nil {
			return err
		}
	}
	if len(m.empty) == all {
		return errors.Join(m.empty...)
	}
	for _, err := range m.empty {
		m.logger.Warn("a file was skipped", "err", err)
	}
	return nil
}

func (m *merge) openNext(ctx context.Context) error {
	rec, among := m.waiting[0], len(m.open)+1
	if among > maxOpen {
		return fmt.Errorf("more than %d files cover the time at which %s starts; give fewer at once", maxOpen, rec.path)
	}
	c := newCursor(ctx, rec.start, func(ctx context.Context, sink collector.Sink) error { return m.read(ctx, rec, among, sink) })
	m.waiting, m.open = m.waiting[1:], slices.Insert(m.open, 0, &openFile{cursor: c, node: &node{}})
	return m.placeFirst()
}

// placeFirst moves the first recording to its place among the open ones, or closes it.
func (m *merge) placeFirst() error {
	f, rest := m.open[0], m.open[1:]
	if f.batch != nil {
		place := sort.Search(len(rest), func(i int) bool { return rest[i].due > f.due })
		copy(m.open, rest[:place])
		m.open[place] = f
		return nil
	}
	m.open, f.node.endedAt = slices.Delete(m.open, 0, 1), max(f.due, 1)
	if len(m.open) == 0 {
		m.passTime(min(m.reached, m.nextStart()))
		m.reached = 0
	}
	if isEmpty(f.err) {
		m.empty = append(m.empty, f.err)
		return nil
	}
	return f.err
}

func (m *merge) nextStart() collector.Time {
	if len(m.waiting) == 0 {
		return endOfTime
	}
	return m.waiting[0].start
}

// step delivers what the first recording has before any other is due.
func (m *merge) step() {
	f, limit := m.open[0], m.nextStart()
	if len(m.open) > 1 {
		limit = min(limit, m.open[1].due)
	}
	// A part may be a single event, whose time the detector would doubt after a silence.
	if len(m.open) > 1 && f.due.Sub(m.now) > longGap && f.due != endOfTime {
		m.passTime(f.due - 1)
	}
	b, first := f.batch, f.index == 0
	if first && b.State != nil {
		f.node.update(b, m.now != 0 && slices.ContainsFunc(m.open[1:], func(other *openFile) bool { return other.node.state != nil }))
	}
	events := m.copies.remove(f.node, b, f.take(limit))
	m.part = *b
	m.part.Events, m.part.State = events, f.node.news()
	if len(events) > 0 {
		m.now = max(events[len(events)-1].Time, 1)
	}
	if b.Dropped, b.Unparsed = 0, 0; !f.atEndOfBatch() {
		m.part.Statements, m.part.Commands, m.part.Searches, m.part.Until, m.part.Mark = nil, 0, 0, 0, collector.NoMark
		m.deliver(&m.part)
		return
	}
	m.part.Until, m.reached = min(b.Until, limit), max(m.reached, b.Until)
	m.deliver(&m.part)
	f.nextBatch()
}

func (m *merge) passTime(until collector.Time) {
	if m.now != 0 && until > m.now {
		m.deliver(&collector.Batch{Node: m.part.Node, Keyspace: m.part.Keyspace, Until: until})
	}
}
