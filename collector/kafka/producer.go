package kafka

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"
)

const (
	writeBytes     = 512 << 10 // in one request: half of what a broker takes by default
	writeRecords   = 256
	recordOverhead = 128 // what a queued record costs beside its bytes
	drainTime      = 2 * time.Second
)

var errProducerStopped = errors.New("writing to Kafka has stopped")

// Producer writes records to a topic, those of one key to one partition and in order. A write whose
// acknowledgement is lost is repeated, so a reader may see a record twice.
//
// It gives kafka-go's Writer one batch at a time, of what has gathered during the last. Left to itself,
// the Writer would queue without bound, and give up.
type Producer struct {
	config Config
	topic  string
	limit  int
	wake   chan struct{}

	mu        sync.Mutex
	queue     list.List // of Record, oldest first
	held      int       // the cost of the queue and of the records being written
	room      chan struct{}
	stopped   bool
	abandoned bool // records were left when Run ended
	checked   bool
	status    Status

	// Run's own.
	cluster *cluster
	writer  *kafkago.Writer
	singly  int  // records to write one by one, to find those that the broker refuses
	warned  bool // of a refused record
}

// NewProducer returns a producer that holds at most queueBytes, or one record if that is larger.
func NewProducer(c Config, topic string, queueBytes int) *Producer {
	return &Producer{config: c, topic: topic, limit: queueBytes, wake: make(chan struct{}, 1)}
}

func (r Record) cost() int { return len(r.Key) + len(r.Value) + recordOverhead }

// Send queues r and takes over its bytes. It never blocks: a full queue drops its oldest records.
func (p *Producer) Send(r Record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped || len(r.Value) > MaxMessage {
		p.status.Dropped += r.Weight
		return
	}
	for p.held+r.cost() > p.limit && p.queue.Len() > 0 {
		p.drop(p.queue.Remove(p.queue.Front()).(Record))
	}
	p.push(r)
}

// SendWait queues r once there is room, and drops nothing to make it.
func (p *Producer) SendWait(ctx context.Context, r Record) error {
	if len(r.Value) > MaxMessage {
		return fmt.Errorf("a message of %d bytes is over the limit of %d", len(r.Value), MaxMessage)
	}
	return p.waitFor(ctx, func() bool {
		if p.stopped || p.held > 0 && p.held+r.cost() > p.limit {
			return false
		}
		p.push(r)
		return true
	})
}

// Flush waits until the broker has answered for every record.
func (p *Producer) Flush(ctx context.Context) error {
	return p.waitFor(ctx, func() bool { return p.held == 0 })
}

// Status may be called from any goroutine.
func (p *Producer) Status() Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.status
	s.Up = p.checked && !p.stopped && s.Problem == ""
	s.QueuedBytes = uint64(p.held)
	return s
}

