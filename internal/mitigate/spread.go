package mitigate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/detector/keyshape"
	"github.com/drover/drover/internal/mitigate/index"
	"github.com/drover/drover/report"
)

const (
	// censusEvery is how often the deadlines of a rule's keys are counted, to find the waves of keys
	// that were written unseen. The pause is at least censusRest times what a count takes.
	censusEvery = 30 * time.Second
	censusRest  = 20
	// censusHorizon is how far ahead waves are looked for, in seconds.
	censusHorizon = 3600
	spreadWriters = 4
)

// startSweep runs job, unless the sweep is busy. job returns when the next one is due.
func (s *scope) startSweep(w *sweep, job func() time.Time) bool {
	if !w.busy.CompareAndSwap(false, true) {
		return false
	}
	started := s.start(func() {
		defer w.busy.Store(false)
		w.next = job()
	})
	if !started {
		w.busy.Store(false)
	}
	return started
}

func (s *scope) planSpread(ctx context.Context, targets *report.Targets, now time.Time) {
	if s.rule.Spread == nil || s.spreading.busy.Load() {
		return
	}
	due, wave := now.After(s.spreading.next), s.lastWave
	for _, w := range targets.Waves {
		if s.rule.overlaps(w.Glob) && w.DueAt.After(now) && w.DueAt.Sub(s.lastWave).Abs() > time.Second && now.Sub(s.spreadAt) > 2*time.Second {
			due, wave = true, w.DueAt
		}
	}
	if due && s.startSweep(&s.spreading, func() time.Time { return s.spread(ctx) }) {
		s.lastWave, s.spreadAt = wave, now
	}
}

// jitter is the most that spreading adds. max_stale holds for it too.
func (r *rule) jitter() time.Duration {
	if r.Bump != nil {
		return min(r.Spread.Jitter, r.Bump.MaxStale)
	}
	return r.Spread.Jitter
}

// eachEntry passes on the rule's keys that have a TTL which drover has not moved.
func (s *scope) eachEntry(ctx context.Context, db store, visit func([]entry) error) error {
	return db.scan(ctx, s.rule.Match.Glob(), s.scans, func(keys []string) error {
		keys = slices.DeleteFunc(keys, func(key string) bool {
			_, ok := s.permits(key)
			return !ok || s.inOtherUse(key)
		})
		entries, err := db.inspect(ctx, false, keys...)
		if err != nil {
			return err
		}
		return visit(slices.DeleteFunc(entries, func(e entry) bool { return e.deadline < 0 || e.signed(spread) || e.signed(bumped) }))
	})
}

// spread counts the keys that are due in each second, then gives those of the crowded seconds their jitter.
func (s *scope) spread(ctx context.Context) time.Time {
	db, err := s.store()
	if err != nil {
		return s.fail(ctx, report.Spread, "", err)
	}
	began := time.Now()
	// Seconds go by the server's clock, so that a key falls in the same one each time it is looked at.
	var start int64
	second := func(e entry) int {
		if start == 0 {
			start = e.deadline - e.due.Sub(began).Milliseconds()
		}
		return int(min(max((e.deadline-start)/1000, 0), censusHorizon))
	}
	// Keys are counted with those that have the same threshold.
	sizes, counts := s.targets.Load().WaveSizes, map[int]*[censusHorizon + 1]int{}
	if err := s.eachEntry(ctx, db, func(entries []entry) error {
		for _, e := range entries {
			size := waveSize(sizes, e.key)
			if counts[size] == nil {
				counts[size] = new([censusHorizon + 1]int)
			}
			counts[size][second(e)]++
		}
		return nil
	}); err != nil {
		return s.fail(ctx, report.Spread, "", err).Add(lookAgain)
	}
	next := time.Now().Add(max(censusEvery, censusRest*time.Since(began)))
	crowded, keys := map[int]map[int]bool{}, 0
	for size, bySecond := range counts {
		seconds, n := crowdedSeconds(bySecond[:censusHorizon], size)
		crowded[size], keys = seconds, keys+n
	}
	reason := fmt.Sprintf("%d keys were due together; each lives up to %s longer", keys, s.rule.jitter())
	if keys == 0 {
		return next
	}

	w := &wave{has: func(e entry) bool { return crowded[waveSize(sizes, e.key)][second(e)] }, countedAt: time.Now()}
	if s.indexes != nil {
		_, _ = s.latestDeadline("", w.countedAt) // the first question cuts the finder's rest short
		s.indexes.CatchUp(ctx, w.countedAt, lookAgain)
	}
	err = s.eachEntry(ctx, db, func(entries []entry) error {
		var names []string
		for _, e := range entries {
			if w.has(e) {
				names = append(names, e.key)
			}
		}
		return s.spreadKeys(ctx, db, names, w)
	})
	result := report.Done
	if s.opts.Mode != On {
		result = report.DryRun
	}
	s.tellMany(report.Spread, "", w.moved.Load(), result, reason)
	s.holdBack(report.Spread, "", w.held, w.unknown)
	if err != nil {
		return s.fail(ctx, report.Spread, "", err)
	}
	if errors.Is(w.unknown, index.ErrPending) {
		return time.Now().Add(lookAgain)
	}
	return next
}

