package penetration

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/detector/internal/normal"
)

const (
	// maxHosts is the number of a pattern's clients that are followed. Each second, the quietest make room for spareHosts more that ask
	// for absent ids, so that one with a fiftieth of the lookups soon has a place.
	maxHosts, spareHosts = 192, 128
	// About a third of them are still a few. More are suspects only if they have changed what was known, and may become the normal.
	fewShare = 3
	// memory is how much of a host's counts a second leaves, and shortMemory how much of its latest hits.
	memory, shortMemory = 0.9, 0.5
	// A host's own ways are known after knownAfter in which it has not stood out.
	knownAfter = 5 * time.Second
	// A host stands out with oddFactor times the absent ids that the others have for as many hits. Its hits are only
	// sampled, so they are taken to be hitSigmas standard deviations more.
	oddFactor, hitSigmas = 3, 2
)

// clients finds the few hosts that ask for absent ids far more than the rest do. It counts lookups or, on a sampled server, the
// misses in windows less their fills.
type clients struct {
	hosts  []*host
	byName map[string]*host
	// seen is the evidence of the current second, and missed the misses that it stands for on a sampled server.
	seen, missed float64
	sure         evidence
	few          bool
	// since is when they began to be followed, or were last acquitted.
	since eventtime.Time
}

type host struct {
	name string
	// These count the current second.
	seen, fills float64
	first, last eventtime.Time
	// These fade. hitWeight is what its hits stand for.
	absent, hits, latestHits, hitWeight float64
	// unseen is the share of its hits that may have come while there was no room for it. It fades with them.
	unseen float64
	// usual is its rate of absent ids over the calm seconds, in which it had hits and was no suspect.
	usual normal.Level

	suspect suspect
	// Since it became a suspect, own adds up its evidence beyond the ordinary, and allSeen and allMissed the pattern's.
	own, allSeen, allMissed float64
}

// of returns nil if the host is not known, or is new and there are as many as limit.
func (c *clients) of(name string, limit int) *host {
	h := c.byName[name]
	if h == nil && name != "" && len(c.hosts) < limit {
		if c.byName == nil {
			c.byName = map[string]*host{}
		}
		if h = (&host{name: name}); len(c.hosts) >= maxHosts-spareHosts {
			h.unseen = memory
		}
		c.hosts, c.byName[name] = append(c.hosts, h), h
	}
	return h
}

func (c *clients) lookUp(name string, at eventtime.Time, weight float64) {
	c.seen += weight
	if h := c.of(name, maxHosts); h != nil {
		h.seen, h.first, h.last = h.seen+weight, cmp.Or(h.first, at), max(h.last, at)
	}
}

func (c *clients) glimpse(g *model.Glimpse, at eventtime.Time) {
	switch h := c.of(g.Host, maxHosts-spareHosts); {
	case g.What == model.NotifiedMiss:
		c.missed++
	case g.What == model.WindowMiss:
		c.lookUp(g.Host, at, 1)
	case h == nil:
	case g.What == model.WindowFill:
		h.fills++
	default:
		h.hits, h.latestHits, h.hitWeight = h.hits+1, h.latestHits+1, h.hitWeight+float64(g.Weight)
	}
}

// ordinary is what some hosts that are no suspects add up to.
type ordinary struct{ seen, absent, hits, latestHits float64 }

func (o ordinary) with(h *host, times float64) ordinary {
	if h.suspect.since != 0 {
		return o
	}
	return ordinary{o.seen + times*(h.seen-h.fills), o.absent + times*h.absent, o.hits + times*h.hits, o.latestHits + times*h.latestHits}
}

