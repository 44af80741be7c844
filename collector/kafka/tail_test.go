package kafka

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestReadersStartAtTheNewestAndReadAddedPartitionsWhole(t *testing.T) {
	bothReaders(t, func(t *testing.T, read readFunc) {
		b, c := wireBroker(t, 2)
		writeTo(t, b, 1, kgo.NoCompression(), "old")
		l := listen(t, c, read)
		writeTo(t, b, 1, kgo.NoCompression(), "new")
		l.expect(t, "new")
		growTopic(t, b, 3)
		writeTo(t, b, 2, kgo.NoCompression(), "added")
		l.expect(t, "new", "added")
	})
}

func TestReadersResumeWhenTheBrokerReturns(t *testing.T) {
	bothReaders(t, func(t *testing.T, read readFunc) {
		b, c := wireBroker(t, 2)
		l := listen(t, c, read)
		b.Produce(wireTopic, nil, []byte("before"))
		l.expect(t, "before")
		b.Stop()
		soon(t, "a problem", func() bool { return strings.Contains(l.now().problem, b.Addr()) })
		b.Start()
		writeTo(t, b, 0, kgo.NoCompression(), "after")
		l.expect(t, "before", "after")
		soon(t, "the problem to end", func() bool { return l.now().problem == "" })
	})
}

func TestReadersFollowALeaderThatMoves(t *testing.T) {
	bothReaders(t, func(t *testing.T, read readFunc) {
		b, c := wireBroker(t, 1, kfake.NumBrokers(2))
		l := listen(t, c, read)
		if err := b.Cluster.MoveTopicPartition(wireTopic, 0, 1-b.Cluster.LeaderFor(wireTopic, 0)); err != nil {
			t.Fatal(err)
		}
		b.Produce(wireTopic, nil, []byte("moved"))
		l.expect(t, "moved")
		soon(t, "the problem to end", func() bool { return l.now().problem == "" })
	})
}

func TestALeaderThatKeepsFailingCostsTheOthersNoConnection(t *testing.T) {
	t.Parallel()
	b, c := wireBroker(t, 2, kfake.NumBrokers(2))
	for node := range int32(2) {
		if err := b.Cluster.MoveTopicPartition(wireTopic, node, node); err != nil {
			t.Fatal(err)
		}
	}
	l := listen(t, c, tailWire)
	failures := b.Cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Partitions: []int32{0}, Err: kerr.KafkaStorageError, Count: -1})
	soon(t, "the first failures", func() bool { return failures.Hits() >= 2 })
	greetings := b.Cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ApiVersions}, Observe: true, Count: -1})
	soon(t, "more failures", func() bool { return failures.Hits() >= 7 })
	if n := greetings.Hits(); n > 5 { // the look at the topic sends some too
		t.Errorf("%d requests for versions", n)
	}
	writeTo(t, b, 1, kgo.NoCompression(), "beside")
	l.expect(t, "beside")
}

func TestClientsOutlastTheOnlyBrokerThatTheyWereGiven(t *testing.T) {
	t.Parallel()
	b, c := wireBroker(t, 1, kfake.NumBrokers(2))
	move := func(node int32) {
		if err := b.Cluster.MoveTopicPartition(wireTopic, 0, node); err != nil {
			t.Fatal(err)
		}
	}
	move(0)
	l := listen(t, c, tailWire)
	p, _ := startProducer(t, c, 1<<20)
	b.Stop()
	move(1)
	p.Send(numberedRecord("k", 1))
	l.expect(t, "1")
	soon(t, "the problems to end", func() bool { return l.now().problem == "" && p.Status().Up })
}

func TestReadersOutlastADeletedTopicAndDoNotCreateIt(t *testing.T) {
	bothReaders(t, func(t *testing.T, read readFunc) {
		b, c := wireBroker(t, 2, kfake.AllowAutoTopicCreation())
		l := listen(t, c, read)
		writeTo(t, b, 0, kgo.NoCompression(), "first")
		l.expect(t, "first")
		if err := b.Cluster.DeleteTopic(wireTopic); err != nil {
			t.Fatal(err)
		}
		soon(t, "a problem", func() bool { return strings.Contains(l.now().problem, "does not exist") })
		if err := b.Cluster.CreateTopic(wireTopic, 1, nil); err != nil {
			t.Fatal(err)
		}
		soon(t, "the new topic", func() bool { return l.now().problem == "" && len(l.now().partitions) == 1 })
		soon(t, "a message from it", func() bool {
			b.Produce(wireTopic, nil, []byte("again"))
			return len(l.now().values) > 1
		})
	})
}

func TestReadersWaitOnAllPartitionsOfABrokerInOneFetch(t *testing.T) {
	bothReaders(t, func(t *testing.T, read readFunc) {
		b, c := wireBroker(t, 64)
		waiting := b.Cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Observe: true, When: func(r kmsg.Request) bool {
			fetch := r.(*kmsg.FetchRequest)
			return len(fetch.Topics[0].Partitions) == 64 && fetch.MinBytes == 1 && fetch.MaxWaitMillis >= 500
		}})
		listen(t, c, read)
		soon(t, "a long poll", func() bool { return waiting.Hits() > 0 })
	})
}
