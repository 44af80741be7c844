// Package index finds the sets, sorted sets, hashes and lists in which an application lists its cached keys
// in order to invalidate them. A key that outlives its index is out of the application's reach.
//
// The server is the only witness: a census reads its collections, and after that the stream says
// which of them to read again. Where the stream has gaps, the census is repeated.
package index

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"github.com/drover/drover/collector"
)

const (
	tick = 25 * time.Millisecond
	// current is the age up to which knowledge is not worth waiting to renew.
	current = 300 * time.Millisecond
	// A pass is followed by a rest of restFactor times what it took, and at least minRest.
	restFactor, minRest = 10, 250 * time.Millisecond
	// After a census of more than slowCensus, no other is awaited for each new key of a rule that has no index.
	slowCensus = time.Second
	// firstCensus leaves time for the first question, which would need a census of its own.
	firstCensus = 2 * time.Second
	// trustStream is how long the stream stands in for a census. It does not show every way to fill a set.
	trustStream = 10 * time.Minute
	maxChanged  = 4096
	maxFollowed = 1 << 16
)

// The reasons for which a key's indexes are unknown.
var (
	ErrPending = errors.New("it is not known yet whether a set lists the key for invalidation")
	ErrTooMany = errors.New("sets that expire list more keys for invalidation than drover can keep track of")
)

// Options set up a Finder.
type Options struct {
	DB     uint32
	Client func() (redis.UniversalClient, error)
	// Resolve returns the keys that a member of a collection may stand for.
	Resolve func(member string) []Name
	// Pace is shared by all Finders; see NewPace.
	Pace *rate.Limiter
}

// Name is a key that a member stands for.
type Name struct {
	Rule, Key string
	// Bare is true if the member has nothing of the key but its id, as a list of best sellers has too.
	Bare bool
}

// Finder knows the indexes of one database. Its methods may be called from any goroutine.
type Finder struct {
	opts Options

	mu    sync.Mutex
	table table
	// changed holds the collections to read again.
	changed map[uint64]string
	// followed is true for a collection whose TTL matters, and false for a large one that is no index.
	followed map[uint64]bool
	// firstAsked holds, by rule, when the first key that was asked about was seen to exist.
	firstAsked map[string]time.Time
	// All that was listed before knownUntil is in the table.
	knownUntil, gapAt, censusAt time.Time
	nextCensus, nextReread      time.Time
	censusTook                  time.Duration
	wanted                      bool
	err                         error
}

// New returns a Finder that knows nothing yet.
func New(opts Options) *Finder {
	return &Finder{
		opts: opts, table: newTable(), wanted: true, nextCensus: time.Now().Add(firstCensus),
		changed: map[uint64]string{}, followed: map[uint64]bool{}, firstAsked: map[string]time.Time{},
	}
}

// Observe notes the collections that a batch changes.
func (f *Finder) Observe(b *collector.Batch) {
	f.mu.Lock()
	defer f.mu.Unlock()
	gap := b.Dropped > 0
	for i := range b.Events {
		e := &b.Events[i]
		// A value of no size may be a collection that was renamed, copied or computed.
		fills := e.Op == collector.OpAdd || e.Op == collector.OpSet && e.Size == 0 && e.Flags&collector.Notified == 0
		if !fills && e.Op != collector.OpExpire || e.DB != f.opts.DB || e.Flags&collector.Own != 0 {
			continue
		}
		if matters, known := f.followed[e.Hash]; !matters && (known || !fills) || f.changed[e.Hash] != "" {
			continue
		}
		if name := b.Key(e); len(f.changed) < maxChanged && len(name) < collector.MaxKeyLen && e.Flags&collector.Masked == 0 {
			f.changed[e.Hash] = string(name)
		} else {
			gap = true
		}
	}
	if gap {
		f.gapAt = time.Now()
	}
}

// NoteGap says that the stream does not show every command just now.
func (f *Finder) NoteGap() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.gapAt = time.Now()
}

// Run reads what is due until ctx ends.
func (f *Finder) Run(ctx context.Context) {
	for ticks := time.Tick(tick); ctx.Err() == nil; <-ticks {
		f.mu.Lock()
		now := time.Now()
		census := f.wanted && !f.streamSuffices(now) && now.After(f.nextCensus)
		var names []string
		if f.streamSuffices(now) && len(f.changed) == 0 {
			f.knownUntil, f.wanted = now, false
		} else if !census && now.After(f.nextReread) {
			names = slices.Collect(maps.Values(f.changed))
			clear(f.changed)
		}
		f.table.forgetOld(f.knownUntil) // until a later look, a listing that has ended is all that tells of its successor
		f.mu.Unlock()
		if census {
			_ = f.Census(ctx) // Deadline tells of a failure
		} else if len(names) > 0 {
			f.reread(ctx, names, now)
		}
	}
}