// closeSecond judges each host against those that are no suspects.
func (c *clients) closeSecond(p *model.Pattern, settled eventtime.Time) {
	var all ordinary
	for _, h := range c.hosts {
		h.absent += h.seen - h.fills
		all = all.with(h, 1)
	}
	sure, suspects := evidence{}, 0
	for _, h := range c.hosts {
		others := all.with(h, -1)
		// A host that has just joined, or been given more traffic, has few hits but the latest to show.
		most := max((h.hits+hitSigmas*math.Sqrt(h.hits)+hitSigmas)/max(others.hits*(1-h.unseen), 1), h.latestHits/max(others.latestHits, 1))
		odd := others.hits > 0 && h.seen > h.fills && h.seen-h.fills >= oddFactor*most*max(others.seen, others.absent*(1-memory), 0)
		c.follow(h, odd, max(others.seen, 0)*h.hits/max(others.hits, 1), most*max(others.seen, 0))
		if h.suspect.since == 0 && h.latestHits >= 1 {
			h.usual.Learn(h.seen-h.fills, true)
		}
		if h.suspect.since != 0 && (!h.suspect.judge(p, settled, h.hits == 0) || !odd && !h.suspect.sure && h.seen > 0) {
			h.suspect = suspect{}
		}
		if h.isSure() {
			sure.add(&h.suspect)
			suspects++
		}
		h.seen, h.fills, h.first, h.unseen = 0, 0, 0, memory*h.unseen
		h.absent, h.hits, h.latestHits, h.hitWeight = memory*h.absent, memory*h.hits, shortMemory*h.latestHits, memory*h.hitWeight
	}
	c.sure, c.seen, c.missed, c.since = sure, 0, 0, cmp.Or(c.since, settled)
	if suspects > 0 {
		c.few = fewShare*suspects <= len(c.hosts)+1
	}
	if !c.few && sure.since.Sub(c.since) < knownAfter {
		c.sure = evidence{}
	}
	c.makeRoom()
}

// isSure leaves out a host that mostly finds what it asks for, unless it has changed its ways: that is another application, not a scanner.
func (h *host) isSure() bool {
	rate := h.suspect.rate()
	return h.suspect.sure && (rate >= h.hitWeight*(1-memory) || h.usual.Age() >= knownAfter && rate >= oddFactor*h.usual.Rate())
}

// follow adds the second to a host's run, of which usual is likely ordinary, and at most mostUsual.
func (c *clients) follow(h *host, odd bool, usual, mostUsual float64) {
	s := &h.suspect
	if s.since == 0 {
		if !odd {
			return
		}
		s.since, h.own, h.allSeen, h.allMissed = h.first, 0, 0, 0
	}
	if s.fills += h.fills; !odd {
		return
	}
	s.last, s.seen, s.expected = h.last, s.seen+h.seen, s.expected+mostUsual
	h.allSeen, h.allMissed = h.allSeen+c.seen, h.allMissed+max(c.missed, c.seen)
	h.own += h.seen - h.fills - usual
	s.loads = h.own * h.allMissed / h.allSeen
}

func (c *clients) makeRoom() {
	const faint = 0.1
	weight := func(h *host) float64 { return h.absent + h.hits + h.suspect.seen }
	if len(c.hosts) > maxHosts-spareHosts {
		slices.SortStableFunc(c.hosts, func(a, b *host) int { return cmp.Compare(weight(b), weight(a)) })
	}
	kept := 0
	c.hosts = slices.DeleteFunc(c.hosts, func(h *host) bool {
		if kept == maxHosts-spareHosts || weight(h) < faint {
			delete(c.byName, h.name)
			return true
		}
		kept++
		return false
	})
}

func (c *clients) acquit() {
	for _, h := range c.hosts {
		h.suspect = suspect{}
	}
	c.sure, c.since = evidence{}, 0
}

// take returns the new loads of the sure suspects, and adds them to a tally.
func (c *clients) take(tally *model.Clients) (loads float64) {
	for _, h := range c.hosts {
		if c.sure.rate > 0 && h.isSure() {
			fresh := h.suspect.take()
			tally.Add(h.name, uint64(max(math.Round(fresh), 0)))
			loads += fresh
		}
	}
	return loads
}
