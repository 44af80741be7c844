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
)

// writeWatch notes the application's writes to a few keys. Redis cannot tell a script that an absent
// key was deleted, but MONITOR shows it.
type writeWatch struct {
	count atomic.Int32
	mu    sync.Mutex
	keys  map[watchID]*watchedKey
	swept time.Time
	// gaps counts the batches before which events were lost.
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
	// echo is closed when drover's own SET is seen, and so every write before it.
	echo   chan struct{}
	echoed bool
	gaps   uint64
}

// Observe takes in a batch on its way to the detector. It does next to nothing while no key is watched.
func (m *Mitigator) Observe(b *collector.Batch) {
	w := &m.writes
	if w.count.Load() == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if b.Dropped > 0 {
		w.gaps++
	}
	for i := range b.Events {
		e := &b.Events[i]
		if e.Op < collector.OpSet || e.Op > collector.OpDelete || e.Op == collector.OpExpire {
			continue
		}
		switch k := w.keys[watchID{b.Keyspace, e.Hash}]; {
		case k == nil:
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
	return k != nil && !k.first.IsZero()
}

// caughtUp waits until the stream has shown drover's own SET of a key, and reports whether it came without a gap.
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
	return k.echoed && k.gaps == w.gaps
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
