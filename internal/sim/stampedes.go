package sim

import (
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/report"
)

// herd is a popular key, id 1 of its cache.
type herd struct {
	*cache
	key  *entry
	rate float64
	lead time.Duration // of traffic before each expiry
}

// herd draws a key whose readers make some 40 to 1,000 loads while one is under way.
func (w *world) herd(fastest, slowest time.Duration) *herd {
	h := &herd{cache: w.cache(), lead: w.between(5*second, 9*second)}
	if w.chance(0.3) {
		name := pick(w, "home-best-sellers", "all", "top10", "global")
		h.entries[1] = w.key(h.prefix + name)
	}
	h.key = h.entry(1)
	h.latency = w.scale(fastest, slowest)
	h.ttl = w.lifetime(8*second + 4*h.latency)
	h.rate = w.number(max(30, 40/h.latency.Seconds()), min(550, 1000/h.latency.Seconds()))
	return h
}

func (w *world) usualHerd() *herd { return w.herd(80*ms, 1500*ms) }

// gather starts the readers.
func (h *herd) gather() {
	h.describe()
	h.w.note("rate=%.0f", h.rate)
	h.w.traffic(h.rate, func() { h.read(1) })
}

// ride plays through a gap that is about to open, until its last fill.
func (h *herd) ride() {
	h.w.play(2*second + 5*h.latency/2)
	h.w.settle()
}

// expire plays through the key's next expiry. An unguarded key's stampede must be forecast, if its
// TTL has been seen.
func (h *herd) expire() {
	w, due := h.w, h.key.deadline
	w.approach(due, h.lead)
	if h.guard == unguarded && h.key.written && !h.hung {
		w.outlooks = append(w.outlooks, outlook{
			at: w.now, kind: report.Stampede, key: h.key, from: due, to: due, loads: h.rate * h.latency.Seconds(),
		})
	}
	h.ride()
}

// cached stores the key, during the watch or before it.
func (h *herd) cached() {
	if h.w.chance(0.25) {
		h.w.note("written before the watch")
		h.preload(1, 6*second, min(h.ttl, 10*second))
		return
	}
	h.prime(1)
}

func (h *herd) expireAFewTimes() {
	h.cached()
	h.gather()
	for range h.w.count(1, 2) {
		h.expire()
	}
}

func expiryStampede(w *world) { w.usualHerd().expireAFewTimes() }

func slowOriginStampede(w *world) { w.herd(2*second, 8*second).expireAFewTimes() }

func stampedeFilled(style fillStyle) func(*world) {
	return func(w *world) {
		h := w.usualHerd()
		h.fill = style
		h.expireAFewTimes()
	}
}

// recheckStampede has each loader look again, so that only the first writes.
func recheckStampede(w *world) {
	h := w.usualHerd()
	h.hosts, h.fill, h.recheck = w.fleet(w.count(1, 12), held), bySet, new(pick(w, collector.OpRead, collector.OpProbe))
	h.ttl = w.lifetime(time.Minute)
	w.note("exists=%t", *h.recheck == collector.OpProbe)
	h.preload(1, h.ttl*3/4, h.ttl)
	h.gather()
	w.play(h.lead)
	invalidate(w, h.key)
	h.ride()
}

func otherConnectionStampede(w *world) {
	h := w.usualHerd()
	h.hosts = w.fleet(w.count(1, 8), pooled)
	h.expireAFewTimes()
}

func mgetStampede(w *world) {
	h := w.usualHerd()
	h.fill = pick(w, bySet, byMSet)
	others := w.count(50, 300)
	for id := 2; id <= 3*others+1; id++ {
		w.preload(h.entry(id), collector.ClassData, h.size, 2*h.ttl+time.Hour)
	}
	h.prime(1)
	h.describe()
	w.note("rate=%.0f", h.rate)
	w.traffic(h.rate, func() { h.readMany(1+w.count(1, others), 1, 1+others+w.count(1, 2*others)) })
	h.expire()
}

// removedStampede has a key taken away long before its TTL ends.
func removedStampede(remove func(*world, *entry)) func(*world) {
	return func(w *world) {
		h := w.usualHerd()
		h.ttl = w.lifetime(time.Minute)
		if w.chance(0.3) {
			w.note("written before the watch")
			h.preload(1, h.ttl*3/4, h.ttl)
		} else {
			h.prime(1)
		}
		h.gather()
		w.play(h.lead)
		remove(w, h.key)
		h.ride()
	}
}

func invalidate(w *world, e *entry) { w.del(w.loner(), e) }

func coldStampede(w *world) {
	h := w.usualHerd()
	w.play(w.between(0, 8*second))
	h.gather()
	h.ride()
}

func hungOriginStampede(w *world) {
	h := w.usualHerd()
	h.cached()
	h.gather()
	h.hung = true
	h.expire()
	w.play(w.between(6*second, 10*second))
}

