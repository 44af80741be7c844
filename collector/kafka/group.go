package kafka

import (
	"context"
	"errors"
)

func Consume(ctx context.Context, c Config, topic, group string, h Handler) error {
	return errors.ErrUnsupported
}
func Tail(ctx context.Context, c Config, topic string, h Handler) error { return errors.ErrUnsupported }
