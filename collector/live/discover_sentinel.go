package live

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
)

// maxMasters bounds the keyspaces behind one Sentinel, each of which takes a detector.
const maxMasters = 64

// instance is a server that a Sentinel knows.
type instance struct{ name, addr, runID string }

func (s *seed) readSentinel(ctx context.Context) ([]group, error) {
	masters, err := s.instances(ctx, "MASTERS")
	if err != nil {
		return nil, err
	}
	if masters, err = s.choose(masters); err != nil {
		return nil, err
	}
	if s.last == nil && len(masters) == 1 && !s.sharesName {
		s.plain = masters[0].name
	}
	var groups []group
	for _, master := range masters {
		replicas, err := s.instances(ctx, "REPLICAS", master.name)
		if err != nil {
			return nil, err
		}
		g := group{keyspace: s.name(), nodes: []listed{{name: master.addr, id: master.runID}}}
		if master.name != s.plain {
			g.keyspace += "/" + master.name
		}
		for _, old := range s.last {
			if old.keyspace == g.keyspace && old.nodes[0].name != master.addr {
				g.nodes[0].succeeds = old.nodes[0].name
			}
		}
		for _, replica := range replicas {
			g.nodes = append(g.nodes, listed{name: replica.addr, id: replica.runID, primary: master.addr})
		}
		groups = append(groups, g)
	}
	// Without the others, this Sentinel is still enough.
	if others, err := s.instances(ctx, "SENTINELS", masters[0].name); err == nil {
		s.peers = []string{s.name(), s.asked.source.Name()}
		for _, other := range others {
			s.peers = append(s.peers, other.addr)
		}
		slices.Sort(s.peers)
		s.peers = slices.Compact(s.peers)
	}
	return groups, nil
}

// choose returns the masters to watch: at least one.
func (s *seed) choose(masters []instance) ([]instance, error) {
	var names []string
	for i, master := range masters {
		if names = append(names, master.name); master.name == s.master {
			return masters[i : i+1], nil
		}
	}
	switch {
	case len(masters) == 0:
		return nil, serverError("TRYAGAIN, this Sentinel monitors no master")
	case s.master != "":
		return nil, &accessError{"master_name", errors.New("this Sentinel has no such master"), fmt.Sprintf("name one of %q", names)}
	case len(masters) > maxMasters:
		return nil, &accessError{"to be watched whole", fmt.Errorf("this Sentinel has over %d masters", maxMasters), "name one with ?master_name="}
	}
	return masters, nil
}

// instances returns the answer to a SENTINEL command, sorted by name.
func (s *seed) instances(ctx context.Context, args ...string) ([]instance, error) {
	var all []instance
	err := s.asked.doLong(ctx, '*', 16*maxNodes, func(c *conn, count int) error {
		for range count {
			r, err := c.receive()
			if err != nil {
				return err
			}
			addr := net.JoinHostPort(field(r.items, "ip"), field(r.items, "port"))
			all = append(all, instance{field(r.items, "name"), addr, field(r.items, "runid")})
		}
		return nil
	}, append([]string{"SENTINEL"}, args...)...)
	if refused(err) && !isAccessError(err) {
		err = &accessError{"SENTINEL " + args[0], err, "grant +sentinel|masters +sentinel|replicas +sentinel|sentinels"}
	}
	slices.SortFunc(all, func(a, b instance) int { return strings.Compare(a.name, b.name) })
	return all, err
}