// waitFor calls done, under the lock, whenever records have left.
func (p *Producer) waitFor(ctx context.Context, done func() bool) error {
	for {
		p.mu.Lock()
		ok, stopped := done(), p.stopped
		if p.room == nil {
			p.room = make(chan struct{})
		}
		room, lost := p.room, p.abandoned
		p.mu.Unlock()
		switch {
		case ok && !lost:
			return nil
		case stopped:
			return errProducerStopped
		}
		select {
		case <-room:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (p *Producer) push(r Record) {
	p.queue.PushBack(r)
	p.held += r.cost()
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

func (p *Producer) drop(r Record) {
	p.held -= r.cost()
	p.status.Dropped += r.Weight
}

func (p *Producer) wakeWaiters() {
	if p.room != nil {
		close(p.room)
		p.room = nil
	}
}

func (p *Producer) idle() bool { return p.Status().QueuedBytes == 0 }

// Run writes until ctx ends, and then for up to two seconds more. What is left counts as dropped.
func (p *Producer) Run(ctx context.Context) error {
	defer p.stop()
	if err := p.config.validate(p.topic); err != nil {
		return err
	}
	life, end := outlive(ctx, func() time.Duration {
		if p.idle() {
			return 0
		}
		return drainTime
	})
	p.cluster = newCluster(life, p.config, p.topic, "", func(problem string) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.status.Problem = problem
	})
	p.writer = &kafkago.Writer{
		Addr: kafkago.TCP(p.config.Brokers...), Transport: p.cluster, Topic: p.topic,
		Balancer: kafkago.Murmur2Balancer{Consistent: true}, RequiredAcks: kafkago.RequireAll,
		// One batch for a partition, at once: a second could overtake a first that fails.
		BatchSize: writeRecords, BatchBytes: 2 * MaxMessage, BatchTimeout: time.Nanosecond,
		// Its own repeats would go to the old leader, say nothing, and hold up a stop.
		MaxAttempts: 1,
	}
	defer p.cluster.forget()
	defer p.writer.Close()
	defer end()

	err := p.cluster.persist(life, topicPart, func() error { return p.check(life) })
	for err == nil && (ctx.Err() == nil || !p.idle()) {
		if p.idle() {
			select {
			case <-p.wake:
				continue
			case <-ctx.Done():
				continue
			case <-time.After(checkInterval):
			}
		}
		err = p.cluster.persist(life, topicPart, func() error { return p.step(life) })
	}
	if life.Err() != nil {
		err = nil
	}
	return err
}

func (p *Producer) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped, p.abandoned = true, p.held > 0
	for p.queue.Len() > 0 {
		p.drop(p.queue.Remove(p.queue.Front()).(Record))
	}
	p.wakeWaiters()
}

func (p *Producer) check(ctx context.Context) error {
	if _, err := p.cluster.check(ctx); err != nil {
		return err
	}
	p.cluster.succeed()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.checked = true
	return nil
}

// step writes the oldest records, or checks the topic if there are none.
func (p *Producer) step(ctx context.Context) error {
	if p.idle() {
		return p.check(ctx)
	}
	if _, err := p.cluster.layout(ctx); err != nil {
		return err
	}
	records := p.take()
	messages := make([]kafkago.Message, len(records))
	for i, r := range records {
		messages[i] = kafkago.Message{Key: r.Key, Value: r.Value}
	}
	err := p.writer.WriteMessages(ctx, messages...)
	errs, each := errors.AsType[kafkago.WriteErrors](err)
	if !each {
		errs = slices.Repeat([]error{err}, len(records))
	}
	return p.settle(records, errs)
}

func (p *Producer) take() []Record {
	p.mu.Lock()
	defer p.mu.Unlock()
	// Records under way cannot be dropped, so they must leave most of the queue to newer ones.
	budget := min(writeBytes, p.limit/2)
	if p.singly > 0 {
		budget = 0
		p.singly--
	}
	var records []Record
	for e := p.queue.Front(); e != nil && len(records) < writeRecords; e = p.queue.Front() {
		r := e.Value.(Record)
		if budget -= r.cost(); budget < 0 && len(records) > 0 {
			break
		}
		records = append(records, r)
		p.queue.Remove(e)
	}
	return records
}

// settle counts what was written or refused for good, and puts the rest back at the head of the queue.
func (p *Producer) settle(records []Record, errs []error) (failure error) {
	var refusal error
	p.mu.Lock()
	for i, r := range slices.Backward(records) {
		err := errs[i]
		refused := errors.Is(err, kafkago.MessageSizeTooLarge) || errors.Is(err, kafkago.RecordListTooLarge) || errors.Is(err, kafkago.InvalidRecord)
		switch {
		case err == nil:
			p.held -= r.cost()
			p.status.Messages++
			p.status.Bytes += uint64(len(r.Value))
		case refused && len(records) == 1:
			p.drop(r)
			refusal = err
		case refused:
			p.queue.PushFront(r)
			p.singly++
		default:
			p.queue.PushFront(r)
			failure = err
		}
	}
	p.wakeWaiters()
	p.mu.Unlock()
	if refusal != nil && !p.warned {
		p.warned = true
		p.cluster.log().Warn("Kafka refused a message; such messages are dropped and counted. Check the topic's max.message.bytes",
			"topic", p.topic, "bytes", len(records[0].Value), "err", refusal)
	}
	return failure
}
