package sim

import (
	"strconv"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/report"
)

// noisy adds requests at a rate that changes by up to a fifth each second.
func (w *world) noisy(rate float64, request func()) {
	const swing = 0.2
	var until collector.Time
	var share float64
	w.traffic(rate*(1+swing), func() {
		if w.now >= until {
			until, share = w.now.Add(second), (1+swing*(2*w.Float64()-1))/(1+swing)
		}
		if w.chance(share) {
			request()
		}
	})
}

// ordinaryDay starts a noisy cache with a level share of absent ids from all of its hosts, and returns their rate.
func (w *world) ordinaryDay() (c *cache, absent float64) {
	c, keys := w.cache(), w.count(1000, 3000)
	c.hosts, c.ttl, c.fill = w.fleet(w.count(6, 20), c.hosts[0].pooling), w.lifetime(2*time.Minute), bySet
	c.describe()
	c.preload(keys*w.count(80, 95)/100, c.ttl/2, c.ttl)
	rate, share := w.number(400, 1200), w.number(0.08, 0.6)
	w.note("rate=%.0f absent=%.0f%%", rate, 100*share)
	w.noisy(rate, func() {
		id := w.count(1, keys)
		if c.ordinary = w.chance(share); c.ordinary {
			id = firstAbsent + w.IntN(1<<40)
		}
		c.read(id)
		c.ordinary = false
	})
	w.standing = append(w.standing, report.Penetration)
	return c, rate * share
}

func standingFlow(w *world) {
	w.ordinaryDay()
	w.play(w.between(20*second, 30*second))
}

// scanOnOrdinaryDay has a scan that is told from the standing flow by its own hosts, by the order of its ids, or by its size alone.
func scanOnOrdinaryDay(w *world) {
	c, absent := w.ordinaryDay()
	w.play(w.between(8*second, 12*second))
	hosts, rate, next := c.hosts, w.number(60, 200), firstAbsent
	id := func() int { return firstAbsent + w.IntN(1<<40) }
	switch w.IntN(3) {
	case 0:
		hosts = w.fleet(w.count(1, 2), held)
	case 1:
		c.id, id = strconv.Itoa, func() int { next += w.count(1, 5); return next }
	default:
		rate = max(rate, absent*w.number(1.5, 3))
	}
	ep := c.probeFrom(hosts, rate, id)
	ep.counted, ep.needsCommands = true, true // only hits show that a pattern with so many absent ids is a cache
}

// standingKey has a key that is hot, or nearly so, from the start.
func (w *world) standingKey() *herd {
	h := w.usualHerd()
	h.ttl, h.rate = w.lifetime(5*time.Minute), w.number(850, 2000)
	h.preload(1, h.ttl/2, h.ttl)
	h.describe()
	w.note("rate=%.0f", h.rate)
	w.noisy(h.rate, func() { h.read(1) })
	h.key.alwaysHot, w.standing = true, append(w.standing, report.HotKey)
	return h
}

func standingHeat(w *world) {
	w.standingKey()
	w.play(w.between(12*second, 20*second))
}

func hotterKey(w *world) {
	h := w.standingKey()
	w.play(w.between(8*second, 10*second))
	ep := &episode{kind: report.HotKey, key: string(h.key.name), start: w.now, seenBy: w.now.Add(otherDelay), needsCommands: true}
	w.traffic(h.rate*w.number(2, 3), func() { h.read(1) })
	w.play(w.between(7*second, 9*second))
	ep.end, w.episodes = w.now, append(w.episodes, ep)
}
