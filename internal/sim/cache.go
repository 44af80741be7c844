package sim

import (
	"time"

	"github.com/drover/drover/collector"
)

// fillStyle is how a library stores what it loaded.
type fillStyle string

const (
	bySet   fillStyle = "SET"
	bySetNX fillStyle = "SET-NX" // and a GET afterwards, as Django does
	byHash  fillStyle = "hash"
	byMSet  fillStyle = "MSET"
	byLua   fillStyle = "Lua"
)

// guard is what keeps concurrent misses from all loading.
type guard string

const (
	unguarded   guard = "none"
	processLock guard = "process-lock"
	sharedLock  guard = "shared-lock"
)

// markers is how a library remembers that an id does not exist.
type markers string

const (
	noMarkers    markers = "none"
	markerAtKey  markers = "at-key"
	markerAfter  markers = "second-key-after"  // looked up when the key misses
	markerBefore markers = "second-key-before" // looked up first
)

// firstAbsent is the least id that the origin does not have.
const firstAbsent = 1_000_000

// cache is an application's cache-aside code for one pattern of keys.
type cache struct {
	w *world
	shape
	hosts       []*host
	ttl, jitter time.Duration
	latency     time.Duration
	spread      float64 // of the latency, as a share on either side
	size        int
	fill        fillStyle
	parts       int  // commands in a fill by hash
	hung        bool // the origin never answers
	// recheck, if it is a read, comes after each load; only if that misses is the value stored.
	recheck *collector.Op
	// unfilled is true if readers store nothing, and ordinary while the absent ids asked for are those of every day.
	unfilled, ordinary bool

	guard         guard
	lockTTL, poll time.Duration
	lockPrefix    string
	lockSuffix    string
	flights       map[flight]bool

	markers     markers
	markerOp    collector.Op
	markerClass collector.Class

	entries map[int]*entry
	loads   []load
}

type flight struct {
	host *host
	key  *entry
}

// request is one lookup by the application.
type request struct {
	host *host
	conn *conn
	id   int
	key  *entry
}

// cache draws an unguarded cache with a quick origin.
func (w *world) cache() *cache {
	return &cache{
		w: w, shape: w.shape(), hosts: w.fleet(w.count(1, 12), pick(w, held, held, multiplexed, pooled)),
		ttl: w.lifetime(20 * second), latency: w.scale(3*ms, 200*ms), spread: w.number(0.05, 0.25), size: int(w.number(100, 20000)),
		fill: pick(w, bySet, bySet, bySet, bySet, bySetNX, byHash, byLua), parts: w.count(1, 3),
		guard: unguarded, flights: map[flight]bool{}, markers: noMarkers, entries: map[int]*entry{},
	}
}

func (c *cache) describe() {
	c.w.note("key=%s ttl=%v latency=%v±%.0f%% hosts=%d/%s fill=%s",
		c.entry(1).name, c.ttl, c.latency, 100*c.spread, len(c.hosts), c.hosts[0].pooling, c.fill)
}

func (c *cache) entry(id int) *entry {
	e := c.entries[id]
	if e == nil {
		e = c.w.key(c.name(id))
		c.entries[id] = e
	}
	return e
}

func (c *cache) marker(id int) *entry {
	return c.w.key(c.prefix + "null" + c.separator + c.id(id))
}

// preload stores ids 1 to n before the watch, each with a time left between lo and hi.
func (c *cache) preload(n int, lo, hi time.Duration) {
	for id := 1; id <= n; id++ {
		c.w.preload(c.entry(id), collector.ClassData, c.size, c.w.between(lo, hi))
	}
}

func (c *cache) useSharedLock(ttl, poll time.Duration) {
	c.guard, c.lockTTL, c.poll = sharedLock, ttl, poll
	if c.lockPrefix = pick(c.w, "_lock", "lock:", "mutex:", ""); c.lockPrefix == "" {
		c.lockSuffix = pick(c.w, ":lock", "~lock", ":building")
	}
	c.w.note("lock=%sK%s/%v poll=%v", c.lockPrefix, c.lockSuffix, ttl, poll)
}

func (c *cache) useMarkers(m markers) {
	c.markers, c.markerOp, c.markerClass = m, pick(c.w, collector.OpRead, collector.OpProbe), collector.ClassNull
	if m != markerAtKey && c.w.chance(0.6) {
		c.markerClass = collector.ClassFlag
	}
	c.w.note("markers=%s flag=%t exists=%t", m, c.markerClass == collector.ClassFlag, c.markerOp == collector.OpProbe)
}

// read looks up an id from any host.
func (c *cache) read(id int) { c.readFrom(pick(c.w, c.hosts...), id) }

func (c *cache) readFrom(h *host, id int) {
	r := request{h, c.w.take(h), id, c.entry(id)}
	marked := func(when markers) bool {
		return c.markers == when && c.w.do(r.conn, c.marker(id), command{op: c.markerOp})
	}
	if marked(markerBefore) || c.w.get(r.conn, r.key) || marked(markerAfter) {
		h.release(r.conn)
		return
	}
	switch c.guard {
	case unguarded:
		c.load(r, func() {})
	case processLock:
		f := flight{h, r.key}
		if c.flights[f] {
			h.release(r.conn)
			return
		}
		c.flights[f] = true
		c.load(r, func() { delete(c.flights, f) })
	case sharedLock:
		c.contend(r)
	}
}