func (f *Finder) streamSuffices(now time.Time) bool {
	return f.gapAt.Before(f.censusAt) && now.Sub(f.censusAt) < trustStream
}

func restAfter(began time.Time) time.Time {
	return time.Now().Add(max(minRest, restFactor*time.Since(began)))
}

func isAnswer(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

// Census reads every collection that could be an index.
func (f *Finder) Census(ctx context.Context) error {
	began := time.Now()
	f.mu.Lock()
	clear(f.changed)
	f.mu.Unlock()
	p, err := f.newPass()
	if err == nil {
		err = p.readAll(ctx)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err, f.nextCensus = err, restAfter(began); err != nil {
		if f.gapAt = time.Now(); !isAnswer(err) { // a lost connection is worth a try sooner than a refusal
			f.nextCensus = time.Now().Add(max(minRest, time.Since(began)))
		} else {
			f.wanted = false // until the next question
		}
		return err
	}
	f.knownUntil, f.censusAt, f.censusTook, f.wanted = began, began, time.Since(began), false
	for _, first := range f.firstAsked {
		if first.After(began) {
			f.nextCensus = time.Time{}
		}
	}
	return nil
}

func (f *Finder) reread(ctx context.Context, names []string, began time.Time) {
	p, err := f.newPass()
	if err == nil {
		err = p.readNamed(ctx, names)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.nextReread = restAfter(began); err != nil {
		if f.gapAt, f.wanted = time.Now(), true; isAnswer(err) {
			f.err = err
		}
	} else if f.streamSuffices(began) {
		f.knownUntil, f.wanted = began, false
	}
}

// CatchUp asks for knowledge from since on, and waits for it, unless that would take longer than patience.
func (f *Finder) CatchUp(ctx context.Context, since time.Time, patience time.Duration) {
	for end := time.Now().Add(patience); ctx.Err() == nil && time.Now().Before(end); time.Sleep(tick / 5) {
		f.mu.Lock()
		done := f.knownUntil.After(since)
		f.wanted = f.wanted || !done
		if f.censusAt.IsZero() && f.err == nil {
			f.nextCensus = time.Time{}
		}
		hopeless := !f.streamSuffices(time.Now()) && (f.censusTook > patience || f.nextCensus.After(end))
		f.mu.Unlock()
		if done || hopeless {
			return
		}
	}
}

// Want asks for knowledge from since on, and does not wait.
func (f *Finder) Want(since time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.wanted = f.wanted || !f.knownUntil.After(since)
}

// Renew waits a moment for knowledge that is current.
func (f *Finder) Renew(ctx context.Context) { f.CatchUp(ctx, time.Now().Add(-current), minRest) }

// Deadline returns when the first index of a key stops listing it, in Unix milliseconds, or else Never.
// since is when the key was first seen to exist: no earlier look at the server says anything about it.
func (f *Finder) Deadline(rule, key string, since time.Time) (int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, asked := f.firstAsked[rule]; !asked {
		if f.firstAsked[rule] = since; f.err == nil && since.After(f.censusAt) {
			f.nextCensus = time.Time{}
		}
	}
	lapses := f.table.rules[rule].Lapses
	if f.censusTook > slowCensus && !lapses {
		since = f.firstAsked[rule]
	}
	switch {
	case f.err != nil:
		f.wanted = true
		return 0, f.err
	case !f.knownUntil.After(since):
		f.wanted = true
		return 0, ErrPending
	case lapses && time.Now().UnixMilli() < f.table.lostUntil:
		return 0, ErrTooMany
	}
	return f.table.deadline(key), nil
}

// KnownDeadline is Deadline by what is known so far.
func (f *Finder) KnownDeadline(key string) int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.table.deadline(key)
}

// Use says how a rule's keys have ever been seen listed. A flush does not clear it. With an error, there may be more.
func (f *Finder) Use(rule string) (Use, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err == nil && f.censusAt.IsZero() {
		return f.table.rules[rule], ErrPending
	}
	return f.table.rules[rule], f.err
}

// follow notes whether a collection's changes matter. Without that knowledge, only its new members do.
func (f *Finder) follow(name string, matters, known bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	hash := collector.HashKey(f.opts.DB, []byte(name))
	if delete(f.followed, hash); !known {
		return
	}
	for other := range f.followed {
		if len(f.followed) < maxFollowed {
			break
		}
		delete(f.followed, other)
	}
	if f.followed[hash] = matters; !matters { // it may have changed while it was read
		delete(f.changed, hash)
	}
}
