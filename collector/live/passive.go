package live

import (
	"context"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
)

// standBy follows the node's role and answers probes, until it stops answering or ctx ends.
func (n *node) standBy(ctx context.Context, c *control) error {
	defer context.AfterFunc(ctx, c.interrupt)()
	recheck := time.NewTicker(n.source.timing.recheck)
	defer recheck.Stop()
	err := n.checkIn(ctx, c)
	for err == nil {
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case <-recheck.C:
			err = n.checkIn(ctx, c)
		case key := <-n.source.probes:
			if a, ok := c.probe(ctx, key, &n.keys); ok {
				n.send(a.batch())
			}
			pause(ctx, n.source.timing.probeGap)
		}
	}
	return err
}

// checkIn reports the node as up if it answers. Once INFO has been refused, only HELLO is asked.
func (n *node) checkIn(ctx context.Context, c *control) (err error) {
	info := n.last.Info
	if info.Known || !n.state.Up {
		if info, err = c.readInfo(ctx, info); err != nil {
			return err
		}
	}
	if !info.Known {
		if info.Mode, err = c.readMode(ctx); err != nil {
			return err
		}
	}
	if info.Mode == "sentinel" {
		return errSentinel
	}
	n.last.Info = info
	n.source.tell(info)
	if !n.state.Up {
		n.attaches++
		n.source.log.Info("Connected to Redis, for probes and mitigation only")
	}
	n.setState(n.upState(info))
	return nil
}

// upState is what is known of a node that answers, whatever is seen of its traffic.
func (n *node) upState(info Info) collector.SourceState {
	return collector.SourceState{
		ID: info.RunID, Replication: info.ReplicationID, ClusterID: n.source.place().clusterID, Live: true, Up: true, Reconnects: n.attaches - 1,
		Shard: n.source.place().shardName(), Replica: info.Replica, Cluster: info.Mode == "cluster",
	}
}

// readMode asks HELLO, which needs no grant, for what Info.Mode tells.
func (c *control) readMode(ctx context.Context) (string, error) {
	hello, err := c.ask(ctx, command.OwnHello, "2")
	if hasCode(err, "NOAUTH", "DENIED") || err != nil && !refused(err) {
		return "", explainRefusal("HELLO", err)
	}
	return field(hello.items, "mode"), nil
}
