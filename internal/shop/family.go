package shop

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
)

// Family is a set of keys that are cached in the same way.
type Family struct {
	// Pattern has one *, which stands for the id.
	Pattern string
	Origin  Origin
	TTL     time.Duration
	// Jitter is the most that is added to TTL at random.
	Jitter time.Duration
}

// Key returns the key that caches id.
func (f Family) Key(id string) string { return strings.Replace(f.Pattern, "*", id, 1) }

// read is cache-aside with no defence: whoever misses loads, and stores what was found.
func (f Family) read(id string) handler {
	return func(ctx context.Context, v visit) error {
		if err := v.redis.Get(ctx, f.Key(id)).Err(); !errors.Is(err, redis.Nil) {
			return err
		}
		return f.fill(ctx, v, id)
	}
}

func (f Family) fill(ctx context.Context, v visit, id string) error {
	key, began := f.Key(id), time.Now()
	value, err := f.Origin.Load(ctx, id)
	v.ledger.record(f.Pattern, key, began, err)
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	return v.redis.Set(ctx, key, value, f.ttl(v.luck)).Err()
}

// ttl picks a TTL by luck, which is in [0, 1).
func (f Family) ttl(luck float64) time.Duration {
	return f.TTL + time.Duration(luck*float64(f.Jitter))
}

// warmLoaders is how many origin loads a warm-up runs at once.
const warmLoaders = 64

// warm loads all ids, then stores them in one pipeline so that their TTLs start together.
func (f Family) warm(ctx context.Context, client *redis.Client, ids []string, ttl func() time.Duration) error {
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
	pipe := client.Pipeline()
	for i, id := range ids {
		pipe.Set(ctx, f.Key(id), values[i], ttl())
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return fmt.Errorf("warm %s: %w", f.Pattern, err)
	}
	return nil
}
