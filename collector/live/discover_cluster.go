package live

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strings"

	"github.com/drover/drover/collector/command"
)

var errLeftCluster = errors.New("the node is no longer in the cluster")

func (s *seed) readCluster(ctx context.Context) ([]group, error) {
	text, err := s.asked.doText(ctx, command.OwnCluster, "NODES")
	if err != nil {
		return nil, err
	}
	nodes := parseClusterNodes(text, s.asked.source.Name(), s.secure)
	// A node without slots may have been forgotten, and would not know it.
	var owners []string
	slotsOf := map[string]string{}
	for _, n := range nodes {
		if slotsOf[n.name] = n.slots; n.slots != "" {
			owners = append(owners, n.name)
		}
	}
	if len(nodes) == 0 || len(owners) == 0 && len(s.peers) > 1 {
		return nil, errLeftCluster
	}
	if s.source.opts.NoDiscovery {
		// The others stay listed, as they tie the seed to other seeds of its cluster.
		for i := range nodes {
			n := &nodes[i]
			if n.unwatched = !n.myself; n.myself {
				n.name, n.announced = s.name(), n.name
			}
		}
		return []group{{keyspace: s.name(), nodes: nodes}}, nil
	}
	s.peers = owners
	if len(s.last) > 0 {
		for _, old := range s.last[0].nodes {
			if old.slots == "" || slotsOf[old.name] != "" {
				continue
			}
			if i := slices.IndexFunc(nodes, func(n listed) bool { return n.slots == old.slots }); i >= 0 {
				nodes[i].succeeds = old.name
			}
		}
	}
	return []group{{keyspace: s.name(), nodes: nodes}}, nil
}

// parseClusterNodes reads lines of "id ip:port@bus,hostname flags primary ping pong epoch link slots...",
// as the node named self gave them, and sorts them by name.
func parseClusterNodes(text, self string, byHostname bool) []listed {
	var nodes []listed
	names := map[string]string{}
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) < 8 {
			continue
		}
		flags := strings.Split(fields[2], ",")
		address, rest, _ := strings.Cut(fields[1], "@")
		colon := strings.LastIndexByte(address, ':')
		if colon < 0 || slices.Contains(flags, "handshake") || slices.Contains(flags, "noaddr") {
			continue
		}
		host, port := address[:colon], address[colon+1:]
		if extra := strings.Split(rest, ","); byHostname && len(extra) > 1 {
			host = cmp.Or(extra[1], host)
		}
		n := listed{name: net.JoinHostPort(host, port), id: fields[0], primary: fields[3], myself: slices.Contains(flags, "myself")}
		// A node learns its own IP address only from others.
		if host == "" || port == "0" {
			if n.name = self; !n.myself {
				continue
			}
		}
		if len(fields) > 8 && !strings.HasPrefix(fields[8], "[") { // brackets mark a slot on the move
			n.slots, n.allSlots = fields[8], strings.Join(fields[8:], " ")
		}
		nodes, names[n.id] = append(nodes, n), n.name
	}
	for i := range nodes {
		nodes[i].primary = names[nodes[i].primary]
	}
	slices.SortFunc(nodes, func(a, b listed) int { return strings.Compare(a.name, b.name) })
	return nodes
}
