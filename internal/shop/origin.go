package shop

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ErrNotFound is an origin's answer for an id that does not exist.
var ErrNotFound = errors.New("not found")

// Origin is the slow store behind the cache.
type Origin interface {
	// Load returns the value to cache, or ErrNotFound. Any other error is a failure.
	Load(ctx context.Context, id string) ([]byte, error)
}

// ValueMark is part of every value that the shop makes up, so that tests can look for leaks.
const ValueMark = "not-for-export"

// Memory is an origin that makes up its values, after a delay.
type Memory struct {
	Latency time.Duration
	// Has says which ids exist. If it is nil, all do.
	Has func(id string) bool
}

// Load implements Origin.
func (m Memory) Load(ctx context.Context, id string) ([]byte, error) {
	if err := Sleep(ctx, m.Latency); err != nil {
		return nil, err
	}
	if m.Has != nil && !m.Has(id) {
		return nil, ErrNotFound
	}
	return madeUpValue(id), nil
}

func madeUpValue(id string) []byte { return fmt.Appendf(nil, `{"id":%q,"note":%q}`, id, ValueMark) }

// Sleep waits for d, or returns ctx's error as soon as it has one.
func Sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return ctx.Err()
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
