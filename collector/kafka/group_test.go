package kafka

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"
)

// shareOut reports whether the members hold each partition once, and evenly.
func shareOut(partitions int, members ...*listener) bool {
	var all []int
	for _, m := range members {
		own := m.now().partitions
		if len(own) < partitions/len(members) {
			return false
		}
		all = append(all, own...)
	}
	slices.Sort(all)
	return slices.Equal(all, make(topicLayout, partitions).partitions())
}

func TestGroupResumesWhereItWasReady(t *testing.T) {
	t.Parallel()
	b, c := wireBroker(t, 2)
	b.Produce(wireTopic, nil, []byte("before the group"))
	listen(t, c, consumeWire).stop()
	if members := b.Cluster.GroupInfo("readers").Members; len(members) != 0 {
		t.Errorf("a member that stopped is still in the group: %v", members)
	}
	for _, value := range []string{"while away", "while away again"} {
		b.Produce(wireTopic, nil, []byte(value))
		l := listen(t, c, consumeWire)
		l.expect(t, value)
		l.stop()
	}
}

func TestGroupDeliversEachMessageOnceAsMembersComeAndGo(t *testing.T) {
	t.Parallel()
	const partitions = 4
	_, c := wireBroker(t, partitions, kfake.NumBrokers(2))
	members := []*listener{listen(t, c, consumeWire)}
	p, _ := startProducer(t, c, 1<<20)
	sent := 0
	withTraffic := func(what string, cond func() bool) {
		soon(t, what, func() bool {
			sent++
			p.Send(numberedRecord(strconv.Itoa(sent), sent))
			return cond()
		})
	}
	for range 2 {
		l := &listener{}
		l.stop = inBackground(t, func(ctx context.Context) error { return consumeWire(ctx, c, l.handler()) })
		members = append(members, l)
	}
	withTraffic("three shares", func() bool { return shareOut(partitions, members...) })
	members[0].stop()
	withTraffic("two shares", func() bool { return shareOut(partitions, members[1:]...) })

	var all []string
	soon(t, "every message", func() bool {
		all = slices.Concat(members[0].now().values, members[1].now().values, members[2].now().values)
		return len(all) >= sent
	})
	slices.Sort(all)
	if got := len(all); got != sent || len(slices.Compact(all)) != sent {
		t.Errorf("%d deliveries of %d messages, or some twice", got, sent)
	}
}

func TestGroupTellsAMemberThatGetsNothing(t *testing.T) {
	t.Parallel()
	_, c := wireBroker(t, 1)
	first, second := listen(t, c, consumeWire), listen(t, c, consumeWire)
	soon(t, "one owner", func() bool { return first.now().generations > 1 && shareOut(1, first, second) })
}

func TestGroupHandsOverOnlyWhatIsCommittedAndAllOfIt(t *testing.T) {
	t.Parallel()
	b, c := wireBroker(t, 1)
	listen(t, c, consumeWire).stop()
	for _, value := range []string{"1", "2", "3"} {
		b.Produce(wireTopic, nil, []byte(value))
	}
	refusal := b.Cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.RebalanceInProgress, When: func(r kmsg.Request) bool {
		return r.(*kmsg.OffsetCommitRequest).Topics[0].Partitions[0].Offset == 3
	}})

	ctx, cancel := context.WithTimeout(t.Context(), wirePatience)
	defer cancel()
	var got []string
	err := consumeWire(ctx, c, Handler{Message: func(_ int, _, value []byte) {
		cancel()
		got = append(got, string(value))
	}})
	if err != nil || refusal.Hits() != 1 || !slices.Equal(got, []string{"1", "2", "3"}) {
		t.Fatalf("got %q and %v after %d refusals", got, err, refusal.Hits())
	}
	b.Produce(wireTopic, nil, []byte("4"))
	listen(t, c, consumeWire).expect(t, "4")
}

func TestGroupSkipsToTheNewestAfterRetention(t *testing.T) {
	t.Parallel()
	b, c := wireBroker(t, 1)
	listen(t, c, consumeWire).stop()
	for range 3 {
		b.Produce(wireTopic, nil, []byte("old"))
	}
	if err := b.Cluster.DeleteRecords(wireTopic, 0, 2); err != nil {
		t.Fatal(err)
	}
	skipped := b.Cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Observe: true, When: func(r kmsg.Request) bool {
		return r.(*kmsg.OffsetCommitRequest).Topics[0].Partitions[0].Offset == 3
	}})
	l := listen(t, c, consumeWire)
	soon(t, "the new position", func() bool { return skipped.Hits() > 0 })
	b.Produce(wireTopic, nil, []byte("new"))
	l.expect(t, "new")
}

// Not parallel, so that only its own goroutines come and go.
func TestClientsLeaveNoGoroutine(t *testing.T) {
	for _, frozen := range []bool{false, true} {
		b, c := brokerWithLogin(t, "plain", true)
		before := goleak.IgnoreCurrent()
		p, stop := startProducer(t, c, 1<<20)
		stops := []func(){stop, listen(t, c, consumeWire).stop, listen(t, c, tailWire).stop}
		thaw, dropped := make(chan struct{}), uint64(0)
		if frozen {
			stuck := make(chan struct{})
			b.Cluster.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
				close(stuck)
				<-thaw // which holds up all of the broker's answers
				return nil, nil, true
			})
			p.Send(numberedRecord("k", 1))
			<-stuck
			dropped = 10
		}
		var stopping sync.WaitGroup
		for _, stop := range stops {
			stopping.Go(stop)
		}
		stopping.Wait()
		if s := p.Status(); s.Dropped != dropped || s.QueuedBytes != 0 {
			t.Errorf("frozen %t: status %+v", frozen, s)
		}
		close(thaw)
		b.Cluster.Close()
		goleak.VerifyNone(t, before)
	}
}
