// Package merge turns the messages of many forwarders into one stream of batches for each cache,
// in the order of event time and with nothing counted twice.
//
// It does no I/O, and knows the time only from the function that it is given.
package merge

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/wire"
)

const (
	// TickEvery is how often Tick must be called.
	TickEvery = 100 * time.Millisecond

	// maxWait is how long a message waits for other forwarders.
	maxWait = time.Second - TickEvery
	// grain is the disorder that merging may add. A finer one would make smaller batches.
	grain = 5 * time.Millisecond
	// maxLate is how far behind the others an event may be. A second more, and the detector would
	// take it for a clock that was set back.
	maxLate = 4 * time.Second
	// staleAfter is the age from which a message is not acted on.
	staleAfter = 3 * time.Second
	// silentAfter is five of the messages that even an idle forwarder sends.
	silentAfter = 5 * time.Second
	forgetAfter = 15 * time.Minute
	// evictAfter is how long a cache must have been paused to make room for another.
	evictAfter = time.Minute
	// longStall is a wait for the sink that shows, by itself, that messages are piling up.
	longStall = 100 * time.Millisecond

	maxCaches     = 64
	maxForwarders = 256      // of a cache
	maxNodes      = 1024     // of a cache
	maxViews      = 16 << 10 // of a cache: a node has one for each forwarder that watches it
	maxName       = 255
	maxInstances  = maxCaches * maxForwarders * 2
	maxHeld       = 32 << 20
	maxSpare      = 16
	// messageCost and batchCost are roughly the bytes that holding one takes, besides a message's Size.
	messageCost = 512
	batchCost   = 64 << 10
)

// The reasons for which a message is skipped, or with TooManyNodes and LongName a batch in one.
const (
	Foreign           = "foreign"
	Corrupt           = "corrupt"
	Oversized         = "oversized"
	NewerVersion      = "newer_version"
	Redelivered       = "redelivered"
	TooManyCaches     = "too_many_caches"
	TooManyForwarders = "too_many_forwarders"
	TooManyNodes      = "too_many_nodes"
	LongName          = "long_name"
)

// Body holds the batches of a message, as a wire.Message does.
type Body interface {
	Size() int
	Next(empty *collector.Batch) error
}

// Merger merges the forwarders of every cache. It is not safe for concurrent use.
type Merger struct {
	sink collector.Sink
	clock
	// up is true while the topic can be read, and upSince is when that began, by listening.
	up      bool
	upSince time.Duration

	caches  map[string]*cache
	seen    sequences
	skipped map[string]uint64
	held    int
	// arrivals counts the messages that were taken in.
	arrivals uint64
	spare    []*collector.Batch
}

// New returns a merger that hands batches to sink, which may block.
func New(sink collector.Sink, now func() time.Time) *Merger {
	m := &Merger{sink: sink, clock: clock{source: now, last: now()}, caches: map[string]*cache{}, skipped: map[string]uint64{}}
	for _, reason := range []string{
		Foreign, Corrupt, Oversized, NewerVersion, Redelivered, TooManyCaches, TooManyForwarders, TooManyNodes, LongName,
	} {
		m.skipped[reason] = 0
	}
	return m
}

// Add takes in a message, and hands over all that need no longer wait. It keeps body until it is read.
func (m *Merger) Add(partition int, h wire.Header, body Body) {
	m.advance()
	m.behind = m.now.Sub(h.SentAt) > staleAfter
	c, f, refusal := m.admit(&h)
	if refusal != "" {
		m.Skip(refusal)
		return
	}
	m.seen.note(&h)
	c.partition = partition
	c.take(f, &h, body)
	c.drain()
	c.reviewPause()
	for m.held > maxHeld {
		m.releaseOldest()
	}
}

