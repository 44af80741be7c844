package sim

import (
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

// shop starts the honest traffic of a cache: mostly hits, and some misses that are filled.
func (c *cache) shop() {
	w, keys := c.w, c.w.count(1000, 3000)
	c.ttl = w.lifetime(2 * time.Minute)
	c.describe()
	c.preload(keys*w.count(70, 90)/100, c.ttl/2, c.ttl)
	c.browse(keys, w.number(80, 400))
}

// probe asks for absent ids for a while, from hosts of its own or through the application's.
func (c *cache) probe(rate float64, id func() int) *episode {
	w, hosts := c.w, c.hosts
	if w.chance(0.6) {
		hosts = w.fleet(w.count(1, 3), hosts[0].pooling)
	}
	return c.probeFrom(hosts, rate, id)
}

func (c *cache) probeFrom(hosts []*host, rate float64, id func() int) *episode {
	w := c.w
	lasts := w.between(9*second, 16*second)
	w.note("absent=%.0f/s from=%d", rate, len(hosts))
	since := w.now
	w.stream(source{rate, func() { c.readFrom(pick(w, hosts...), id()) }}, since.Add(lasts))
	w.play(lasts + w.between(0, 4*second))
	least := int(detector.DefaultThresholds().ScanRate * lasts.Seconds())
	return c.witness(report.Penetration, since, least, func(l load) bool { return l.absent && !l.ordinary })
}

// scan asks for ids that never repeat.
func (c *cache) scan(rate float64) {
	id := firstAbsent
	c.probe(rate, func() int { id++; return id })
}

func (c *cache) shopAWhile() {
	c.shop()
	c.w.play(c.w.between(4*second, 10*second))
}

func fastScan(w *world) {
	c := w.cache()
	c.latency = w.scale(3*ms, 2*second)
	c.shopAWhile()
	c.scan(w.number(60, 700))
}

func slowUUIDScan(w *world) {
	c := w.cache()
	c.id = uuid
	c.shopAWhile()
	c.scan(w.number(35, 50))
}

func markedScan(w *world) {
	c := w.cache()
	c.useMarkers(pick(w, markerAtKey, markerAfter, markerBefore))
	c.shopAWhile()
	c.scan(w.number(45, 300))
}

func oneAbsentID(w *world) {
	c := w.cache()
	c.shopAWhile()
	ep := c.probe(w.number(45, 500), func() int { return firstAbsent })
	ep.key = ep.example
}

// scanAndStampede has a popular key of another pattern expire during a scan.
func scanAndStampede(w *world) {
	h, c := w.usualHerd(), w.cache()
	h.ttl = w.lifetime(time.Minute)
	h.prime(1)
	h.gather()
	w.skipTo(h.key.deadline.Add(-w.between(8*second, 11*second)))
	c.shop()
	w.play(5 * second)
	c.scan(w.number(50, 300))
}

// twoStampedes has two popular keys expire within a moment, in one pattern or in two.
func twoStampedes(w *world) {
	a, b := w.usualHerd(), w.usualHerd()
	b.ttl = w.lifetime(20 * second)
	a.ttl = b.ttl
	if w.chance(0.5) {
		b.entries[1] = a.entry(2)
	}
	a.read(1)
	b.prime(1)
	a.gather()
	b.gather()
	w.approach(min(a.key.deadline, b.entry(1).deadline), a.lead)
	w.play(7 * second)
}

// coveredIDs has a few absent ids asked for all the time, each of which is loaded once.
func coveredIDs(m markers) func(*world) {
	return func(w *world) {
		c, ids, rate := w.cache(), w.count(1, 30), w.number(50, 400)
		c.latency = min(c.latency, max(ms, seconds(float64(ids)/rate).Round(ms)))
		c.useMarkers(m)
		c.shop()
		w.note("absent=%d at %.0f/s", ids, rate)
		if w.chance(0.3) {
			w.note("marked before the watch")
			for id := firstAbsent; id < firstAbsent+ids; id++ {
				e := c.entry(id)
				if m != markerAtKey {
					e = c.marker(id)
				}
				w.preload(e, c.markerClass, 1, time.Minute)
			}
		}
		w.play(w.between(0, 5*second))
		w.traffic(rate, func() { c.read(firstAbsent + w.IntN(ids)) })
		w.play(15 * second)
	}
}

// bystander adds a healthy cache whose keys outlive the scenario.
func bystander(w *world) {
	c, keys := w.cache(), w.count(200, 600)
	c.ttl, c.jitter = 60*24*time.Hour, 12*time.Hour
	for id := 1; id <= keys; id++ {
		if w.chance(0.9) {
			w.preload(c.entry(id), collector.ClassData, c.size, w.between(c.ttl/2, c.ttl))
		}
	}
	w.note("beside=%s", c.name(1))
	c.browseTail(keys, w.number(20, 120))
}
