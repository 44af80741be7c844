package kafka

import (
	"context"

	kafkago "github.com/segmentio/kafka-go"
)

// Tail reads all partitions of a topic from their newest offsets, in no group, until ctx ends.
// A partition that is added meanwhile is read from its start.
func Tail(ctx context.Context, c Config, topic string, h Handler) error {
	if err := c.validate(topic); err != nil {
		return err
	}
	r := newTopicReader(c, topic, "", h)
	defer r.link.close()
	err := r.awaitLayout(ctx)
	for start := kafkago.LastOffset; err == nil; start = kafkago.FirstOffset {
		for len(r.offsets) < len(r.layout) {
			r.offsets = append(r.offsets, start)
		}
		err = r.read(ctx, r.layout.partitions())
	}
	if ctx.Err() != nil {
		err = nil
	}
	return err
}
