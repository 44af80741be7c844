package whatif

import (
	"math"
	"math/rand/v2"
	"strings"
)

// Redis's defaults and constants.
const (
	evictionSamples, poolSize = 5, 16
	newFrequency, logFactor   = 5, 10
	decayTime                 = 60 * second
	// mostVisits bounds the keys that are looked at for one eviction, where many light keys stand beside heavy ones.
	mostVisits = 12
)

// victims says which keys a policy evicts first.
type victims uint8

const (
	leastRecent victims = iota
	leastFrequent
	soonestDue
	anyKey
)

// policy is a maxmemory-policy. The zero value is allkeys-lru, which also stands in where the server evicts nothing.
type policy struct {
	victims victims
	// volatile is true if keys without a TTL are spared.
	volatile bool
}

func policyNamed(name string) policy {
	scope, order, _ := strings.Cut(name, "-")
	p := policy{volatile: scope == "volatile"}
	switch order {
	case "lfu":
		p.victims = leastFrequent
	case "ttl":
		p.victims = soonestDue
	case "random":
		p.victims = anyKey
	}
	return p
}

// cache is a miniature Redis of one size, which holds keys of the sample and evicts them as Redis does. A key takes the room of
// all that it stands for.
type cache struct {
	world      int
	policy     policy
	room, used float64
	// evictable holds its keys, but for those that the policy spares.
	evictable places
	hand      uint16
	// pool holds the best victims of the latest samples, the best last. owed is the weight of the keys that are still to be looked at.
	pool []candidate
	owed float64
	// full is true once it has had to evict.
	full bool
}

type candidate struct {
	score uint32
	place uint16
}

// hold gives a key its deadline here. Zero removes it.
func (c *cache) hold(k *key, due millis) {
	switch was := k.due[c.world]; {
	case was == 0 && due != 0:
		c.used += k.bytes()
		k.frequency[c.world-ttlWorlds] = newFrequency
	case was != 0 && due == 0:
		c.used -= k.bytes()
	}
	if k.due[c.world] = due; due == 0 || due == never && c.policy.volatile {
		c.evictable.remove(k.place)
	} else {
		c.evictable.add(k.place)
	}
}

// frequency returns a key's LFU counter, less what it has lost while idle.
func (c *cache) frequency(k *key, now millis) uint8 {
	return uint8(millis(k.frequency[c.world-ttlWorlds]).minus((now / decayTime).minus(k.used / decayTime)))
}

// countUse updates a key's LFU counter. draw lies between 0 and 1.
func (c *cache) countUse(k *key, now millis, draw float64) {
	n := c.frequency(k, now)
	if n < math.MaxUint8 && draw*float64(max(int(n)-newFrequency, 0)*logFactor+1) < 1 {
		n++
	}
	k.frequency[c.world-ttlWorlds] = n
}

func (c *cache) score(k *key, now millis) uint32 {
	switch c.policy.victims {
	case leastFrequent:
		return uint32(math.MaxUint8 - c.frequency(k, now))
	case soonestDue:
		return uint32(never - k.due[c.world])
	default:
		return uint32((now / second).minus(k.used / second)) // Redis's LRU clock counts seconds
	}
}

// makeRoom evicts until its keys fit.
func (c *cache) makeRoom(keys []key, now millis, random *rand.Rand) {
	for c.used > c.room {
		victim := c.choose(keys, now, random)
		if victim == nil {
			return
		}
		c.full = c.full || victim.due[c.world] > now
		c.hold(victim, 0)
		victim.soonest = 0
	}
}

func (c *cache) choose(keys []key, now millis, random *rand.Rand) *key {
	if c.policy.victims == anyKey {
		return c.chooseAny(keys, random)
	}
	for {
		for visits := 0; len(c.pool) == 0 || c.owed > 0 && visits < mostVisits; visits++ {
			k := c.turn(keys)
			if k == nil || k.due[c.world] <= now {
				return k
			}
			c.owed -= float64(k.weight)
			c.consider(candidate{c.score(k, now), k.place})
		}
		best := &keys[c.pool[len(c.pool)-1].place]
		if c.pool = c.pool[:len(c.pool)-1]; best.due[c.world] != 0 {
			c.owed = min(c.owed, 0) + evictionSamples*float64(best.weight)
			return best
		}
	}
}

// chooseAny gives each key the same chance, by passing over most of those that the hand comes to.
func (c *cache) chooseAny(keys []key, random *rand.Rand) *key {
	for range random.IntN(2 * evictionSamples) {
		c.turn(keys)
	}
	return c.turn(keys)
}

// turn moves the hand to the next key, and returns nil if there is none.
func (c *cache) turn(keys []key) *key {
	if c.hand = c.evictable.after(c.hand); c.hand == 0 {
		if c.hand = c.evictable.after(0); c.hand == 0 {
			return nil
		}
	}
	return &keys[c.hand]
}

func (c *cache) consider(one candidate) {
	at := len(c.pool)
	if at < poolSize {
		c.pool = append(c.pool, one)
		for ; at > 0 && c.pool[at-1].score >= one.score; at-- {
			c.pool[at] = c.pool[at-1]
		}
	} else if one.score > c.pool[0].score {
		for at = 0; at+1 < poolSize && c.pool[at+1].score < one.score; at++ {
			c.pool[at] = c.pool[at+1]
		}
	} else {
		return
	}
	c.pool[at] = one
}