func processLockStampede(w *world) {
	h := w.herd(500*ms, 3*second)
	h.hosts, h.guard, h.rate = w.fleet(w.count(18, 60), h.hosts[0].pooling), processLock, w.number(250, 550)
	h.expireAFewTimes()
}

func shortLockStampede(w *world) {
	h := w.herd(2*second, 4*second)
	h.rate = w.number(25, 40)
	h.useSharedLock((h.latency / time.Duration(w.count(25, 35))).Round(ms), 400*ms)
	h.expireAFewTimes()
}

func sixServers(w *world) {
	h := w.herd(150*ms, 800*ms)
	h.hosts, h.ttl = w.fleet(6, h.hosts[0].pooling), 300*second
	h.prime(1)
	h.gather()
	for range 4 {
		h.expire()
	}
}

// bestSellers is 8,000 reads a second on one key, and 3,000 loads when it expires.
func bestSellers(w *world) {
	h := w.usualHerd()
	h.hosts, h.fill = w.fleet(6, h.hosts[0].pooling), bySet
	h.rate, h.latency, h.spread = 8000, 380*ms, 0.02
	h.ttl = max(h.ttl, 20*second)
	h.prime(1)
	w.play(6 * second) // so that the key is not hot from the start
	h.gather()
	due := h.key.deadline
	w.approach(due, 3*second)
	w.outlooks = append(w.outlooks, outlook{at: w.now, kind: report.Stampede, key: h.key, from: due, to: due, loads: 3000})
	w.play(2600 * ms) // until the server's own count of writes has been read
}

// singleFlight is a herd behind a lock that works: a shared one with polling waiters, or one in
// the only process.
func singleFlight(shared bool) func(*world) {
	return func(w *world) {
		h := w.herd(100*ms, 3*second)
		if shared {
			h.rate = w.number(25, 150)
			// The waiters' polls stay below the rate of a hot key.
			poll := max(20*ms, seconds(h.rate*h.latency.Seconds()/400)).Round(ms)
			h.useSharedLock((3*h.latency + w.scale(second, 30*second)).Round(second), poll)
		} else {
			h.hosts, h.guard = w.fleet(w.count(1, 2), h.hosts[0].pooling), processLock
		}
		h.prime(1)
		h.gather()
		h.expire()
		for range w.count(1, 2) {
			w.approach(h.key.deadline, h.lead)
			w.outlooks = append(w.outlooks, outlook{at: w.now, kind: report.Stampede, key: h.key})
			h.ride()
		}
	}
}

// manyParts is a herd behind a lock that works, whose one load is stored in dozens of commands.
func manyParts(w *world) {
	h := w.usualHerd()
	h.hosts, h.guard, h.fill, h.parts = w.fleet(1, h.hosts[0].pooling), processLock, byHash, w.count(15, 40)
	h.expireAFewTimes()
}

// earlyRefresh has one reader, or a job, load the key anew shortly before it would expire.
func earlyRefresh(w *world) {
	h := w.usualHerd()
	h.fill = pick(w, bySet, byHash, byLua)
	refresher := pick(w, h.hosts[0], w.fleet(1, held)[0])
	h.prime(1)
	h.gather()
	for range 3 {
		w.approach(h.key.deadline.Add(-2*h.latency-second), h.lead)
		r := request{refresher, w.take(refresher), 1, h.key}
		w.get(r.conn, r.key)
		h.load(r, func() {})
		w.play(3*second + 2*h.latency)
	}
}

// oftenInvalidated has a popular key deleted many times a second, and a quick origin.
func oftenInvalidated(w *world) {
	h := w.usualHerd()
	h.latency, h.rate = w.scale(ms, 5*ms), w.number(50, 300)
	h.prime(1)
	h.gather()
	job, rate := w.loner(), w.number(2, 50)
	w.note("deletes=%.0f/s", rate)
	w.traffic(rate, func() { w.del(job, h.key) })
	w.play(15 * second)
}

func hotKey(w *world) {
	h := w.usualHerd()
	h.ttl, h.rate = w.lifetime(time.Minute), w.number(1500, 4000)
	h.preload(1, h.ttl/2, h.ttl)
	h.read(1)
	w.play(w.between(4*second, 8*second))
	h.gather()
	w.play(w.between(5500*ms, 7*second))
}

func writeHotKey(w *world) {
	key, hosts, rate := w.key(w.shape().name(1)), w.fleet(w.count(1, 12), pooled), w.number(1500, 4000)
	write := command{op: pick(w, collector.OpUpdate, collector.OpSet, collector.OpAdd), size: 8}
	w.note("key=%s rate=%.0f op=%d", key.name, rate, write.op)
	w.get(w.loner(), key)
	w.play(w.between(4*second, 8*second))
	w.traffic(rate, func() {
		if write.op == collector.OpAdd {
			write.part = uint16(w.Uint32())
		}
		w.do(w.take(pick(w, hosts...)), key, write)
	})
	w.play(w.between(5500*ms, 7*second))
}
