package kafka

import (
	"context"

	kafkago "github.com/segmentio/kafka-go"
)

// Tail reads all partitions of a topic from their newest offsets, in no group, until ctx ends.
// A partition that is added meanwhile is read from its start.
func Tail(ctx context.Context, c Config, topic string, h Handler) error {
	return readTopic(ctx, c, topic, "", h, func(r *topicReader) (err error) {
		for start := kafkago.LastOffset; err == nil; start = kafkago.FirstOffset {
			for len(r.offsets) < len(r.leaders) {
				r.offsets = append(r.offsets, start)
			}
			err = r.read(ctx, r.leaders.partitions())
		}
		return err
	})
}
