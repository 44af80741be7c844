package merge

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/wire"
)

// Forwarder is what is known of a process that sends a cache's events.
type Forwarder struct {
	// Name is its host's, with a number if the host has several for the cache.
	Name, Cache string
	Up          bool
	// Problem may be set while it is up. A recording that has ended is not up, and has none.
	Problem string
	// Lag is how old its latest message was on arrival.
	Lag time.Duration
}

// cache is the forwarders of one cache, and the nodes that they watch.
type cache struct {
	m         *Merger
	name      string
	partition int
	// forwarders are in the order in which they were first heard.
	forwarders   []*forwarder
	byName, byID map[string]*node
	views        int
	// keyspaces names all that it has had, and moving those that had a forwarder at the last review.
	keyspaces []string
	moving    map[string]bool
	families  uint64
	// reached is the event time that the detector has been brought to.
	reached collector.Time
	heard   time.Duration
	paused  bool
}

type forwarder struct {
	instance uint64
	sender   string
	// first and latest number its messages among all arrivals.
	first, latest uint64
	// sentAt is the time on its latest message, and age how old that came.
	sentAt collector.Time
	age    time.Duration
	skew
	heard time.Duration
	// sequence and count say how far it has come, in messages and in their events and statements.
	sequence, count uint64
	idSpace         uint64
	ended, silent   bool
	// introduced is true once a whole message, and so each of its nodes, has been read.
	introduced bool
	// lateUntil is how long, by listening, it stands accused of being out of step.
	lateUntil time.Duration

	views map[string]*view
	// known holds its roles, unless they must be worked out again.
	known *roles

	queue []*message
	head  head
	// promised is the time before which it has nothing more to send.
	promised collector.Time
}

func (f *forwarder) active() bool { return !f.ended && !f.silent }

// forwarderOf returns the sender of a message, or nil if there is no room for it.
func (c *cache) forwarderOf(h *wire.Header) *forwarder {
	var idlest *forwarder
	var predecessorWaits bool
	for _, f := range c.forwarders {
		if f.instance == h.Instance {
			return f
		}
		predecessorWaits = predecessorWaits || f.sender == h.Sender && len(f.queue) > 0 && f.roles().live
		if !f.active() && len(f.queue) == 0 && (idlest == nil || f.heard < idlest.heard) {
			idlest = f
		}
	}
	if len(c.forwarders) == maxForwarders {
		if idlest == nil {
			return nil
		}
		c.forget(idlest)
	}
	if predecessorWaits { // its events must be out before its nodes are taken over
		c.flush()
	}
	f := &forwarder{instance: h.Instance, sender: h.Sender, first: c.m.arrivals + 1, count: h.Before, views: map[string]*view{}}
	c.forwarders = append(c.forwarders, f)
	return f
}

// take puts a message in its forwarder's queue.
func (c *cache) take(f *forwarder, h *wire.Header, body Body) {
	m := c.m
	step := h.SentAt.Sub(f.sentAt)
	leapt := f.sequence == 0 || h.Sequence == f.sequence+1 && (step < 0 || step > staleAfter)
	ref, by := c.reference(f)
	if by != nil {
		c.compareClock(f, h.SentAt, ref, by, leapt || f.silent)
	} else if (leapt || f.shift < 0) && m.now.Sub(h.SentAt).Abs() <= maxSkew {
		f.skew = skew{}
	}

	m.arrivals++
	msg := &message{
		body: body, cost: body.Size() + messageCost, arrival: m.arrivals, due: m.running + maxWait,
		sentAt: h.SentAt, liveTime: ref, shift: f.shift, lost: h.Before - min(f.count, h.Before), unread: h.Count,
	}
	m.held += msg.cost
	f.queue = append(f.queue, msg)
	f.sequence, f.count, f.idSpace = h.Sequence, h.Before+h.Count, h.IDSpace
	f.sentAt, f.age, f.heard, c.heard = h.SentAt, m.now.Sub(h.SentAt), m.listening, m.listening
	f.latest, f.ended, f.silent = m.arrivals, h.Last, false
}

