package kafka

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/internal/testenv"
)

func numberedRecord(key string, n int) Record {
	return Record{Key: []byte(key), Value: []byte(strconv.Itoa(n)), Weight: 10}
}

func storedValues(b *testenv.KafkaBroker) (values []string) {
	for _, m := range b.Messages(wireTopic) {
		values = append(values, string(m.Value))
	}
	return values
}

func TestProducerKeepsKeysTogetherAndInOrderAcrossRetries(t *testing.T) {
	t.Parallel()
	b, c := wireBroker(t, 8, kfake.NumBrokers(3))
	const keys, each = 12, 200
	for k := range keys { // another client's Murmur2 says where each key belongs
		b.Produce(wireTopic, []byte("key"+strconv.Itoa(k)), []byte("0"))
	}
	b.Cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Partitions: []int32{1, 2, 5}, Err: kerr.NotEnoughReplicas, Count: 4})
	b.Cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Count: -1, When: func(r kmsg.Request) bool {
		return r.(*kmsg.ProduceRequest).Acks != -1
	}})
	p, _ := startProducer(t, c, 16<<10)
	for n := 1; n <= each; n++ {
		if n == each/2 {
			b.Cluster.ShufflePartitionLeaders()
		}
		for k := range keys {
			if err := p.SendWait(t.Context(), numberedRecord("key"+strconv.Itoa(k), n)); err != nil {
				t.Fatal(err)
			}
		}
	}
	flushWire(t, p)

	next, home := map[string]int{}, map[string]int{}
	for _, m := range b.Messages(wireTopic) {
		key := string(m.Key)
		if next[key] == 0 {
			home[key] = m.Partition
		}
		if string(m.Value) != strconv.Itoa(next[key]) || m.Partition != home[key] {
			t.Fatalf("%s: %s in partition %d, want %d in %d", key, m.Value, m.Partition, next[key], home[key])
		}
		next[key]++
	}
	if s := p.Status(); s.Messages != keys*each || s.Dropped != 0 || s.QueuedBytes != 0 || next["key0"] != each+1 {
		t.Errorf("status %+v, stored %v", s, next)
	}
}

func TestProducerDropsTheOldestWhileTheBrokerIsAway(t *testing.T) {
	t.Parallel()
	b, c := wireBroker(t, 1)
	const limit, sent = 8 << 10, 1000
	p, _ := startProducer(t, c, limit)
	b.Stop()
	soon(t, "an idle producer to notice", func() bool { return !p.Status().Up })
	for n := range sent {
		p.Send(numberedRecord("k", n))
	}
	if s := p.Status(); s.QueuedBytes > limit || !strings.Contains(s.Problem, b.Addr()) {
		t.Fatalf("status %+v", s)
	}
	b.Start()
	flushWire(t, p)
	soon(t, "the producer to be up", func() bool { return p.Status().Up })
	values := storedValues(b)
	if s := p.Status(); len(values) < 50 || s.Dropped != 10*uint64(sent-len(values)) {
		t.Fatalf("%d stored, status %+v", len(values), s)
	}
	for i, v := range values {
		if v != strconv.Itoa(sent-len(values)+i) {
			t.Fatalf("stored %v, want the newest in order", values)
		}
	}
}

func TestProducerDropsOnlyWhatTheBrokerRefuses(t *testing.T) {
	t.Parallel()
	b := testenv.Kafka(t, testenv.KafkaOptions{})
	if err := b.Cluster.CreateTopic(wireTopic, 1, map[string]string{"max.message.bytes": "1000"}); err != nil {
		t.Fatal(err)
	}
	p := NewProducer(Config{Brokers: []string{b.Addr()}}, wireTopic, 4<<20)
	p.Send(numberedRecord("k", 1))
	p.Send(Record{Value: make([]byte, 2000), Weight: 7})
	p.Send(Record{Value: make([]byte, MaxMessage+1), Weight: 100})
	p.Send(numberedRecord("k", 2))
	inBackground(t, p.Run)
	flushWire(t, p)
	if got, s := storedValues(b), p.Status(); !slices.Equal(got, []string{"1", "2"}) || s.Dropped != 107 || !s.Up {
		t.Errorf("stored %.20q, status %+v", got, s)
	}
}

func TestProducerWritesWhatIsQueuedWhenStopped(t *testing.T) {
	t.Parallel()
	b, c := wireBroker(t, 1)
	p := NewProducer(c, wireTopic, 1<<20)
	p.Send(numberedRecord("k", 1))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := p.Run(ctx); err != nil || !slices.Equal(storedValues(b), []string{"1"}) {
		t.Errorf("error %v, status %+v", err, p.Status())
	}
}

func TestProducerCountsWhatItCannotWriteWhenStopped(t *testing.T) {
	t.Parallel()
	b, c := wireBroker(t, 1)
	p, stop := startProducer(t, c, 1<<20)
	b.Stop()
	p.Send(numberedRecord("k", 1))
	stop()
	p.Send(numberedRecord("k", 2))
	if s := p.Status(); s.Dropped != 20 || s.QueuedBytes != 0 || s.Up {
		t.Errorf("status %+v", s)
	}
	for _, err := range []error{p.Flush(t.Context()), p.SendWait(t.Context(), Record{})} {
		if !errors.Is(err, errProducerStopped) {
			t.Errorf("got %v, want %v", err, errProducerStopped)
		}
	}
}
