package merge

import (
	"testing"
	"time"

	"github.com/drover/drover/collector"
)

func TestAReplicatedWriteCountsOnce(t *testing.T) {
	r := newRig(t)
	hosts := []*host{r.host("a", "primary", "1"), r.host("b", "replica", "2"), r.host("c", "other replica", "3")}
	for i, h := range hosts {
		h.state.Replication, h.state.Replica, h.state.Shard = "history", i > 0, "as seen from "+h.node
	}
	writesAmong := func(hosts ...*host) (writes int) {
		r.run(2*silentAfter, hosts...)
		r.out = nil
		for _, h := range hosts {
			b := collector.NewBatch()
			b.Node = h.node
			e := b.Add([]byte("product:1"), nil)
			e.Op, e.Time = collector.OpDelete, h.now()
			h.open.batches = append(h.open.batches, b)
			h.open.header.Count++
		}
		r.run(time.Second, hosts...)
		for _, b := range r.out {
			for _, e := range b.Events {
				if e.Op == collector.OpDelete {
					writes++
				}
			}
		}
		return writes
	}
	want(t, "writes with the primary", writesAmong(hosts...), 1)
	want(t, "the replica's shard", r.nodes()["replica"].Shard, "as seen from primary")
	want(t, "the replica's reads are kept", r.events("replica") > 100, true)
	want(t, "writes without the primary", writesAmong(hosts[1:]...), 1)
}
