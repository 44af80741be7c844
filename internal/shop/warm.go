package shop

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
)

// warmLoaders is how many origin loads a warm-up runs at once.
const warmLoaders = 64

// warm loads all ids, then stores them in one pipeline so that their TTLs start together. Keys
// with a time slot get the one that holds at.
func (f Family) warm(ctx context.Context, h *host, ids []string, at time.Time, ttl func() time.Duration) error {
	values := make([][]byte, len(ids))
	loaders, loadCtx := errgroup.WithContext(ctx)
	loaders.SetLimit(warmLoaders)
	for i, id := range ids {
		loaders.Go(func() (err error) {
			values[i], err = f.Origin.Load(loadCtx, id)
			return err
		})
	}
	if err := loaders.Wait(); err != nil {
		return fmt.Errorf("warm %s: %w", f.Pattern, err)
	}
	pipe := h.redis.Pipeline()
	for i, id := range ids {
		for shard := range max(f.Shards, 1) {
			_ = f.store(ctx, pipe, f.keyAt(id, at, shard), values[i], ttl()) // Exec reports it
		}
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return fmt.Errorf("warm %s: %w", f.Pattern, err)
	}
	return nil
}

// NextTurn returns when the time slot that holds at ends. Slot must be set.
func (f Family) NextTurn(at time.Time) time.Time {
	return at.Add(f.Slot - time.Duration(at.UnixNano()%int64(f.Slot)))
}

// prewarm reloads ids ahead of each time that they would miss, up to end. They have just been
// warmed for the slot that holds at, with firstTTL.
func (f Family) prewarm(ctx context.Context, h *host, ids []string, at, end time.Time, firstTTL time.Duration, luck func() float64) error {
	if f.Prewarm >= f.TTL {
		return fmt.Errorf("%s: Prewarm (%v) must be shorter than TTL (%v)", f.Pattern, f.Prewarm, f.TTL)
	}
	for ttl := firstTTL; ; ttl = f.TTL {
		due := time.Now().Add(ttl)
		if f.Slot > 0 && f.NextTurn(at).Before(due) {
			due = f.NextTurn(at)
		}
		if due.After(end) {
			return nil
		}
		if err := Sleep(ctx, time.Until(due)-f.Prewarm); err != nil {
			return err
		}
		at = due
		if err := f.warm(ctx, h, ids, at, func() time.Duration { return f.ttl(luck()) }); err != nil {
			return err
		}
	}
}
