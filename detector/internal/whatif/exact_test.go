package whatif_test

import (
	"cmp"
	"container/list"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"strconv"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

const second = time.Second

// family is the traffic of one pattern.
type family struct {
	name string
	keys int
	// skew is Zipf's exponent; zero is uniform.
	skew, rate    float64
	ttl, loadTime time.Duration
	jitter        float64
	// These are shares of its requests.
	deletes, overwrites, absent float64
	// markerTTL, if set, is that of the null markers for absent ids.
	markerTTL time.Duration
	sliding   bool
	// flags are those of its writes.
	flags collector.Flags
	// checksAge is true if its library deletes a value that it reads at the very end of its TTL.
	checksAge bool
	size      uint32
}

// workload is a cache-aside application. The watch begins after warmUp.
type workload struct {
	families        []family
	warmUp, watched time.Duration
	flushAt         time.Duration
	// room, if set, is the memory for keys, which are evicted in exact LRU order.
	room float64
	seed uint64
}

type request struct {
	at     time.Duration
	op     collector.Op
	family int
	// id is negative for one that does not exist.
	id     int
	jitter float64
}

func (w *workload) requests() []request {
	random := rand.New(rand.NewPCG(w.seed, 7))
	var all []request
	for i, f := range w.families {
		cumulative, sum := make([]float64, f.keys), 0.0
		for id := range cumulative {
			sum += math.Pow(float64(id+1), -f.skew)
			cumulative[id] = sum
		}
		for at := time.Duration(0); at < w.warmUp+w.watched; at += time.Duration(random.ExpFloat64() / f.rate * float64(second)) {
			r := request{at: at, family: i, id: sort.SearchFloat64s(cumulative, random.Float64()*sum), jitter: 1 + f.jitter*(2*random.Float64()-1)}
			switch draw := random.Float64(); {
			case draw < f.deletes:
				r.op = collector.OpDelete
			case draw < f.deletes+f.overwrites:
				r.op = collector.OpSet
			case draw < f.deletes+f.overwrites+f.absent:
				r.id = -1 - random.IntN(f.keys)
			}
			all = append(all, r)
		}
	}
	if w.flushAt > 0 {
		all = append(all, request{at: w.warmUp + w.flushAt, op: collector.OpFlush})
	}
	slices.SortStableFunc(all, func(a, b request) int { return cmp.Compare(a.at, b.at) })
	return all
}

// bytes is what Redis takes for one of the family's keys, whose values are of sizes that need no rounding.
func (f *family) bytes(id int) float64 {
	if id < 0 {
		return 32 + 16 + 72
	}
	if f.ttl == 0 {
		return float64(f.valueSize()) + 6 + 16 + 16 + 36
	}
	return float64(f.valueSize()) + 6 + 16 + 16 + 72
}

func (f *family) valueSize() uint32 { return cmp.Or(f.size, 250) }

// truth is what happened during the watch. bytes are each family's mean, from a cold start over its last quarter.
type truth struct {
	loads, bytes  []float64
	reads, misses float64
}

type stored struct {
	family, id int
	due        time.Duration
}

// exact is a cache with nothing left out.
type exact struct {
	*workload
	factor float64
	keys   map[[2]int]*list.Element
	order  list.List
	used   float64
	// fills holds each family's loads that are under way.
	fills [][]request
	out   *camera
	truth
}

// run plays the requests with every TTL multiplied by factor. out may be nil.
func (w *workload) run(requests []request, factor float64, out *camera) truth {
	n := len(w.families)
	c := &exact{workload: w, factor: factor, keys: map[[2]int]*list.Element{}, fills: make([][]request, n), out: out}
	c.loads, c.bytes = make([]float64, n), make([]float64, n)
	const looks = 20
	span := w.watched
	if w.warmUp == 0 {
		span /= 4
	}
	look := w.warmUp + w.watched - span
	for _, r := range requests {
		c.finishLoads(r.at)
		for ; r.at >= look; look += span / looks {
			for _, e := range c.keys {
				if s := e.Value.(*stored); s.due > look {
					c.bytes[s.family] += w.families[s.family].bytes(s.id) / looks
				}
			}
		}
		c.serve(r)
	}
	return c.truth
}

func (c *exact) finishLoads(until time.Duration) {
	for {
		next := -1
		for i, fills := range c.fills {
			if len(fills) > 0 && fills[0].at <= until && (next < 0 || fills[0].at < c.fills[next][0].at) {
				next = i
			}
		}
		if next < 0 {
			return
		}
		c.set(c.fills[next][0])
		c.fills[next] = c.fills[next][1:]
	}
}

func (c *exact) show(r request, e collector.Event) {
	if c.out != nil && r.at >= c.warmUp {
		c.out.show(r, &c.families[r.family], e)
	}
}

func (c *exact) remove(e *list.Element) {
	s := c.order.Remove(e).(*stored)
	c.used -= c.families[s.family].bytes(s.id)
	delete(c.keys, [2]int{s.family, s.id})
}

func (c *exact) life(r request) time.Duration {
	return time.Duration(float64(c.families[r.family].ttl) * r.jitter * c.factor)
}

func (c *exact) set(r request) {
	f := &c.families[r.family]
	e := collector.Event{Op: collector.OpSet, TTL: c.life(r), Size: f.valueSize(), Flags: f.flags}
	if r.id < 0 {
		e.TTL, e.Size, e.Class = f.markerTTL, 4, collector.ClassNull
	}
	if old := c.keys[[2]int{r.family, r.id}]; old != nil {
		c.remove(old)
	}
	c.keys[[2]int{r.family, r.id}] = c.order.PushFront(&stored{r.family, r.id, r.at + cmp.Or(e.TTL, 1000*time.Hour)})
	c.show(r, e)
	for c.used += f.bytes(r.id); c.room > 0 && c.used > c.room; c.remove(c.order.Back()) {
		s, op := c.order.Back().Value.(*stored), collector.OpEvicted
		if s.due <= r.at {
			op = collector.OpExpired
		}
		c.show(request{at: r.at, family: s.family, id: s.id}, collector.Event{Op: op, Flags: collector.Notified})
	}
}

func (c *exact) serve(r request) {
	f, found := &c.families[r.family], c.keys[[2]int{r.family, r.id}]
	if found != nil && found.Value.(*stored).due <= r.at {
		c.remove(found)
		c.show(r, collector.Event{Op: collector.OpExpired, Flags: collector.Notified})
		found = nil
	}
	counted := 0.0
	if r.at >= c.warmUp {
		counted = 1
	}
	switch {
	case r.op == collector.OpFlush:
		clear(c.keys)
		c.used = 0
		c.order.Init()
		c.show(r, collector.Event{Op: r.op})
	case r.op == collector.OpSet:
		c.set(r)
	case r.op == collector.OpDelete:
		if c.show(r, collector.Event{Op: r.op}); found != nil {
			c.remove(found)
		}
	case found != nil && f.checksAge && found.Value.(*stored).due-r.at < c.life(r)/200:
		c.show(r, collector.Event{Outcome: collector.Hit})
		c.show(r, collector.Event{Op: collector.OpDelete})
		c.remove(found)
		c.loads[r.family] += counted
		c.set(r)
	case found != nil:
		c.reads += counted
		c.order.MoveToFront(found)
		if c.show(r, collector.Event{Outcome: collector.Hit}); f.sliding {
			found.Value.(*stored).due = r.at + c.life(r)
			c.show(r, collector.Event{Op: collector.OpExpire, TTL: c.life(r)})
		}
	default:
		c.reads, c.misses = c.reads+counted, c.misses+counted
		c.loads[r.family] += counted
		if c.show(r, collector.Event{Outcome: collector.Miss}); r.id >= 0 || f.markerTTL > 0 {
			r.at += cmp.Or(f.loadTime, time.Millisecond)
			c.fills[r.family] = append(c.fills[r.family], r)
		}
	}
}

// views are the ways in which drover may see a server.
var views = map[string]collector.SourceState{
	"stream":        {Up: true, Commands: true, Misses: true, Evictions: true},
	"monitor":       {Up: true, Commands: true},
	"sampled":       {Up: true, Live: true, Commands: true, Misses: true, Evictions: true, Sampled: true},
	"notifications": {Up: true, Live: true, Misses: true, Evictions: true, Writes: true},
}

// camera shows a detector what one view has of the traffic.
type camera struct {
	state    collector.SourceState
	detector *detector.Detector
	batch    *collector.Batch
	key      []byte
	// limitAt, if set, is when the server is given a maxmemory.
	limitAt time.Duration
}

func newCamera(view string, window time.Duration) *camera {
	config := detector.Config{Thresholds: detector.DefaultThresholds(), Window: window}
	return &camera{state: views[view], detector: detector.New(config), batch: collector.NewBatch()}
}

var epoch = collector.TimeOf(time.Date(2026, 5, 7, 12, 0, 7, 0, time.UTC))

func (c *camera) show(r request, f *family, e collector.Event) {
	const oneIn = 10
	notified := e.Flags&collector.Notified != 0
	switch e.Weight = 1; {
	case !c.state.Misses && notified:
	case !c.state.Misses:
		e.Outcome = collector.Unknown
		c.add(r, f, e)
	case notified || c.state.Commands && !c.state.Sampled:
		c.add(r, f, e)
	case c.state.Writes && e.Outcome != collector.Hit:
		c.add(r, f, collector.Event{Op: e.Op, Outcome: e.Outcome, Flags: collector.Notified, Weight: 1})
		if e.Op == collector.OpSet && r.id%oneIn == 0 { // the key sample comes by
			c.add(r, f, collector.Event{Op: collector.OpStored, Outcome: collector.Hit, TTL: e.TTL, Size: uint32(f.bytes(r.id))})
		}
	case c.state.Sampled:
		if e.Outcome == collector.Miss {
			c.add(r, f, collector.Event{Outcome: collector.Miss, Flags: collector.Notified, Weight: 1})
		}
		if e.Flags, e.Weight = collector.Sampled, oneIn; r.at/(20*time.Millisecond)%oneIn == 0 {
			if e.Outcome == collector.Miss {
				e.Weight = 0
			}
			c.add(r, f, e)
		}
	}
}

func (c *camera) add(r request, f *family, e collector.Event) {
	if c.limitAt > 0 && r.at > c.limitAt && c.state.Holds == nil {
		c.flush()
		c.state.Holds = &collector.Holdings{MaxBytes: 1 << 30}
	}
	id := r.id
	if id < 0 {
		id = f.keys - id
	}
	c.key = strconv.AppendInt(append(append(c.key[:0], f.name...), ':'), int64(id), 10)
	added := c.batch.Add(c.key, nil)
	added.Time, added.Hash, added.Conn = epoch.Add(r.at), collector.HashKey(0, c.key), uint32(math.Float64bits(r.jitter)+uint64(r.id)%32<<27)|1
	added.Op, added.Outcome, added.Flags, added.Class, added.TTL, added.Size, added.Weight = e.Op, e.Outcome, e.Flags, e.Class, e.TTL, e.Size, e.Weight
	if c.batch.Full() {
		c.flush()
	}
}

func (c *camera) flush() {
	c.batch.Node, c.batch.State = "test", new(c.state)
	c.detector.Observe(c.batch)
	c.batch.Reset()
}

func (c *camera) report() *report.Report {
	c.flush()
	c.detector.Finish()
	return c.detector.Report()
}

func patternOf(r *report.Report, name string) report.PatternStats {
	for _, p := range r.Patterns {
		if p.Pattern == name+":*" {
			return p
		}
	}
	return report.PatternStats{}
}