// readMany is MGET, and one query for all that it missed.
func (c *cache) readMany(ids ...int) {
	h := pick(c.w, c.hosts...)
	conn := c.w.take(h)
	var missed []*entry
	for _, id := range ids {
		if e := c.entry(id); !c.w.get(conn, e) {
			missed = append(missed, e)
		}
	}
	if len(missed) == 0 {
		h.release(conn)
		return
	}
	c.query(h, false, func() {
		for _, e := range missed {
			c.store(c.w.again(h, conn), e)
		}
		h.release(conn)
	}, missed...)
}

// contend takes the shared lock, or polls until the key is there.
func (c *cache) contend(r request) {
	w, lock := c.w, c.w.key(c.lockPrefix+string(r.key.name)+c.lockSuffix)
	if !w.claim(r.conn, lock, c.lockTTL) {
		w.after(w.between(c.poll*3/4, c.poll*5/4), func() {
			if r.conn = w.again(r.host, r.conn); w.get(r.conn, r.key) {
				r.host.release(r.conn)
				return
			}
			c.contend(r)
		})
		return
	}
	token := lock.deadline
	w.get(r.conn, r.key) // the second check, which misses: no time has passed
	c.load(r, func() {
		if w.do(r.conn, lock, command{op: collector.OpRead, flags: collector.Scripted}) && lock.deadline == token {
			w.do(r.conn, lock, command{op: collector.OpDelete, flags: collector.Scripted})
		}
	})
}

func (c *cache) load(r request, done func()) {
	absent := r.id >= firstAbsent
	c.query(r.host, absent, func() {
		conn := c.w.again(r.host, r.conn)
		marker := command{op: collector.OpSet, class: c.markerClass, size: 1, ttl: max(c.ttl/4, time.Minute)}
		switch {
		case c.unfilled, c.recheck != nil && c.w.do(conn, r.key, command{op: *c.recheck}):
		case !absent:
			c.store(conn, r.key)
		case c.markers == markerAtKey:
			c.w.do(conn, r.key, marker)
		case c.markers != noMarkers:
			c.w.do(conn, c.marker(r.id), marker)
		}
		done()
		r.host.release(r.conn)
	}, r.key)
}

// query asks the origin. This is the only place where loads are counted.
func (c *cache) query(h *host, absent bool, answered func(), keys ...*entry) {
	w := c.w
	took := time.Duration(float64(c.latency) * (1 + c.spread*(2*w.Float64()-1)))
	for _, e := range keys {
		l := load{key: e, host: h, start: w.now, end: w.now.Add(took), absent: absent, cause: e.cause}
		l.first, l.lapsed = e.gap == nil && !e.present, e.lapsed
		l.refused, l.marked = c.fill == bySetNX, absent && c.markers != noMarkers
		if l.rechecked, l.ordinary = c.recheck != nil, c.ordinary; c.hung {
			l.end = 0
		}
		c.loads = append(c.loads, l)
		w.countLoad(l)
	}
	if !c.hung {
		w.loading++
		w.after(took, func() { w.loading--; answered() })
	}
}

func (c *cache) store(conn *conn, e *entry) {
	w := c.w
	set := command{op: collector.OpSet, size: c.size, ttl: c.ttl + w.between(0, c.jitter).Round(ms)}
	switch c.fill {
	case bySet:
		w.do(conn, e, set)
	case byLua:
		set.flags = collector.Scripted
		w.do(conn, e, set)
	case bySetNX:
		set.flags = collector.IfAbsent
		w.do(conn, e, set)
		w.get(conn, e)
	case byMSet:
		w.do(conn, e, command{op: collector.OpSet, size: c.size})
		w.expire(conn, e, set.ttl)
	case byHash:
		for part := range c.parts {
			w.do(conn, e, command{op: collector.OpAdd, size: c.size / c.parts, part: uint16(7919 * (part + 1))})
		}
		w.expire(conn, e, set.ttl)
	}
}

// prime has one request load an id, so that its TTL and its load time are seen.
func (c *cache) prime(id int) {
	c.read(id)
	c.w.settle()
}

// warm has a job store ids 1 to n within d.
func (c *cache) warm(n int, d time.Duration) {
	job := c.w.loner()
	for id := 1; id <= n; id++ {
		c.store(job, c.entry(id))
		c.w.skipTo(c.w.now.Add(d / time.Duration(n)))
	}
}

// browse reads ids 1 to n evenly.
func (c *cache) browse(n int, rate float64) {
	c.w.note("keys=%d rate=%.0f", n, rate)
	c.w.traffic(rate, func() { c.read(c.w.count(1, n)) })
}

// browseTail reads ids 1 to n, the low ones most.
func (c *cache) browseTail(n int, rate float64) {
	c.w.traffic(rate, func() {
		u := c.w.Float64()
		c.read(1 + int(u*u*float64(n)))
	})
}