// reviewForwarders reports those that have fallen silent, and forgets those that will not be back.
func (c *cache) reviewForwarders() {
	m := c.m
	othersLive := slices.ContainsFunc(c.forwarders, func(f *forwarder) bool { return f.active() && f.roles().live })
	for _, f := range slices.Backward(c.forwarders) {
		if len(f.queue) > 0 {
			continue
		}
		if f.active() && m.up && m.listening-max(f.heard, m.upSince) >= silentAfter {
			f.silent = true
			c.reportDown(f)
		}
		if !f.active() && (c.replaced(f) || m.listening-f.heard >= forgetAfter && (othersLive || f.roles().follows == nil)) {
			c.forget(f)
		}
	}
	c.dropCommonShift()
}

// replaced reports whether f has been restarted: its host has since sent one of its nodes from a new process.
func (c *cache) replaced(f *forwarder) bool {
	for _, next := range c.forwarders[slices.Index(c.forwarders, f)+1:] {
		if !next.introduced || !next.succeeds(f) {
			continue
		}
		for name := range f.views {
			if next.views[name] != nil {
				return true
			}
		}
	}
	return len(f.views) == 0 && f.ended
}

// succeeds reports whether f began on old's host after old's last word.
func (f *forwarder) succeeds(old *forwarder) bool {
	return f.sender == old.sender && f.first > old.latest
}

func (c *cache) forget(f *forwarder) {
	for _, v := range f.views {
		c.leave(v)
	}
	i := slices.Index(c.forwarders, f)
	c.forwarders = slices.Delete(c.forwarders, i, i+1)
}

// reviewPause tells when nothing is left to move the cache's time on. Logs do so only without Redis.
func (c *cache) reviewPause() {
	var redis, redisMoves, anyMoves bool
	for _, f := range c.forwarders {
		moves := len(f.queue) > 0 || f.active() && c.m.listening-f.heard < silentAfter
		redis, redisMoves, anyMoves = redis || f.roles().redis, redisMoves || moves && f.roles().redis, anyMoves || moves
	}
	was := c.paused
	if c.paused = !anyMoves || redis && !redisMoves; c.paused && !was {
		c.mark(collector.Paused)
	}
}

func (c *cache) appendForwarders(all []Forwarder) []Forwarder {
	onHost := map[string]int{}
	for _, f := range c.forwarders {
		if c.replaced(f) {
			continue
		}
		name := f.sender
		if onHost[name]++; onHost[name] > 1 {
			name = fmt.Sprintf("%s #%d", name, onHost[name])
		}
		lag := max(f.age-max(f.shift, 0), 0)
		all = append(all, Forwarder{Name: name, Cache: c.name, Up: f.active(), Problem: c.problem(f), Lag: lag})
	}
	return all
}

func (c *cache) problem(f *forwarder) string {
	r := f.roles()
	if f.ended && !r.live {
		return ""
	}
	if !f.active() {
		return f.absence()
	}
	var problems []string
	if f.shift != 0 && r.liveRedis {
		side := "behind"
		if f.shift < 0 {
			side = "ahead of"
		}
		problems = append(problems, fmt.Sprintf("its clock is %v %s that of %s, so its times are corrected; set both clocks by NTP",
			f.shift.Abs().Round(time.Second), side, f.against))
	}
	if c.m.listening < f.lateUntil {
		problems = append(problems, "its events are too far in time from those of the other forwarders, and are dropped; "+
			"check its clock and its link to Kafka, and give a recording a --cache.name of its own")
	}
	if v := r.duplicate; v != nil && v.node.followed != nil {
		problems = append(problems, fmt.Sprintf("the forwarder on %s already sends %s, so this one stands by for it; "+
			"unless that is meant, give each forwarder its own node and --redis.no-discovery", v.node.followed.by.sender, v.name))
	}
	if other := c.keyedApart(f); other != nil {
		problems = append(problems, fmt.Sprintf("its secret is not that of the forwarder on %s, which sends its primary, so a masked key may count as two; "+
			"give both the same --kafka.secret-file", other.sender))
	}
	return strings.Join(problems, "; also, ")
}

func (f *forwarder) absence() string {
	if f.ended {
		return fmt.Sprintf("the forwarder on %s has stopped; start drover forward there again", f.sender)
	}
	return fmt.Sprintf("the forwarder on %s has fallen silent; check that drover forward runs there and can reach Kafka", f.sender)
}