func (m *Merger) admit(h *wire.Header) (c *cache, f *forwarder, refusal string) {
	switch {
	case h.Cache == "":
		return nil, nil, Corrupt
	case len(h.Cache) > maxName || len(h.Sender) > maxName:
		return nil, nil, LongName
	case m.seen.has(h):
		return nil, nil, Redelivered
	}
	if c = m.caches[h.Cache]; c == nil {
		if len(m.caches) == maxCaches && !m.evictCache() {
			return nil, nil, TooManyCaches
		}
		c = &cache{m: m, name: h.Cache, keyspaces: []string{""}, byName: map[string]*node{}, byID: map[string]*node{}}
		m.caches[c.name] = c
	}
	if f = c.forwarderOf(h); f == nil {
		return nil, nil, TooManyForwarders
	}
	return c, f, ""
}

func (m *Merger) evictCache() bool {
	var oldest *cache
	for _, c := range m.caches {
		if c.paused && m.listening-c.heard >= evictAfter && (oldest == nil || c.heard < oldest.heard) {
			oldest = c
		}
	}
	if oldest != nil {
		m.release(oldest)
	}
	return oldest != nil
}

func (m *Merger) releaseOldest() {
	var oldest *message
	var of *cache
	for _, c := range m.caches {
		for _, f := range c.forwarders {
			if len(f.queue) > 0 && (oldest == nil || f.queue[0].arrival < oldest.arrival) {
				oldest, of = f.queue[0], c
			}
		}
	}
	oldest.due = 0
	of.drain()
}

// Assign says which partitions are read from now on. The caches of any other are released.
func (m *Merger) Assign(partitions []int) {
	m.SetUp(true)
	for _, c := range m.caches {
		if !slices.Contains(partitions, c.partition) {
			m.release(c)
		}
	}
}

func (m *Merger) release(c *cache) {
	c.flush()
	c.mark(collector.Released)
	delete(m.caches, c.name)
}

// SetUp says whether the topic can be read. While it cannot, no forwarder is blamed for its silence.
func (m *Merger) SetUp(up bool) {
	if m.advance(); up && !m.up {
		m.upSince = m.listening
	}
	m.up = up
}

// Tick does the work that depends on time passing.
func (m *Merger) Tick() {
	m.advance()
	for _, c := range m.caches {
		c.drain()
		c.reviewForwarders()
		c.reviewKeyspaces()
		c.reviewPause()
	}
}

// Flush hands over all that is waiting.
func (m *Merger) Flush() {
	m.advance()
	for _, c := range m.caches {
		c.flush()
	}
}

// Skip counts a message that could not be used.
func (m *Merger) Skip(reason string) { m.skipped[reason]++ }

// Skipped returns the count for every reason.
func (m *Merger) Skipped() map[string]uint64 { return maps.Clone(m.skipped) }

// Held returns the bytes that wait for other forwarders.
func (m *Merger) Held() int { return m.held }

// Forwarders lists the forwarders by cache and name.
func (m *Merger) Forwarders() []Forwarder {
	var all []Forwarder
	for _, c := range m.caches {
		all = c.appendForwarders(all)
	}
	slices.SortFunc(all, func(a, b Forwarder) int { return cmp.Or(cmp.Compare(a.Cache, b.Cache), cmp.Compare(a.Name, b.Name)) })
	return all
}

func (m *Merger) newBatch() *collector.Batch {
	if len(m.spare) == 0 {
		return collector.NewBatch()
	}
	b := m.spare[len(m.spare)-1]
	m.spare = m.spare[:len(m.spare)-1]
	return b
}

func (m *Merger) recycle(b *collector.Batch) {
	if len(m.spare) < maxSpare {
		b.Reset()
		m.spare = append(m.spare, b)
	}
}

// sequences remembers how far the latest instances have come. When recent is full, older is forgotten.
type sequences struct{ recent, older map[instance]uint64 }

type instance struct{ id, cache uint64 }

func instanceOf(h *wire.Header) instance {
	return instance{h.Instance, collector.HashLiteral([]byte(h.Cache))}
}

func (s *sequences) has(h *wire.Header) bool {
	key := instanceOf(h)
	return h.Sequence <= max(s.recent[key], s.older[key])
}

func (s *sequences) note(h *wire.Header) {
	if s.recent == nil || len(s.recent) == maxInstances {
		s.older, s.recent = s.recent, map[instance]uint64{}
	}
	s.recent[instanceOf(h)] = h.Sequence
}
