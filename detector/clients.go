package detector

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/drover/drover/collector"
)

const (
	maxTalliedHosts = 256
	namedClients    = 10
)

// hostNames spares an allocation each time that a host's name is kept.
type hostNames [1024]string

// hostOf returns the host of an event's client, or "" if that is unknown.
func (d *Detector) hostOf(e *collector.Event) string {
	host := d.batch.Client(e)
	if bytes.HasPrefix(host, []byte("unix:")) {
		return "unix"
	}
	if colon := bytes.LastIndexByte(host, ':'); colon >= 0 {
		host = host[:colon]
	}
	if len(host) > 2 && host[0] == '[' {
		host = host[1 : len(host)-1]
	}
	name := &d.hosts[xxh3.Hash(host)%uint64(len(d.hosts))]
	if *name != string(host) {
		*name = string(host)
	}
	return *name
}

// clientTally counts loads by host. When it is full, it forgets the less busy half.
type clientTally struct {
	clients []Client
	crowded bool
}

func (t *clientTally) add(host string, loads uint64) {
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
	t.clients = append(t.clients, Client{Host: host, Loads: loads})
}

func (t *clientTally) sorted() []Client {
	sorted := append([]Client{}, t.clients...)
	slices.SortFunc(sorted, func(a, b Client) int { return cmp.Or(cmp.Compare(b.Loads, a.Loads), cmp.Compare(a.Host, b.Host)) })
	return sorted
}

// hosts returns the number of hosts, up to maxTalliedHosts.
func (t *clientTally) hosts() int {
	if t.crowded {
		return maxTalliedHosts
	}
	return len(t.clients)
}

func (t *clientTally) busiest() []Client {
	return slices.Clone(t.sorted()[:min(len(t.clients), namedClients)])
}

// scale turns the counts of a sample into shares of all the loads.
func (t *clientTally) scale(clients []Client, loads uint64) {
	var samples uint64
	for _, c := range t.clients {
		samples += c.Loads
	}
	for i := range clients {
		clients[i].Loads = clients[i].Loads * loads / max(samples, 1)
	}
}
