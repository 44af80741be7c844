package shop

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// nullMarker is cached in place of a value that does not exist.
const nullMarker = "null"

// Family is a set of keys that are cached in the same way. With every switch at zero it is
// cache-aside with no defence: whoever misses loads, and stores what was found.
type Family struct {
	// Pattern has one *, which stands for the id.
	Pattern string
	Origin  Origin
	TTL     time.Duration
	// Slot, if set, ends each key with the epoch time divided by it, so that all miss when it turns.
	Slot time.Duration

	// Jitter is the most that is added to TTL at random.
	Jitter time.Duration
	// SingleFlight makes the requests of a host share one load of a key.
	SingleFlight bool
	// Lock is the TTL of a lock in Redis that lets one request load a key while the others poll.
	Lock time.Duration
	// StaleFor turns on logical expiry: a value is served for this long past its TTL, while one
	// request refreshes it in the background.
	StaleFor time.Duration
	// ExpiryInValue keeps the deadline inside the value too, as keyv does. A value past it is a miss,
	// whatever TTL its key has.
	ExpiryInValue bool
	// Prewarm is how long before they expire, or their slot turns, a job reloads the keys of a
	// OneKey or a Batch.
	Prewarm time.Duration
	// LocalTTL is how long each host keeps a value in its own memory.
	LocalTTL time.Duration
	// Shards is the number of copies of each key. A request reads one at random.
	Shards int
	// NullTTL is how long the absence of an id is cached. A failure never is.
	NullTTL time.Duration
	// NullPattern, if set, is where a null marker lies, with any value. It is looked up after a miss.
	// Otherwise the marker is "null", at the key itself.
	NullPattern string
	// Bloom turns away the ids that it knows not to exist.
	Bloom *Bloom
}

// Key returns the key that caches id now; with Shards, its first copy.
func (f Family) Key(id string) string { return f.keyAt(id, time.Now(), 0) }

func (f Family) keyAt(id string, at time.Time, shard int) string {
	key := strings.Replace(f.Pattern, "*", id, 1)
	if f.Slot > 0 {
		key += ":" + strconv.FormatInt(at.UnixNano()/int64(f.Slot), 10)
	}
	if f.Shards > 1 {
		key += ":" + strconv.Itoa(shard)
	}
	return key
}

// ttl picks a TTL by luck, which is in [0, 1).
func (f Family) ttl(luck float64) time.Duration {
	return f.TTL + time.Duration(luck*float64(f.Jitter))
}

// store caches a value that is fresh for ttl.
func (f Family) store(ctx context.Context, to redis.Cmdable, key string, value []byte, ttl time.Duration) error {
	return to.Set(ctx, key, f.encode(value, ttl), ttl+f.StaleFor).Err()
}

func (f Family) stamped() bool { return f.StaleFor > 0 || f.ExpiryInValue }

func (f Family) encode(value []byte, ttl time.Duration) []byte {
	if !f.stamped() {
		return value
	}
	return fmt.Appendf(nil, "%d|%s", time.Now().Add(ttl).UnixMilli(), value)
}

// entry is a cached answer. Its value may be nullMarker.
type entry struct {
	value []byte
	stale bool
}

func (f Family) decode(stored []byte) entry {
	if !f.stamped() || string(stored) == nullMarker {
		return entry{value: stored}
	}
	stamp, value, _ := bytes.Cut(stored, []byte("|"))
	freshUntil, err := strconv.ParseInt(string(stamp), 10, 64)
	return entry{value: value, stale: err != nil || time.Now().UnixMilli() >= freshUntil}
}

func (f Family) read(id string) handler {
	return func(ctx context.Context, v visit) error {
		if f.Bloom != nil && !f.Bloom.MayHave(id) {
			return nil
		}
		key := f.keyAt(id, time.Now(), int(v.luck*float64(f.Shards)))
		l := lookup{Family: f, visit: v, id: id, key: key}
		fetch := l.throughRedis
		if f.LocalTTL > 0 {
			fetch = l.throughLocalCache
		}
		_, err := fetch(ctx)
		return err
	}
}

// lookup is one request for one key.
type lookup struct {
	Family
	visit
	id, key string
}

// fetcher is a way to get a lookup's value.
type fetcher func(context.Context) ([]byte, error)

func (l lookup) throughRedis(ctx context.Context) ([]byte, error) {
	cached, found, err := l.get(ctx)
	switch {
	case err != nil:
		return nil, err
	case found:
		if cached.stale {
			l.refreshInBackground(ctx)
		}
		return cached.value, nil
	case l.SingleFlight && l.Lock > 0:
		return l.share(ctx, &l.flights, l.loadOrWait)
	case l.SingleFlight:
		return l.share(ctx, &l.flights, l.loadIfStillNeeded)
	case l.Lock > 0:
		return l.loadOrWait(ctx)
	}
	return l.load(ctx)
}

func (l lookup) get(ctx context.Context) (cached entry, found bool, err error) {
	stored, err := l.redis.Get(ctx, l.key).Bytes()
	missed := errors.Is(err, redis.Nil)
	if err != nil && !missed {
		return entry{}, false, err
	}
	l.ledger.recordRead(l.Pattern, l.key, missed)
	if missed && l.NullPattern != "" {
		if err = l.redis.Get(ctx, l.nullKey()).Err(); errors.Is(err, redis.Nil) {
			return entry{}, false, nil
		}
		return entry{value: []byte(nullMarker)}, err == nil, err
	}
	cached = l.decode(stored)
	return cached, !missed && (!cached.stale || l.StaleFor > 0), nil
}

func (l lookup) nullKey() string {
	if l.NullPattern == "" {
		return l.key
	}
	return strings.Replace(l.NullPattern, "*", l.id, 1)
}

// loadIfStillNeeded is the second check: the load before ours may have ended since we missed.
func (l lookup) loadIfStillNeeded(ctx context.Context) ([]byte, error) {
	if cached, found, err := l.get(ctx); err != nil || found && !cached.stale {
		return cached.value, err
	}
	return l.load(ctx)
}

func (l lookup) load(ctx context.Context) ([]byte, error) {
	began := time.Now()
	value, err := l.Origin.Load(ctx, l.id)
	l.ledger.record(l.Pattern, l.key, load{began: began, err: err})
	switch {
	case err == nil:
		return value, l.store(ctx, l.redis, l.key, value, l.ttl(l.luck))
	case !errors.Is(err, ErrNotFound):
		return nil, err
	case l.NullTTL > 0:
		return []byte(nullMarker), l.redis.Set(ctx, l.nullKey(), nullMarker, l.NullTTL).Err()
	}
	return []byte(nullMarker), nil
}
