//go:build full

package kafka

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/internal/testenv"
)

func TestGroupReplacesAMemberThatDies(t *testing.T) {
	t.Parallel()
	b, c := wireBroker(t, 4)
	dying, survivor := listen(t, c, consumeWire), listen(t, c, consumeWire)
	soon(t, "two shares", func() bool { return shareOut(4, dying, survivor) })
	b.Cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.LeaveGroup}, Err: kerr.NotCoordinator}) // as if it never said goodbye
	dying.stop()
	if members := b.Cluster.GroupInfo("readers").Members; len(members) != 2 {
		t.Fatalf("members %v, want the dead one too", members)
	}
	for n := range 20 {
		b.Produce(wireTopic, []byte(strconv.Itoa(n)), []byte("v"))
	}
	soon(t, "the survivor to read it all", func() bool { return shareOut(4, survivor) && len(survivor.now().values) == 20 })
}

func TestProducerNoticesABrokerThatFallsSilent(t *testing.T) {
	t.Parallel()
	b, c := wireBroker(t, 1)
	p, _ := startProducer(t, c, 1<<20)
	b.Cluster.Control(func(kmsg.Request) (kmsg.Response, error, bool) {
		b.Cluster.KeepControl()
		return nil, nil, true
	})
	soon(t, "a problem", func() bool { return strings.Contains(p.Status().Problem, "no answer in time") })
}

func TestTransportWorksWithLibrdkafkasMock(t *testing.T) {
	t.Parallel()
	c := Config{Brokers: []string{testenv.KafkaMock(t)}}
	p, _ := startProducer(t, c, 1<<20)
	member, tail := listen(t, c, consumeWire), listen(t, c, tailWire)
	var want []string
	for n := range 500 {
		p.Send(numberedRecord("k", n))
		want = append(want, strconv.Itoa(n))
	}
	member.expect(t, want...)
	tail.expect(t, want...)

	second := &listener{}
	inBackground(t, func(ctx context.Context) error { return consumeWire(ctx, c, second.handler()) })
	soon(t, "two shares", func() bool { return shareOut(4, member, second) })
	member.stop()
	p.Send(numberedRecord("k", 500))
	second.expect(t, "500")
}
