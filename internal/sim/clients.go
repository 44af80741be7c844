package sim

import (
	"fmt"
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/drover/drover/collector"
)

// pooling is how a process uses its connections.
type pooling string

const (
	held        pooling = "held"        // a request keeps its connection until it ends
	multiplexed pooling = "multiplexed" // all requests share one
	pooled      pooling = "pooled"      // each command takes any of a few
)

type conn struct {
	addr []byte
	id   uint32
}

// host is one process of the application.
type host struct {
	ip      string
	pooling pooling
	size    int // of the pool, unless connections are held
	conns   []*conn
	opened  int
}

func (w *world) fleet(hosts int, p pooling) []*host {
	w.subnets++
	size := 1
	if p == pooled {
		size = w.count(4, 24)
	}
	fleet := make([]*host, hosts)
	for i := range fleet {
		fleet[i] = &host{ip: fmt.Sprintf("10.0.%d.%d", w.subnets, i+2), pooling: p, size: size}
	}
	return fleet
}

// loner returns the connection of a job on a host of its own.
func (w *world) loner() *conn { return w.fleet(1, multiplexed)[0].dial() }

func (h *host) dial() *conn {
	h.opened++
	addr := []byte(h.ip + ":" + strconv.Itoa(32768+h.opened))
	return &conn{addr, collector.ConnID(addr)}
}

// take returns a connection, which goes back with release.
func (w *world) take(h *host) *conn {
	if h.pooling != held {
		if len(h.conns) < h.size {
			h.conns = append(h.conns, h.dial())
		}
		return pick(w, h.conns...)
	}
	if len(h.conns) == 0 {
		return h.dial()
	}
	c := h.conns[0]
	h.conns = h.conns[1:]
	return c
}

func (h *host) release(c *conn) {
	if h.pooling == held {
		h.conns = append(h.conns, c)
	}
}

// again returns the connection for a later command of the request that began on c.
func (w *world) again(h *host, c *conn) *conn {
	if h.pooling == pooled {
		return w.take(h)
	}
	return c
}

// shape is a way to name keys.
type shape struct {
	noun, prefix, separator, suffix string
	id                              func(int) string
}

func (w *world) shape() shape {
	s := shape{noun: w.nouns[0], separator: pick(w, ":", ":", ":", "/", ".", "_"), id: pick(w, strconv.Itoa, strconv.Itoa, uuid, digest)}
	w.nouns = w.nouns[1:]
	s.prefix = pick(w, "", "", "", ":1:", "app:", "laravel_cache:", "keyv::keyv:", "cache:v2:") + s.noun + s.separator
	if w.chance(0.25) {
		s.suffix = s.separator + pick(w, "profile", "detail", "summary")
	}
	return s
}

func (s shape) name(id int) string { return s.prefix + s.id(id) + s.suffix }

func digest(id int) string {
	sum := xxh3.HashString128(strconv.Itoa(id))
	return fmt.Sprintf("%016x%016x", sum.Hi, sum.Lo)
}

func uuid(id int) string {
	d := digest(id)
	return d[:8] + "-" + d[8:12] + "-4" + d[13:16] + "-a" + d[17:20] + "-" + d[20:]
}
