package model

import (
	"bytes"
	"cmp"
	"math/bits"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/report"
)

const (
	maxTalliedHosts = 256
	namedClients    = 10
)

// hostNames spares an allocation each time that a host's name is kept.
type hostNames [1024]string

// hostOf returns the host of an event's client, or "" if that is unknown.
func (m *Model) hostOf(e *collector.Event) string {
	host := m.batch.Client(e)
	if bytes.HasPrefix(host, []byte("unix:")) {
		return "unix"
	}
	if colon := bytes.LastIndexByte(host, ':'); colon >= 0 {
		host = host[:colon]
	}
	if len(host) > 2 && host[0] == '[' {
		host = host[1 : len(host)-1]
	}
	name := &m.hosts[xxh3.Hash(host)%uint64(len(m.hosts))]
	if *name != string(host) {
		*name = string(host)
	}
	return *name
}

// Clients counts loads by host. When it is full, it forgets the less busy half.
type Clients struct {
	clients []report.Client
	crowded bool
}

// Add counts loads of a host, if that is known.
func (t *Clients) Add(host string, loads uint64) {
	if host == "" {
		return
	}
	for i := range t.clients {
		if c := &t.clients[i]; c.Host == host {
			if c.Loads += loads; i > 0 && c.Loads > t.clients[i/2].Loads {
				*c, t.clients[i/2] = t.clients[i/2], *c // busy hosts are found sooner
			}
			return
		}
	}
	if len(t.clients) == maxTalliedHosts {
		t.clients, t.crowded = t.sorted()[:maxTalliedHosts/2], true
	}
	t.clients = append(t.clients, report.Client{Host: host, Loads: loads})
}

func (t *Clients) sorted() []report.Client {
	sorted := append([]report.Client{}, t.clients...)
	slices.SortFunc(sorted, func(a, b report.Client) int {
		return cmp.Or(cmp.Compare(b.Loads, a.Loads), cmp.Compare(a.Host, b.Host))
	})
	return sorted
}

// Hosts returns the number of hosts, up to maxTalliedHosts.
func (t *Clients) Hosts() int {
	if t.crowded {
		return maxTalliedHosts
	}
	return len(t.clients)
}

// Resembles reports whether most of the loads of each tally come from hosts that the other has too, or either is unknown.
func (t *Clients) Resembles(other *Clients) bool {
	return t == nil || other == nil || t.mostlyAmong(other) && other.mostlyAmong(t)
}

func (t *Clients) mostlyAmong(other *Clients) bool {
	var all, shared uint64
	for _, c := range t.clients {
		if all += c.Loads; slices.ContainsFunc(other.clients, func(o report.Client) bool { return o.Host == c.Host }) {
			shared += c.Loads
		}
	}
	return 2*shared >= all || len(other.clients) == 0
}

// Busiest returns the hosts with the most loads.
func (t *Clients) Busiest() []report.Client {
	return slices.Clone(t.sorted()[:min(len(t.clients), namedClients)])
}

// Scale turns the counts of a sample into shares of all the loads.
func (t *Clients) Scale(clients []report.Client, loads uint64) {
	var samples uint64
	for _, c := range t.clients {
		samples += c.Loads
	}
	for i := range clients {
		clients[i].Loads = clients[i].Loads * loads / max(samples, 1)
	}
}

// ConnectionCount counts connections, up to a few hundred.
type ConnectionCount [8]uint64

func (c *ConnectionCount) add(conn uint32) {
	const spare = 23 // leaves the nine top bits of an id
	if bit := conn >> spare; conn != 0 {
		c[bit/wordBits] |= 1 << (bit % wordBits)
	}
}

// AtLeast returns a number of connections that it holds for sure.
func (c *ConnectionCount) AtLeast() (n int) {
	for _, word := range c {
		n += bits.OnesCount64(word)
	}
	return n
}
