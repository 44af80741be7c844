package shop

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/bits-and-blooms/bloom/v3"
	"golang.org/x/sync/singleflight"
)

const (
	lockPoll = 50 * time.Millisecond
	// refreshLock is the TTL of a background refresh's lock, unless Family.Lock sets one.
	refreshLock = 10 * time.Second
	// unlockScript spares a lock that has expired and gone to another holder.
	unlockScript = `if redis.call("GET", KEYS[1]) == ARGV[1] then return redis.call("DEL", KEYS[1]) end return 0`
)

// share runs one fetch for all the requests in flights that want the same key.
func (l lookup) share(ctx context.Context, flights *singleflight.Group, fetch fetcher) ([]byte, error) {
	shared, err, _ := flights.Do(l.key, func() (any, error) { return fetch(ctx) })
	value, _ := shared.([]byte)
	return value, err
}

// loadOrWait polls until the value is there, or the lock is free because its holder failed.
func (l lookup) loadOrWait(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	for {
		if value, won, err := l.loadUnderLock(ctx, l.Lock); won || err != nil {
			return value, err
		}
		if err := Sleep(ctx, lockPoll); err != nil {
			return nil, err
		}
		if cached, found, err := l.get(ctx); found || err != nil {
			return cached.value, err
		}
	}
}

func (l lookup) loadUnderLock(ctx context.Context, ttl time.Duration) (value []byte, won bool, err error) {
	lock, token := "lock:"+l.key, rand.Text()
	if won, err = l.redis.SetNX(ctx, lock, token, ttl).Result(); !won {
		return nil, false, err
	}
	value, err = l.loadIfStillNeeded(ctx)
	unlock := l.redis.Eval(context.WithoutCancel(ctx), unlockScript, []string{lock}, token)
	return value, true, errors.Join(err, unlock.Err())
}

// refreshInBackground reloads a stale value, unless this host or another is already at it.
func (l lookup) refreshInBackground(ctx context.Context) {
	if _, busy := l.refreshing.LoadOrStore(l.key, struct{}{}); busy {
		return
	}
	l.background(func() error {
		defer l.refreshing.Delete(l.key)
		_, _, err := l.loadUnderLock(ctx, cmp.Or(l.Lock, refreshLock))
		return err
	})
}

// localEntry is a value in a host's own memory.
type localEntry struct {
	value []byte
	until time.Time
}

// throughLocalCache shares each trip to Redis, or else a slow Redis would get every request again.
func (l lookup) throughLocalCache(ctx context.Context) ([]byte, error) {
	if kept, ok := l.local.Get(l.key); ok && time.Now().Before(kept.until) {
		return kept.value, nil
	}
	return l.share(ctx, &l.localFlights, func(ctx context.Context) ([]byte, error) {
		value, err := l.throughRedis(ctx)
		if err == nil && (l.NullTTL > 0 || string(value) != nullMarker) {
			l.local.Add(l.key, localEntry{value, time.Now().Add(l.LocalTTL)})
		}
		return value, err
	})
}

// Bloom is a Bloom filter of the ids that exist.
type Bloom struct{ filter *bloom.BloomFilter }

// BloomUpTo returns a filter of the ids 1 to n that lets about 1% of the others through.
func BloomUpTo(n int) *Bloom {
	filter := bloom.NewWithEstimates(uint(n), 0.01)
	for _, id := range numbered(n) {
		filter.AddString(id)
	}
	return &Bloom{filter}
}

// MayHave is false only for an id that does not exist.
func (b *Bloom) MayHave(id string) bool { return b.filter.TestString(id) }
