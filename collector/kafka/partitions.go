package kafka

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/listoffsets"
	"golang.org/x/sync/errgroup"
)

// The parts of a reader whose health is told apart, beside one for each leader's address.
const (
	layoutPart = "layout"
	groupPart  = "group"
)

var errLayoutChanged = errors.New("the topic's partitions have changed")

// topicReader reads some partitions of a topic, with one connection and one fetch at a time for
// each of their leaders.
type topicReader struct {
	link    *brokerLink
	health  linkHealth
	layout  topicLayout
	offsets []int64                           // the next of each partition, or FirstOffset or LastOffset until that is looked up
	commit  func(offsets map[int]int64) error // fails with a commitError

	doubt chan struct{} // a fetch has failed, so a leader may have moved

	turn    sync.Mutex // to call the handler
	handler Handler
}

// commitError ends a member's turn with its partitions.
type commitError struct{ error }

func (e commitError) Unwrap() error { return e.error }

func newTopicReader(c Config, topic, group string, h Handler) *topicReader {
	r := &topicReader{link: newBrokerLink(c, topic), handler: h.complete(), doubt: make(chan struct{}, 1)}
	r.commit = func(map[int]int64) error { return nil }
	r.health = linkHealth{config: c, topic: topic, group: group, changed: func(problem string) {
		r.turn.Lock()
		defer r.turn.Unlock()
		r.handler.Problem(problem)
	}}
	return r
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

// persist repeats try until it succeeds, reporting how it fares.
func (r *topicReader) persist(ctx context.Context, part string, try func() error) error {
	for delay := retryDelay(0); ; delay.wait(ctx) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		err := try()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if _, ok := errors.AsType[commitError](err); ok {
			return err
		}
		if final := r.health.report(part, err); final != nil || err == nil {
			return final
		}
	}
}

func (r *topicReader) lookUp(ctx context.Context) error {
	layout, err := r.link.layout(ctx)
	if err == nil {
		r.layout = layout
	}
	return err
}

func (r *topicReader) awaitLayout(ctx context.Context) error {
	return r.persist(ctx, layoutPart, func() error { return r.lookUp(ctx) })
}

// read fixes where the partitions start, announces them, and follows them from leader to leader.
// It returns nil when the number of partitions has changed.
func (r *topicReader) read(ctx context.Context, partitions []int) error {
	count := len(r.layout)
	err := r.persist(ctx, layoutPart, func() error {
		if err := r.lookUp(ctx); err != nil || len(r.layout) != count {
			return err
		}
		for leader, led := range r.layout.byLeader(partitions) {
			if err := r.locate(ctx, r.link, leader, led); err != nil {
				return err
			}
		}
		return r.commitAll(partitions)
	})
	if err != nil || len(r.layout) != count {
		return err
	}
	if r.health.group != "" { // without a group, only a fetch shows that reading is allowed
		r.health.succeed()
	}
	r.turn.Lock()
	r.handler.Assigned(slices.Clone(partitions))
	r.turn.Unlock()

	for len(r.layout) == count {
		leaders := r.layout.byLeader(partitions)
		r.health.clear(func(part string) bool { return part != layoutPart && leaders[part] == nil })
		tasks, ctx := errgroup.WithContext(ctx)
		for leader, led := range leaders {
			tasks.Go(func() error { return r.follow(ctx, leader, led) })
		}
		tasks.Go(func() error { return r.watchLayout(ctx) })
		if err := tasks.Wait(); !errors.Is(err, errLayoutChanged) {
			return err
		}
	}
	return nil
}

// commitAll shows that commits work, before anyone is told that reading does.
func (r *topicReader) commitAll(partitions []int) error {
	offsets := map[int]int64{}
	for _, p := range partitions {
		offsets[p] = r.offsets[p]
	}
	return r.commit(offsets)
}

