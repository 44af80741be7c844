package acceptance

import (
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/internal/app"
	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

// forwardEach starts a forwarder beside each node, all under the default name.
func (b bus) forwardEach(nodes ...*testenv.Node) {
	var forwarders []*service
	for _, n := range nodes {
		forwarders = append(forwarders, b.forward(func(o *app.ForwardOptions) {
			o.Name, o.Addrs, o.Redis.NoDiscovery, o.Redis.EnableNotifications = n.Addr(), []string{n.Addr()}, true, true
		}))
	}
	for _, f := range forwarders {
		f.ready()
	}
}

// loadSixTimes has six clients miss a key on each reader, and then fill it on the writer of the same index.
func loadSixTimes(t *testing.T, key string, readers, writers []*testenv.Node) {
	var fills []func()
	for i := range 6 * len(readers) {
		writer := testenv.Client(t, writers[i/6].Addr())
		reader := writer
		if readers[i/6] != writers[i/6] {
			reader = testenv.Client(t, readers[i/6].Addr())
		}
		reader.Get(t.Context(), key)
		fills = append(fills, func() { writer.Set(t.Context(), key, "a page", time.Minute) })
	}
	<-time.After(50 * time.Millisecond) // the origin's time
	for _, fill := range fills {
		fill()
	}
}

func serversUnderOneName(t *testing.T) {
	b := newBus(t)
	primary, replica, stranger := testenv.Standalone(t), testenv.Standalone(t), testenv.Standalone(t)
	replica.Follow(primary)
	consumer := b.run().ready()
	b.forwardEach(stranger, replica, primary)
	consumer.await("every node", func() bool { return consumer.sum("drover_source_up") == 4 }) // and the topic

	loadSixTimes(t, "page:apart", []*testenv.Node{primary, stranger}, []*testenv.Node{primary, stranger})
	loadSixTimes(t, "page:together", []*testenv.Node{primary, replica}, []*testenv.Node{primary, primary})
	consumer.await("the stampede on a primary and its replica", func() bool {
		return slices.ContainsFunc(consumer.report().Incidents, func(i report.Incident) bool { return i.Key == "page:together" })
	})
	if incidents := consumer.report().Incidents; len(incidents) != 1 {
		t.Errorf("six loads on each of two servers are no stampede: %+v", incidents)
	}
}
