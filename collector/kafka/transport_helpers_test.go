package kafka

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/internal/testenv"
)

const (
	wireTopic    = "carried"
	wirePatience = 30 * time.Second
)

func wireBroker(t *testing.T, partitions int32, extra ...kfake.Opt) (*testenv.KafkaBroker, Config) {
	t.Helper()
	b := testenv.Kafka(t, testenv.KafkaOptions{Topics: map[string]int32{wireTopic: partitions}, Extra: extra})
	return b, Config{Brokers: []string{b.Addr()}}
}

func soon(t *testing.T, what string, cond func() bool) {
	t.Helper()
	testenv.Eventually(t, wirePatience, what, cond)
}

// inBackground runs a client until stop is called or the test ends, and expects no error.
func inBackground(t *testing.T, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(ctx); err != nil {
			t.Errorf("the client gave up: %v", err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// heard is what a handler was given.
type heard struct {
	values             []string
	partitions         []int
	generations        int
	oversized, corrupt int
	problem            string
}

type listener struct {
	mu   sync.Mutex
	seen heard
	stop func()
}

func (l *listener) note(change func(*heard)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.seen)
}

func (l *listener) now() (h heard) {
	l.note(func(seen *heard) { h = *seen })
	return h
}

func (l *listener) handler() Handler {
	return Handler{
		Assigned:  func(p []int) { l.note(func(h *heard) { h.partitions, h.generations = p, h.generations+1 }) },
		Message:   func(_ int, _, v []byte) { l.note(func(h *heard) { h.values = append(h.values, string(v)) }) },
		Oversized: func() { l.note(func(h *heard) { h.oversized++ }) },
		Corrupt:   func() { l.note(func(h *heard) { h.corrupt++ }) },
		Problem:   func(p string) { l.note(func(h *heard) { h.problem = p }) },
	}
}

// expect waits for as many values as want has, and compares them in order.
func (l *listener) expect(t *testing.T, want ...string) {
	t.Helper()
	soon(t, fmt.Sprint(len(want), " messages"), func() bool { return len(l.now().values) >= len(want) })
	if got := l.now().values; !slices.Equal(got, want) {
		t.Fatalf("got %.40q, want %.40q", got, want)
	}
}

type readFunc func(context.Context, Config, Handler) error

func consumeWire(ctx context.Context, c Config, h Handler) error {
	return Consume(ctx, c, wireTopic, "readers", h)
}

func tailWire(ctx context.Context, c Config, h Handler) error { return Tail(ctx, c, wireTopic, h) }

func bothReaders(t *testing.T, test func(*testing.T, readFunc)) {
	t.Parallel()
	for name, read := range map[string]readFunc{"Consume": consumeWire, "Tail": tailWire} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, read)
		})
	}
}

// listen starts a reader and waits for its partitions.
func listen(t *testing.T, c Config, read readFunc) *listener {
	t.Helper()
	l := &listener{}
	l.stop = inBackground(t, func(ctx context.Context) error { return read(ctx, c, l.handler()) })
	soon(t, "an assignment", func() bool { return l.now().generations > 0 })
	return l
}

func startProducer(t *testing.T, c Config, queueBytes int) (p *Producer, stop func()) {
	t.Helper()
	p = NewProducer(c, wireTopic, queueBytes)
	stop = inBackground(t, p.Run)
	soon(t, "the producer to be up", func() bool { return p.Status().Up })
	return p, stop
}

func flushWire(t *testing.T, p *Producer) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), wirePatience)
	defer cancel()
	if err := p.Flush(ctx); err != nil {
		t.Fatalf("%v with status %+v", err, p.Status())
	}
}

// writeTo puts values into one partition, in one batch.
func writeTo(t *testing.T, b *testenv.KafkaBroker, partition int32, codec kgo.CompressionCodec, values ...string) {
	t.Helper()
	client := b.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(codec), kgo.ManualFlushing())
	defer client.Close()
	results := kgo.AbortingFirstErrPromise(client)
	for _, v := range values {
		client.Produce(t.Context(), &kgo.Record{Topic: wireTopic, Partition: partition, Value: []byte(v)}, results.Promise())
	}
	if err := client.Flush(t.Context()); err != nil || results.Err() != nil {
		t.Fatal(err, results.Err())
	}
}

func growTopic(t *testing.T, b *testenv.KafkaBroker, count int32) {
	t.Helper()
	request := kmsg.NewPtrCreatePartitionsRequest()
	request.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: wireTopic, Count: count}}
	if answer, err := request.RequestWith(t.Context(), b.Client()); err != nil || answer.Topics[0].ErrorCode != 0 {
		t.Fatal(answer, err)
	}
}
