package penetration

import (
	"cmp"
	"math"
	"slices"

	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/model"
)

const (
	// maxHosts is the number of a pattern's clients that are followed. Each second, the quietest make room for spareHosts more.
	maxHosts, spareHosts = 96, 32
	// About a third of them are still a few.
	fewShare = 3
	// memory is how much of a host's counts a second leaves.
	memory = 0.9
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
}

type host struct {
	name string
	// These count the current second.
	seen, fills float64
	first, last eventtime.Time
	// These fade. hitWeight is what its hits stand for.
	absent, hits, hitWeight float64

	suspect suspect
	// Since it became a suspect, own adds up its evidence beyond the ordinary, and allSeen and allMissed the pattern's.
	own, allSeen, allMissed float64
}

// of returns nil if the host is not known, or there is no room.
func (c *clients) of(name string) *host {
	h := c.byName[name]
	if h == nil && name != "" && len(c.hosts) < maxHosts {
		if c.byName == nil {
			c.byName = map[string]*host{}
		}
		h = &host{name: name}
		c.hosts, c.byName[name] = append(c.hosts, h), h
	}
	return h
}

func (c *clients) lookUp(name string, at eventtime.Time, weight float64) {
	c.seen += weight
	if h := c.of(name); h != nil {
		h.seen, h.first, h.last = h.seen+weight, cmp.Or(h.first, at), max(h.last, at)
	}
}

func (c *clients) glimpse(g *model.Glimpse, at eventtime.Time) {
	switch h := c.of(g.Host); {
	case g.What == model.NotifiedMiss:
		c.missed++
	case g.What == model.WindowMiss:
		c.lookUp(g.Host, at, 1)
	case h == nil:
	case g.What == model.WindowFill:
		h.fills++
	default:
		h.hits, h.hitWeight = h.hits+1, h.hitWeight+float64(g.Weight)
	}
}

// closeSecond judges each host against those that are no suspects.
func (c *clients) closeSecond(p *model.Pattern, settled eventtime.Time) {
	var seen, absent, hits float64
	for _, h := range c.hosts {
		if h.absent += h.seen - h.fills; h.suspect.since == 0 {
			seen, absent, hits = seen+h.seen-h.fills, absent+h.absent, hits+h.hits
		}
	}
	sure, suspects := evidence{}, 0
	for _, h := range c.hosts {
		othersSeen, othersAbsent, othersHits := seen, absent, hits
		if h.suspect.since == 0 {
			othersSeen, othersAbsent, othersHits = seen-(h.seen-h.fills), absent-h.absent, hits-h.hits
		}
		// In its first second a host has few hits to show, so the last second counts as much as the past.
		most := (h.hits + hitSigmas*math.Sqrt(h.hits) + hitSigmas) / max(othersHits, 1)
		odd := othersHits > 0 && h.seen > h.fills && h.seen-h.fills >= oddFactor*most*max(othersSeen, othersAbsent*(1-memory), 0)
		c.follow(h, odd, max(othersSeen, 0)*h.hits/max(othersHits, 1), most*max(othersSeen, 0))
		if h.suspect.since != 0 && (!h.suspect.judge(p, settled, h.hits == 0) || !odd && !h.suspect.sure && h.seen > 0) {
			h.suspect = suspect{}
		}
		if h.isSure() {
			sure.add(&h.suspect)
			suspects++
		}
		h.seen, h.fills, h.first = 0, 0, 0
		h.absent, h.hits, h.hitWeight = memory*h.absent, memory*h.hits, memory*h.hitWeight
	}
	if c.sure, c.seen, c.missed = sure, 0, 0; fewShare*suspects > len(c.hosts)+1 {
		c.sure = evidence{}
	}
	c.makeRoom()
}

// isSure leaves out a host that mostly finds what it asks for: that is another application, not a scanner.
func (h *host) isSure() bool {
	return h.suspect.sure && h.suspect.rate() >= h.hitWeight*(1-memory)
}

// follow adds the second to a host's run, of which ordinary is likely its own, and at most mostOrdinary.
func (c *clients) follow(h *host, odd bool, ordinary, mostOrdinary float64) {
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
	s.last, s.seen, s.expected = h.last, s.seen+h.seen, s.expected+mostOrdinary
	h.allSeen, h.allMissed = h.allSeen+c.seen, h.allMissed+max(c.missed, c.seen)
	h.own += h.seen - h.fills - ordinary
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
