package kafka

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"golang.org/x/sync/errgroup"
)

var errLayoutChanged = errors.New("the topic's partitions have changed")

// topicReader reads some partitions of a topic, with one fetch at a time for each of their leaders.
type topicReader struct {
	*cluster
	leaders topicLayout
	offsets []int64                           // the next of each partition, or FirstOffset or LastOffset until that is looked up
	commit  func(offsets map[int]int64) error // fails with a finalError

	turn     sync.Mutex // to use the rest
	handler  Handler
	unpacker unpacker
}

// readTopic finds the topic and then calls read. It returns nil if ctx has ended.
func readTopic(ctx context.Context, c Config, topic, group string, h Handler, read func(*topicReader) error) error {
	if err := c.validate(topic); err != nil {
		return err
	}
	life, end := context.WithCancel(ctx)
	defer end()
	r := &topicReader{handler: h.complete(), commit: func(map[int]int64) error { return nil }}
	r.cluster = newCluster(life, c, topic, group, func(problem string) {
		r.turn.Lock()
		defer r.turn.Unlock()
		r.handler.Problem(problem)
	})
	defer r.forget()
	err := r.awaitLayout(ctx)
	if err == nil {
		err = read(r)
	}
	if ctx.Err() != nil {
		err = nil
	}
	return err
}

// complete fills in the functions that h leaves out.
func (h Handler) complete() Handler {
	if h.Assigned == nil {
		h.Assigned = func([]int) {}
	}
	if h.Message == nil {
		h.Message = func(int, []byte, []byte) {}
	}
	if h.Oversized == nil {
		h.Oversized = func() {}
	}
	if h.Corrupt == nil {
		h.Corrupt = h.Oversized
	}
	if h.Problem == nil {
		h.Problem = func(string) {}
	}
	return h
}

func (r *topicReader) awaitLayout(ctx context.Context) error {
	return r.persist(ctx, topicPart, func() (err error) {
		r.leaders, err = r.check(ctx)
		return err
	})
}

// read fixes where the partitions start, announces them, and follows them from leader to leader.
// It returns nil when the number of partitions has changed.
func (r *topicReader) read(ctx context.Context, partitions []int) error {
	count := len(r.leaders)
	err := r.persist(ctx, topicPart, func() (err error) {
		if r.leaders, err = r.layout(ctx); err != nil || len(r.leaders) != count {
			return err
		}
		return r.locate(ctx, partitions) // which shows that commits work, before anyone is told that reading does
	})
	if err != nil || len(r.leaders) != count {
		return err
	}
	if r.group != "" { // without a group, only a fetch shows that reading is allowed
		r.succeed()
	}
	r.turn.Lock()
	r.handler.Assigned(slices.Clone(partitions))
	r.turn.Unlock()

	for err == nil && len(r.leaders) == count {
		if err = r.followAll(ctx, partitions); errors.Is(err, errLayoutChanged) {
			err = r.awaitLayout(ctx)
		}
	}
	return err
}

func (r *topicReader) followAll(ctx context.Context, partitions []int) error {
	byLeader := map[string][]int{}
	for _, p := range partitions {
		byLeader[r.leaders.leader(p)] = append(byLeader[r.leaders.leader(p)], p)
	}
	r.clear(func(part string) bool { return part != topicPart && byLeader[part] == nil })
	tasks, ctx := errgroup.WithContext(ctx)
	for leader, led := range byLeader {
		tasks.Go(func() error { return r.follow(ctx, leader, led) })
	}
	tasks.Go(func() (err error) { // also for a member that has no partition
		for err == nil {
			pause(ctx, checkInterval)
			err = r.persist(ctx, topicPart, func() error { return r.unchanged(r.check(ctx)) })
		}
		return err
	})
	return tasks.Wait()
}

func (r *topicReader) unchanged(layout topicLayout, err error) error {
	if err == nil && !slices.Equal(layout, r.leaders) {
		return finalError{errLayoutChanged}
	}
	return err
}

// locate looks up the offsets that are not yet numbers, and commits all. It asks for one at a time,
// since kafka-go would open a connection for each.
func (r *topicReader) locate(ctx context.Context, partitions []int) error {
	client := kafkago.Client{Addr: kafkago.TCP(r.config.Brokers...), Transport: r.cluster}
	found := map[int]int64{}
	for _, p := range partitions {
		if leader := r.leaders.leader(p); r.offsets[p] < 0 {
			if leader == "" {
				return protocol.ErrNoLeader
			}
			answer, err := client.ListOffsets(ctx, &kafkago.ListOffsetsRequest{
				Topics:         map[string][]kafkago.OffsetRequest{r.topic: {{Partition: p, Timestamp: r.offsets[p]}}},
				IsolationLevel: kafkago.ReadCommitted,
			})
			if err != nil {
				return &brokerError{leader, err}
			}
			for _, ends := range answer.Topics[r.topic] {
				if ends.Error != nil {
					return &brokerError{leader, ends.Error}
				}
				r.offsets[p] = max(ends.FirstOffset, ends.LastOffset) // the other is -1
			}
		}
		found[p] = r.offsets[p]
	}
	return r.commit(found)
}

// follow reads the partitions of one leader.
func (r *topicReader) follow(ctx context.Context, leader string, partitions []int) error {
	var wait time.Duration // none until a fetch has succeeded, so that this is known at once
	round := func() error {
		patience := wait
		wait = 0
		if err := r.unchanged(r.layout(ctx)); err != nil {
			return err
		}
		if slices.ContainsFunc(partitions, func(p int) bool { return r.offsets[p] < 0 }) {
			if err := r.locate(ctx, partitions); err != nil {
				return err
			}
		}
		// A broker fills its answer in the order asked, so each partition gets its turn in front.
		partitions = slices.Concat(partitions[1:], partitions[:1])
		runs, err := r.fetch(ctx, partitions, r.offsets, patience)
		if err != nil {
			return &brokerError{leader, err}
		}
		return r.deliver(leader, partitions, runs)
	}
	for {
		if err := r.persist(ctx, leader, round); err != nil {
			return err
		}
		r.succeed()
		wait = fetchWait
	}
}

// deliver commits past the runs and then hands them over, whatever happens meanwhile.
func (r *topicReader) deliver(leader string, partitions []int, runs []fetchedRun) (failure error) {
	next := map[int]int64{}
	for _, run := range runs {
		switch p, code := int(run.Partition), kafkago.Error(run.ErrorCode); {
		case !slices.Contains(partitions, p):
			return &brokerError{leader, errStrangeAnswer}
		case code == kafkago.OffsetOutOfRange:
			r.log().Warn("Kafka no longer has the next message; resuming at the newest", "topic", r.topic, "partition", p)
			r.offsets[p] = kafkago.LastOffset
		case code != 0:
			failure = &brokerError{leader, code}
		case len(run.Stored.batches) > 0:
			next[p] = max(run.Stored.next, r.offsets[p]+1)
		}
	}
	if len(next) == 0 {
		return failure
	}
	r.turn.Lock()
	defer r.turn.Unlock()
	if err := r.commit(next); err != nil {
		return err
	}
	for _, run := range runs {
		if offset, ok := next[int(run.Partition)]; ok {
			r.unpacker.handOver(run, r.offsets[run.Partition], r.handler)
			r.offsets[run.Partition] = offset
			run.Stored.release()
		}
	}
	return failure
}
