package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	kafkago "github.com/segmentio/kafka-go"
)

const (
	groupSession   = 8 * time.Second // of silence, after which a member is replaced; brokers allow no less than 6 s
	groupHeartbeat = 500 * time.Millisecond
	groupLeaveTime = time.Second
)

// Consume reads this member's share of a topic until ctx ends. A new group starts at the newest
// offsets, and a partition that is added later at its start.
//
// Delivery is at most once: offsets are committed before their messages are handed over, so neither
// a restart nor a rebalance repeats any. The price is that one fetch is lost if the process dies,
// or the broker's answer to the commit is lost, between the two.
func Consume(ctx context.Context, c Config, topic, group string, h Handler) error {
	return readTopic(ctx, c, topic, group, h, func(r *topicReader) error { return r.belong(ctx) })
}

// belong takes part in one generation of the group after another.
func (r *topicReader) belong(ctx context.Context) error {
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	life, end := outlive(ctx, func() time.Duration { return groupLeaveTime })
	defer end()
	group, err := kafkago.NewConsumerGroup(kafkago.ConsumerGroupConfig{
		ID:                r.group,
		Brokers:           r.brokers(),
		Topics:            []string{r.topic},
		Dialer:            r.config.dialer(life),
		StartOffset:       kafkago.LastOffset,
		HeartbeatInterval: groupHeartbeat,
		SessionTimeout:    groupSession,
		RebalanceTimeout:  groupSession,
		JoinGroupBackoff:  groupHeartbeat,
		Timeout:           brokerTimeout,
	})
	if err != nil {
		return fmt.Errorf("%w; check --kafka.group", err)
	}
	context.AfterFunc(ctx, func() { _ = group.Close() })
	defer group.Close()
	defer leave()

	firstCount := len(r.leaders)
	for {
		generation, err := group.Next(ctx)
		if err != nil {
			err = r.reportGroup(ctx, err)
		} else {
			done := make(chan error, 1)
			generation.Start(func(current context.Context) {
				err := r.serve(ctx, current, generation, firstCount)
				if done <- err; err != nil {
					<-current.Done() // or kafka-go would join again just before it leaves
				}
			})
			err = <-done
		}
		if err != nil {
			return err
		}
	}
}

// reportGroup reports what the group's coordinator said, unless it is the usual talk of a rebalance.
func (r *topicReader) reportGroup(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if errors.Is(err, kafkago.RebalanceInProgress) || errors.Is(err, kafkago.IllegalGeneration) || errors.Is(err, kafkago.UnknownMemberId) {
		return nil
	}
	return r.report(groupPart, err)
}

// serve reads for one generation. The next cannot begin before it returns.
func (r *topicReader) serve(ctx, current context.Context, generation *kafkago.Generation, firstCount int) error {
	reading, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(current, stop)()

	partitions := []int{}
	for _, a := range generation.Assignments[r.topic] {
		partitions = append(partitions, a.ID)
		for len(r.offsets) <= a.ID {
			r.offsets = append(r.offsets, kafkago.LastOffset)
		}
		if r.offsets[a.ID] = a.Offset; a.Offset < 0 && a.ID >= firstCount {
			r.offsets[a.ID] = kafkago.FirstOffset
		}
	}
	slices.Sort(partitions)
	r.commit = func(offsets map[int]int64) error {
		err := generation.CommitOffsets(map[string]map[int]int64{r.topic: offsets})
		if err == nil {
			return nil
		}
		if current.Err() != nil {
			err = kafkago.RebalanceInProgress // whatever the closed connection made of it
		}
		return finalError{err}
	}

	err := r.read(reading, partitions)
	if refused, ok := errors.AsType[finalError](err); ok {
		if err = r.reportGroup(ctx, refused.error); err == nil {
			pause(reading, groupHeartbeat) // a refusal that lasts must not keep the group spinning
		}
	} else if reading.Err() != nil {
		err = nil
	}
	if err != nil {
		return err
	}
	// Rejoin only when the topic is there. If kafka-go tried and failed, it would come back as a new
	// member and wait for its old self to time out; and its own look-up creates a missing topic.
	r.forget()
	return r.awaitLayout(ctx)
}