func (r *topicReader) watchLayout(ctx context.Context) error {
	for known := r.layout; slices.Equal(known, r.layout); {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(layoutInterval):
		case <-r.doubt:
		}
		if err := r.awaitLayout(ctx); err != nil {
			return err
		}
	}
	return errLayoutChanged
}

// locate looks up and commits the offsets that are not yet numbers.
func (r *topicReader) locate(ctx context.Context, link *brokerLink, leader string, partitions []int) error {
	wanted := listoffsets.RequestTopic{Topic: link.topic}
	for _, p := range partitions {
		if r.offsets[p] < 0 {
			wanted.Partitions = append(wanted.Partitions, listoffsets.RequestPartition{Partition: int32(p), CurrentLeaderEpoch: -1, Timestamp: r.offsets[p]})
		}
	}
	if len(wanted.Partitions) == 0 {
		return nil
	}
	if leader == "" {
		return errNoLeader
	}
	answer, err := askBroker[*listoffsets.Response](ctx, link, leader, func() protocol.Message {
		return &listoffsets.Request{ReplicaID: -1, Topics: []listoffsets.RequestTopic{wanted}}
	})
	if err != nil {
		return err
	}
	found := map[int]int64{}
	for _, topic := range answer.Topics {
		for _, p := range topic.Partitions {
			if err := answerError(leader, p.ErrorCode); err != nil {
				return err
			}
			if p.Offset >= 0 && slices.Contains(partitions, int(p.Partition)) {
				found[int(p.Partition)] = p.Offset
			}
		}
	}
	if len(found) != len(wanted.Partitions) {
		return &brokerError{leader, errStrangeAnswer}
	}
	if err := r.commit(found); err != nil {
		return err
	}
	for p, offset := range found {
		r.offsets[p] = offset
	}
	return nil
}

// follow reads the partitions of one leader.
func (r *topicReader) follow(ctx context.Context, leader string, partitions []int) error {
	link, f := newBrokerLink(r.link.config, r.link.topic), newFetcher()
	defer link.close()
	var wait time.Duration // none until a fetch has succeeded, so that this is known at once
	round := func() error {
		if leader == "" {
			return errNoLeader
		}
		if err := r.locate(ctx, link, leader, partitions); err != nil {
			return err
		}
		var runs []fetchedRun
		err := link.use(ctx, leader, func(conn *protocol.Conn) (err error) {
			runs, err = f.fetch(conn, link.topic, partitions, r.offsets, wait)
			return err
		})
		if err == nil {
			err = r.deliver(f, leader, partitions, runs)
		}
		if wait = fetchWait; err != nil {
			wait = 0
			select {
			case r.doubt <- struct{}{}:
			default:
			}
		}
		// A broker fills its answer in the order asked, so each partition gets its turn in front.
		partitions = slices.Concat(partitions[1:], partitions[:1])
		return err
	}
	for {
		if err := r.persist(ctx, leader, round); err != nil {
			return err
		}
		r.health.succeed()
	}
}

// deliver commits past the runs and then hands them over, whatever happens meanwhile.
func (r *topicReader) deliver(f *fetcher, leader string, partitions []int, runs []fetchedRun) (failure error) {
	next := map[int]int64{}
	for _, run := range runs {
		switch {
		case !slices.Contains(partitions, run.partition):
			return &brokerError{leader, errStrangeAnswer}
		case run.code == int16(kafkago.OffsetOutOfRange):
			r.health.log().Warn("Kafka no longer has the next message; resuming at the newest", "topic", r.link.topic, "partition", run.partition)
			r.offsets[run.partition] = kafkago.LastOffset
		case run.code != 0:
			failure = answerError(leader, run.code)
		case len(run.batches) > 0:
			next[run.partition] = max(run.next, r.offsets[run.partition]+1)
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
		if offset, ok := next[run.partition]; ok {
			f.handOver(run, r.offsets[run.partition], r.handler)
			r.offsets[run.partition] = offset
		}
	}
	return failure
}
