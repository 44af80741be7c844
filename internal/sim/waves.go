package sim

import (
	"strconv"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

// expiryWave has a job store many keys at once, with too little jitter or none.
func expiryWave(jittered bool) func(*world) {
	return func(w *world) {
		c, keys := w.cache(), w.count(450, 1200)
		c.latency = w.scale(3*ms, 400*ms)
		if jittered {
			c.jitter = w.scale(300*ms, 1500*ms)
			w.note("jitter=%v", c.jitter)
		}
		c.describe()
		from := w.now.Add(c.ttl)
		c.warm(keys, w.scale(20*ms, 800*ms))
		to := w.now.Add(c.ttl + c.jitter)
		c.browse(keys, float64(keys)*w.number(0.5, 1.2))
		w.approach(from, w.between(5*second, 7*second))
		w.outlooks = append(w.outlooks, outlook{
			at: w.now, kind: report.SynchronizedExpiry, key: c.entry(1), noun: c.noun, from: from, to: to, loads: float64(keys),
		})
		w.play(8 * second)
		c.witnessReloads(report.SynchronizedExpiry, from, detector.DefaultThresholds().WaveKeys, report.CauseExpiry)
	}
}

// olderWave is a wave of keys that were stored before the watch.
func olderWave(w *world) {
	c, keys, left := w.cache(), w.count(450, 1200), w.between(5*second, 9*second)
	c.describe()
	from := w.now.Add(left)
	c.preload(keys, left, left+w.scale(20*ms, 500*ms))
	c.browse(keys, float64(keys)*w.number(0.5, 1.2))
	w.play(left + 8*second)
	c.witnessReloads(report.SynchronizedExpiry, from, detector.DefaultThresholds().WaveKeys, report.CauseExpiry).obscure = true
}

// slots names the keys of a cache after the time slot that they are read in.
type slots struct {
	*cache
	period time.Duration
	label  func(time.Time) string
}

func (w *world) slots(c *cache) *slots {
	s := &slots{cache: c, period: pick(w, 15*second, 30*second, time.Minute, 90*second, 5*time.Minute, 15*time.Minute, time.Hour)}
	whole := int64(s.period / second)
	labels := []func(time.Time) string{
		func(t time.Time) string { return strconv.FormatInt(t.Unix()/whole, 10) },
		func(t time.Time) string { return strconv.FormatInt(t.Unix(), 10) },
	}
	if s.period%time.Minute == 0 {
		labels = append(labels, func(t time.Time) string { return t.Format("200601021504") })
	}
	if s.period == time.Hour {
		labels = append(labels, func(t time.Time) string { return t.Format("2006010215") })
	}
	s.label = pick(w, labels...)
	c.ttl = s.period * time.Duration(w.count(2, 4)) / 2
	c.id, c.suffix = strconv.Itoa, ""
	return s
}

// enter switches to the keys of the slot that begins at start.
func (s *slots) enter(start collector.Time) {
	s.suffix = s.separator + s.label(start.UTC())
	clear(s.entries)
}

// turn plays through three turns of the slot, with ids 1 to n in use. Once one turn has been seen,
// the others must be forecast.
func (s *slots) turn(kind report.Kind, n int, loads float64, after time.Duration, turned func(at collector.Time)) {
	w, lead := s.w, 5*second
	due := w.now.Add(2*s.period) / collector.Time(s.period) * collector.Time(s.period)
	w.skipTo(due.Add(-lead))
	s.enter(due.Add(-s.period))
	s.preload(n, lead+second, lead+s.period)
	s.describe()
	w.note("period=%v", s.period)
	for round := range 3 {
		w.approach(due, lead)
		if round > 0 {
			w.outlooks = append(w.outlooks, outlook{at: w.now, kind: kind, key: s.entry(1), noun: s.noun, from: due, to: due, loads: loads})
		}
		w.play(due.Sub(w.now))
		s.enter(due)
		for id := 1; id <= n; id++ {
			s.entry(id).cause = report.CauseSlotRollover
		}
		w.play(after)
		w.settle()
		turned(due)
		due = due.Add(s.period)
	}
}

func slotStampede(w *world) {
	h := w.usualHerd()
	s := w.slots(h.cache)
	w.note("rate=%.0f", h.rate)
	w.traffic(h.rate, func() { h.read(1) })
	s.turn(report.Stampede, 1, h.rate*h.latency.Seconds(), second+5*h.latency/2, func(collector.Time) {})
}

func slotWave(w *world) {
	s, keys := w.slots(w.cache()), w.count(400, 700)
	s.browse(keys, float64(keys)*w.number(0.7, 1.1))
	first := true // before the first turn, only hits show the slot
	s.turn(report.SynchronizedExpiry, keys, float64(keys), 6*second, func(at collector.Time) {
		ep := s.witnessReloads(report.SynchronizedExpiry, at, detector.DefaultThresholds().WaveKeys, report.CauseSlotRollover)
		ep.needsCommands, first = first, false
	})
}

// avalanche has a well-filled cache lost in bulk.
func avalanche(cause report.Cause, lose func(*cache)) func(*world) {
	return func(w *world) {
		c, keys := w.cache(), w.count(300, 2000)
		c.ttl, c.latency = w.lifetime(2*time.Minute), w.scale(3*ms, second)
		c.describe()
		if w.chance(0.5) {
			w.note("written before the watch")
			c.preload(keys, c.ttl/2, c.ttl)
		} else {
			c.jitter = c.ttl / 2
			c.warm(keys, second)
		}
		c.browse(keys, min(900, float64(keys)*w.number(0.25, 0.8)))
		w.play(w.between(6*second, 12*second))
		lost := w.now
		lose(c)
		w.play(w.between(8*second, 12*second))
		ep := c.witnessReloads(report.Avalanche, lost, detector.DefaultThresholds().AvalancheKeys, cause)
		ep.noun = "" // whichever pattern was reloaded most
	}
}

func flush(c *cache) {
	c.w.wipe(c.w.loner(), command{op: collector.OpFlush, flags: pick(c.w, 0, collector.AllDatabases)}, report.CauseFlush)
}

func restart(c *cache) {
	w := c.w
	w.settle()
	w.skipTo(w.now.Add(w.scale(300*ms, 20*second)))
	w.wipe(nil, command{op: collector.OpRestart}, report.CauseRestart)
	for _, h := range c.hosts {
		h.conns = nil
	}
}

// evictionStorm has a job push most keys out with a few large values, which it then deletes.
func evictionStorm(c *cache) {
	w, job := c.w, c.w.loner()
	w.maxMemory = w.used * 21 / 20
	blobs, lasts := w.count(10, 40), w.scale(200*ms, 2*second)
	size := int(float64(w.used)*w.number(0.7, 0.95)) / blobs
	w.note("storm=%v", lasts)
	for i := range blobs {
		blob := w.key("export:chunk:" + strconv.Itoa(i))
		w.after(lasts*time.Duration(i)/time.Duration(blobs), func() { w.do(job, blob, command{op: collector.OpSet, size: size}) })
		w.after(lasts+second, func() { w.del(job, blob) })
	}
}

func jitteredTTLs(w *world) {
	c := w.cache()
	c.ttl, c.jitter = w.lifetime(time.Minute), w.scale(30*second, 50*second)
	keys := int(c.jitter.Seconds() * w.number(8, 25))
	c.describe()
	w.note("jitter=%v", c.jitter)
	first := w.now.Add(c.ttl)
	c.warm(keys, w.scale(20*ms, second))
	c.browse(keys, w.number(120, 300))
	w.approach(first, 5*second)
	w.play(c.jitter + 5*second)
}

// steadyFlow has keys of one TTL expire as evenly as they were once written.
func steadyFlow(w *world) {
	c, lasts := w.cache(), 30*second
	c.ttl = pick(w, w.scale(4*second, 15*second).Round(second), c.ttl)
	ahead := min(c.ttl, lasts)
	keys := int(w.number(30, 150) * ahead.Seconds())
	c.describe()
	c.preload(keys, ms, ahead)
	c.browse(keys, w.number(300, 600))
	w.play(lasts)
}

func warming(w *world) {
	c, keys, rate := w.cache(), w.count(5000, 200000), w.number(80, 600)
	c.ttl, c.latency = w.lifetime(time.Minute), w.scale(3*ms, 3*second)
	c.describe()
	w.note("keys=%d rate=%.0f", keys, rate)
	w.play(w.between(0, 5*second))
	c.browseTail(keys, rate)
	w.play(15 * second)
}

// fullCache makes one that was full before the watch began, and returns its number of keys.
func fullCache(c *cache) int {
	w, room := c.w, c.w.count(800, 3000)
	c.ttl = w.lifetime(5 * time.Minute)
	c.describe()
	c.preload(room, c.ttl/2, c.ttl)
	w.maxMemory = w.used
	return int(float64(room) * w.number(1.15, 3))
}

func steadyEviction(w *world) {
	c := w.cache()
	c.browse(fullCache(c), w.number(150, 600))
	w.play(25 * second)
}

// shortJitteredTTLs makes a cache in which most keys expire before they are read again.
func shortJitteredTTLs(c *cache) int {
	keys := c.w.count(2000, 4000)
	c.ttl, c.jitter = 3*second, 9*second
	c.describe()
	c.preload(keys, ms, c.ttl+c.jitter)
	return keys
}

// moreTraffic has the reads of a cache grow several times over, with no greater share of misses.
func moreTraffic(prepare func(*cache) (keys int)) func(*world) {
	return func(w *world) {
		c, rate := w.cache(), w.number(100, 200)
		keys := prepare(c)
		c.browse(keys, rate)
		w.play(w.between(25*second, 30*second))
		c.browse(keys, rate*w.number(4, 7))
		w.play(8 * second)
	}
}
