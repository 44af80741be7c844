package mitigate

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drover/drover/collector"
)

const (
	maxWatchedKeys = 1 << 14
	// streamLag is how long a command's MONITOR line is waited for.
	streamLag = 250 * time.Millisecond
	// shortTTL tells an invalidation with a grace period from a reader's sliding expiry.
	shortTTL = 10 * time.Second
)

// writeWatch notes the application's writes to a few keys. Redis cannot tell a script that an absent
// key was deleted, but MONITOR shows it.
type writeWatch struct {
	count atomic.Int32
	mu    sync.Mutex
	keys  map[watchID]*watchedKey
	swept time.Time
	// gaps counts the batches that may hide an invalidation: events were lost, or the application searched
	// for keys, and so cannot have found an absent one to delete.
	gaps uint64
}

type watchID struct {
	keyspace string
	hash     uint64
}

type watchedKey struct {
	until time.Time
	// first is the time of the application's first write since the watch began.
	first time.Time
	// cut is true once the application has given it a TTL so short that it is meant to go, and retimed after any other.
	cut, retimed bool
	// echo is closed when drover's own SET is seen, and so every write before it.
	echo   chan struct{}
	echoed bool
	gaps   uint64
}

// Observe takes in a batch on its way to the detector. It does no I/O.
func (m *Mitigator) Observe(b *collector.Batch) {
	m.plan.Load().showFinders(b)
	w := &m.writes
	if w.count.Load() == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if b.Dropped > 0 || b.Searches > 0 {
		w.gaps++
	}
	for i := range b.Events {
		e := &b.Events[i]
		if !e.Op.IsWrite() {
			continue
		}
		switch k := w.keys[watchID{b.Keyspace, e.Hash}]; {
		case k == nil:
		case e.Flags&collector.Own == 0 && e.Op == collector.OpExpire:
			k.cut, k.retimed = k.cut || e.TTL > 0 && e.TTL <= shortTTL, true
		case e.Flags&collector.Own == 0:
			if k.first.IsZero() {
				k.first = e.Time.UTC()
			}
		case e.Op == collector.OpSet && !k.echoed:
			k.echoed = true
			close(k.echo)
		}
	}
}

// watch begins to note the writes to a key. It returns nil if too many are watched.
func (w *writeWatch) watch(keyspace string, db uint32, key string, until time.Time) *watchedKey {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.keys) == maxWatchedKeys {
		return nil
	}
	if w.keys == nil {
		w.keys = map[watchID]*watchedKey{}
	}
	k := &watchedKey{until: until, echo: make(chan struct{}), gaps: w.gaps}
	w.keys[watchID{keyspace, collector.HashKey(db, []byte(key))}] = k
	w.count.Store(int32(len(w.keys)))
	return k
}

func (w *writeWatch) wroteBetween(k *watchedKey, from, until time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	// A key that is written before and after is one that is written all the time.
	return k != nil && k.first.After(from) && k.first.Before(until)
}

func (w *writeWatch) wroteAtAll(k *watchedKey) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return k != nil && (!k.first.IsZero() || k.cut)
}

// inDoubt reports whether the stream has shown something that may have been meant to invalidate the key.
func (w *writeWatch) inDoubt(k *watchedKey) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return k == nil || k.gaps != w.gaps || k.retimed
}

// caughtUp waits until the stream has shown drover's own SET of a key, and reports whether it leaves no doubt.
func (w *writeWatch) caughtUp(ctx context.Context, k *watchedKey) bool {
	if k == nil {
		return false
	}
	select {
	case <-k.echo:
	case <-time.After(streamLag):
	case <-ctx.Done():
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return k.echoed && k.gaps == w.gaps && !k.retimed
}

func (w *writeWatch) forgetOld(now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if now.Sub(w.swept) > time.Second {
		w.swept = now
		maps.DeleteFunc(w.keys, func(_ watchID, k *watchedKey) bool { return now.After(k.until) })
		w.count.Store(int32(len(w.keys)))
	}
}
