package sim

import (
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

// warmCache draws one whose keys are all there, and are each read every few seconds.
func (w *world) warmCache() (c *cache, keys int, rate float64) {
	c, keys = w.cache(), w.count(600, 2000)
	c.ttl, c.fill = w.lifetime(5*time.Minute), pick(w, bySet, bySet, byHash)
	c.describe()
	c.preload(keys, c.ttl/2, c.ttl)
	return c, keys, min(900, float64(keys)*w.number(0.3, 0.8))
}

// witnessSurge plays through the reloads that follow an invalidation.
func (c *cache) witnessSurge(trigger string) {
	since := c.w.now
	c.w.play(c.w.between(12*second, 15*second))
	ep := c.witness(report.Avalanche, since, detector.DefaultThresholds().WaveKeys, func(load) bool { return true })
	ep.cause, ep.trigger, ep.counted = report.CauseInvalidation, trigger, true
}

func massDelete(w *world) {
	c, keys, rate := w.warmCache()
	c.browse(keys, rate)
	w.play(w.between(6*second, 12*second))
	job, lasts := w.loner(), w.scale(ms, second)
	for id := 1; id <= keys; id++ {
		w.after(lasts*time.Duration(id)/time.Duration(keys), func() { w.del(job, c.entry(id)) })
	}
	c.witnessSurge(c.noun)
}

// versionBump has each request read a version, which is part of the names of all the other keys.
func versionBump(w *world) {
	c, keys, rate := w.warmCache()
	version, perRequest := w.key(pick(w, "catalog_version", "ns:current", "site:build")), w.count(2, 5)
	rename := func(n int) {
		c.suffix = c.separator + digest(-n)[:12]
		clear(c.entries)
	}
	rename(1)
	c.preload(keys, c.ttl/2, c.ttl)
	w.preload(version, collector.ClassData, 12, 0)
	w.note("version=%s keys=%d rate=%.0f", version.name, keys, rate)
	w.traffic(rate/float64(perRequest), func() {
		h := pick(w, c.hosts...)
		conn := w.take(h)
		w.get(conn, version)
		h.release(conn)
		for range perRequest {
			c.readFrom(h, w.count(1, keys))
		}
	})
	w.play(w.between(6*second, 12*second))
	w.do(w.loner(), version, command{op: pick(w, collector.OpSet, collector.OpUpdate), size: 12})
	rename(2)
	c.witnessSurge(string(version.name))
}

// lapseWithoutRefill has the keys of a job expire together, with readers that store nothing.
func lapseWithoutRefill(w *world) {
	c, keys := w.cache(), w.count(450, 900)
	c.fill, c.unfilled = bySet, true
	c.describe()
	from := w.now.Add(c.ttl)
	c.warm(keys, w.scale(20*ms, 800*ms))
	c.browse(keys, float64(keys)*w.number(0.5, 1))
	w.approach(from, w.between(5*second, 7*second))
	w.play(w.between(12*second, 20*second))
	ep := c.witnessReloads(report.SynchronizedExpiry, from, detector.DefaultThresholds().WaveKeys, report.CauseExpiry)
	ep.unfilled, ep.counted = true, true
	for _, g := range w.gaps {
		g.part = true
	}
}
