package kafka

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/produce"
)

const (
	writeBytes     = 512 << 10 // in one request: half of what a broker takes by default
	recordOverhead = 128       // what a queued record costs beside its bytes
	drainTime      = 2 * time.Second
)

var errProducerStopped = errors.New("writing to Kafka has stopped")

// Producer writes records to a topic, those of one key to one partition and in order. A write whose
// acknowledgement is lost is repeated, so a reader may see a record twice.
//
// It has one request under way at a time, which takes what has gathered during the last. kafka-go's
// Writer would wait for more, queue without bound, and give up.
type Producer struct {
	limit  int
	health linkHealth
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
	link   *brokerLink
	layout topicLayout
	looked time.Time
	singly int  // records to write one by one, to find those that the broker refuses
	warned bool // of a refused record
}

// NewProducer returns a producer that holds at most queueBytes, or one record if that is larger.
func NewProducer(c Config, topic string, queueBytes int) *Producer {
	p := &Producer{limit: queueBytes, wake: make(chan struct{}, 1), link: newBrokerLink(c, topic)}
	p.health = linkHealth{config: c, topic: topic, changed: func(problem string) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.status.Problem = problem
	}}
	return p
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
	if err := p.link.config.validate(p.link.topic); err != nil {
		return err
	}
	life, end := outlive(ctx, func() time.Duration {
		if p.idle() {
			return 0
		}
		return drainTime
	})
	defer end()
	defer p.link.close()

	tick := time.NewTicker(layoutInterval / 4)
	defer tick.Stop()
	var delay retryDelay
	for ctx.Err() == nil || !p.idle() {
		err := p.step(life)
		if life.Err() != nil {
			break
		}
		if final := p.health.report("", err); final != nil {
			return final
		}
		if err != nil {
			p.layout = nil
			delay.wait(life)
			continue
		}
		if delay = 0; p.idle() {
			select {
			case <-p.wake:
			case <-tick.C:
			case <-ctx.Done():
			}
		}
	}
	return nil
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

// step checks the topic when that is due, and writes the oldest records.
func (p *Producer) step(ctx context.Context) error {
	if p.layout == nil || time.Since(p.looked) >= layoutInterval {
		var err error
		if p.layout, err = p.link.layout(ctx); err != nil {
			return err
		}
		p.looked = time.Now()
		p.health.succeed()
		p.mu.Lock()
		p.checked = true
		p.mu.Unlock()
	}
	records := p.take()
	if len(records) == 0 {
		return nil
	}
	return p.settle(records, p.write(ctx, records))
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
	for e := p.queue.Front(); e != nil; e = p.queue.Front() {
		r := e.Value.(Record)
		if budget -= r.cost(); budget < 0 && len(records) > 0 {
			break
		}
		records = append(records, r)
		p.queue.Remove(e)
	}
	return records
}

// write returns how each record fared.
func (p *Producer) write(ctx context.Context, records []Record) []error {
	all := p.layout.partitions()
	targets := make([]int, len(records))
	batches := map[int][]Record{}
	var used []int
	for i, r := range records {
		target := kafkago.Murmur2Balancer{Consistent: true}.Balance(kafkago.Message{Key: r.Key}, all...)
		if batches[target] == nil {
			used = append(used, target)
		}
		targets[i], batches[target] = target, append(batches[target], r)
	}

	outcomes := map[int]error{}
	for leader, partitions := range p.layout.byLeader(used) {
		answer, err := (*produce.Response)(nil), errNoLeader
		if leader != "" {
			answer, err = askBroker[*produce.Response](ctx, p.link, leader, func() protocol.Message {
				return produceRequest(p.link.topic, partitions, batches)
			})
		}
		for _, partition := range partitions {
			outcomes[partition] = cmp.Or[error](err, &brokerError{leader, errStrangeAnswer})
		}
		if err != nil || len(answer.Topics) != 1 {
			continue
		}
		for _, result := range answer.Topics[0].Partitions {
			outcomes[int(result.Partition)] = answerError(leader, result.ErrorCode)
		}
	}
	errs := make([]error, len(records))
	for i, target := range targets {
		errs[i] = outcomes[target]
	}
	return errs
}

func produceRequest(topic string, partitions []int, batches map[int][]Record) *produce.Request {
	request := produce.RequestTopic{Topic: topic}
	for _, partition := range partitions {
		records := make([]protocol.Record, len(batches[partition]))
		for i, r := range batches[partition] {
			records[i] = protocol.Record{Key: protocol.NewBytes(r.Key), Value: protocol.NewBytes(r.Value)}
		}
		request.Partitions = append(request.Partitions, produce.RequestPartition{
			Partition: int32(partition),
			RecordSet: protocol.RecordSet{Version: 2, Records: protocol.NewRecordReader(records...)},
		})
	}
	return &produce.Request{
		Acks:    int16(kafkago.RequireAll),
		Timeout: int32((brokerTimeout - time.Second).Milliseconds()),
		Topics:  []produce.RequestTopic{request},
	}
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
		p.health.log().Warn("Kafka refused a message; such messages are dropped and counted. Check the topic's max.message.bytes",
			"topic", p.link.topic, "bytes", len(records[0].Value), "err", refusal)
	}
	return failure
}
