package live

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
)

// A lease is a subscription that the server ends, even if drover is frozen: PSUBSCRIBE, an XREAD that
// blocks on a key that does not exist, and PUNSUBSCRIBE queued behind it. A lease that is queued behind
// another follows it with no gap. None of it is replicated.
const leasesInFlight = 3

// leaseKey is a key that a node lets drover block on. A cluster's replica does so only after READONLY.
type leaseKey struct {
	name     string
	readOnly bool
}

func (k leaseKey) commands(pattern string, span time.Duration) [][]string {
	millis := strconv.FormatInt(max(span.Milliseconds(), 1), 10)
	commands := [][]string{
		{command.OwnPSubscribe, pattern},
		{command.OwnXRead, "BLOCK", millis, "STREAMS", k.name, "$"},
		{command.OwnPUnsubscribe},
	}
	if k.readOnly {
		return slices.Insert(commands, 0, []string{command.OwnReadOnly})
	}
	return commands
}

// findLease tries a lease. If the node refuses, the refusal names the command.
func (c *control) findLease(ctx context.Context, s *Survey) (key leaseKey, refusal, err error) {
	// Without CLUSTER NODES, keys are tried until one belongs to the node.
	const mostTries = 200
	if !s.RESP3 {
		return key, commandError{"HELLO 3", serverError("a lease needs RESP3")}, nil
	}
	holds, tries := func(string) bool { return true }, 0
	if s.mode == "cluster" {
		key.readOnly, holds = s.replica, c.servedKeys(ctx)
	}
	refusal = commandError{"XREAD", serverError("CLUSTERDOWN the node serves no slot")}
	for n := 0; n < 1<<17 && tries < mostTries; n++ {
		if key.name = command.LeaseKeyPrefix + strconv.Itoa(n); !holds(key.name) {
			continue
		}
		tries++
		answers, _, err := c.source.try(ctx, true, key.commands(s.pattern(), 0)...)
		if err != nil {
			return leaseKey{}, nil, err
		}
		i := slices.IndexFunc(answers, func(err error) bool { return err != nil })
		if i < 0 {
			return key, nil, nil
		}
		if refusal = answers[i]; !hasCode(refusal, "MOVED", "ASK", "WRONGTYPE") {
			break
		}
	}
	return leaseKey{}, refusal, nil
}

// servedKeys returns a test for the keys that a cluster's node may serve.
func (c *control) servedKeys(ctx context.Context) func(key string) bool {
	text, err := c.doText(ctx, command.OwnCluster, "NODES")
	nodes := parseClusterNodes(text, c.source.Name(), false)
	i := slices.IndexFunc(nodes, func(n listed) bool { return n.myself })
	if i >= 0 && nodes[i].primary != "" {
		primary := nodes[i].primary
		i = slices.IndexFunc(nodes, func(n listed) bool { return n.name == primary })
	}
	if err != nil || i < 0 {
		return func(string) bool { return true }
	}
	return func(key string) bool { return nodes[i].holds(collector.Slot(key)) }
}
