package merge

import "github.com/drover/drover/collector"

// dropReplicated leaves out a replica's writes if they are counted on a node of another forwarder, and
// puts it in that node's shard. Among the nodes of one forwarder, that has been seen to already.
func (c *cache) dropReplicated(v *view, b *collector.Batch) {
	if !v.state.Replica || v.state.Replication == "" {
		return
	}
	counter := v
	for _, n := range c.byID {
		other := n.followed
		if other == nil || other.by == v.by || !other.by.active() || !other.state.Up || other.state.Replication != v.state.Replication {
			continue
		}
		if !other.state.Replica || counter.state.Replica && other.by.instance < counter.by.instance {
			counter = other
		}
	}
	if counter == v {
		return
	}
	if b.KeepOnlyReads(); b.State != nil {
		state := *b.State
		if state.Holds, state.KeySampleRemedy = nil, ""; !counter.state.Replica {
			state.Shard = counter.rename(&counter.state).Shard
		}
		b.State = &state
	}
}

// keyedApart returns the forwarder of the primary whose replica f sends, if their secrets differ.
func (c *cache) keyedApart(f *forwarder) *forwarder {
	v := f.roles().follows
	if v == nil || !v.state.Replica || v.state.Replication == "" {
		return nil
	}
	for _, n := range c.byID {
		if other := n.followed; n.watched() && !other.state.Replica && other.state.Replication == v.state.Replication && other.by.idSpace != f.idSpace {
			return other.by
		}
	}
	return nil
}