// wave is the keys that one sweep spreads, and what has become of them.
type wave struct {
	has       func(entry) bool
	countedAt time.Time
	moved     atomic.Uint64
	// held counts the keys that an index leaves no room, or whose indexes are unknown.
	held    uint64
	unknown error
}

func (s *scope) spreadKeys(ctx context.Context, db store, keys []string, w *wave) error {
	entries, err := db.inspect(ctx, true, keys...)
	if err != nil {
		return err
	}
	writers, ctx := errgroup.WithContext(ctx)
	writers.SetLimit(spreadWriters)
	for _, e := range entries {
		if !s.rule.holdsData(e) || !w.has(e) || e.signed(spread) || e.signed(bumped) {
			continue
		}
		// The first signed deadline lies within a second, and the others follow each second.
		first, last := sign(e.key, spread, e.deadline+1000), e.deadline+s.rule.jitter().Milliseconds()
		if first > last {
			continue
		}
		limit, err := s.latestDeadline(e.key, w.countedAt)
		if last = min(last, limit); err != nil || first > last {
			w.held, w.unknown = w.held+1, cmp.Or(err, w.unknown)
			continue
		}
		if s.opts.Mode != On {
			w.moved.Add(1)
			continue
		}
		later := first + 1000*rand.Int64N((last-first)/1000+1)
		writers.Go(func() error {
			if err := s.rule.await(ctx); err != nil {
				return err
			}
			moved, err := db.postpone(ctx, e, later, "")
			if moved {
				w.moved.Add(1)
				s.lend(report.Spread, e.key, e.deadline, later)
			}
			return err
		})
	}
	return writers.Wait()
}

// waveSize returns the detector's threshold for a key.
func waveSize(sizes []report.WaveSize, key string) int {
	name := []byte(key)
	for _, size := range sizes {
		if keyshape.Match(size.Glob, name) {
			return size.Keys
		}
	}
	return math.MaxInt
}

// crowdedSeconds finds the waves among counts of keys by the second in which they are due. A second
// counts with its two neighbours, as a wave may lie across its edge.
func crowdedSeconds(counts []int, minKeys int) (crowded map[int]bool, keys int) {
	total, span := 0, 0
	for second, n := range counts {
		if total += n; n > 0 {
			span = second + 1
		}
	}
	crowded = map[int]bool{}
	for second := range span {
		from, to := max(second-1, 0), min(second+2, span)
		near := 0
		for _, n := range counts[from:to] {
			near += n
		}
		others := float64(total-near) / float64(max(span-(to-from), 1))
		if near >= minKeys && float64(near) >= report.WaveConcentration*others*float64(to-from) {
			for i := from; i < to; i++ {
				if !crowded[i] && float64(counts[i]) > others {
					crowded[i], keys = true, keys+counts[i]
				}
			}
		}
	}
	return crowded, keys
}
