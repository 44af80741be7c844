package mitigate

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/drover/drover/detector/timeslot"
	"github.com/drover/drover/internal/mitigate/index"
	"github.com/drover/drover/internal/origin"
	"github.com/drover/drover/report"
)

const (
	warmers = 8
	// maxWarmKeys bounds the keys of one round.
	maxWarmKeys = 20_000
)

func (s *scope) planPrewarm(ctx context.Context, targets *report.Targets, now time.Time, onlyKeyspace bool) {
	r := s.rule
	if r.Prewarm == nil || !r.allows(report.Prewarm) {
		return
	}
	if !s.warming.busy.Load() {
		s.planWarmUp(ctx, targets, now, onlyKeyspace)
	}
	for _, turn := range targets.Turns {
		takes := time.Duration(1.3 * float64(turn.Keys) / r.Prewarm.Rate * float64(time.Second))
		lead := min(takes+r.lead(report.BusyKey{TTL: turn.Period})+time.Second, turn.Period*2/3)
		if r.overlaps(turn.Glob) && turn.At.After(s.lastTurn) && turn.At.Sub(now) < lead &&
			s.startSweep(&s.turning, func() time.Time { return s.warmSlot(ctx, turn) }) {
			s.lastTurn = turn.At
		}
	}
}

// planWarmUp loads the listed keys at the start, and the busiest known keys before them after a loss.
func (s *scope) planWarmUp(ctx context.Context, targets *report.Targets, now time.Time, onlyKeyspace bool) {
	first := !s.warmedOnce
	retrying := !s.warming.next.IsZero() && now.After(s.warming.next)
	if !first && !retrying && targets.Losses == s.losses {
		return
	}
	var keys []string
	for _, key := range targets.Keys {
		if key.DB == s.rule.DB && (key.Data || key.Absent) && !key.Unfilled {
			keys = append(keys, key.Key)
		}
	}
	for _, key := range targets.Busiest {
		if key.DB == s.rule.DB {
			keys = append(keys, key.Key)
		}
	}
	keys = slices.DeleteFunc(keys, func(key string) bool {
		_, ok := s.permits(key)
		return !ok
	})
	// Among several servers, the listed keys belong only on those where keys like them are read.
	if !onlyKeyspace && len(keys) == 0 {
		return
	}
	reason := "the cache was lost"
	if first || retrying && targets.Losses == 0 {
		keys, reason = nil, "the rule lists it"
	}
	for _, id := range s.rule.Prewarm.IDs {
		keys = append(keys, s.rule.Match.Fill(s.rule.Match, []string{id}))
	}
	if s.startSweep(&s.warming, func() time.Time { return s.warm(ctx, keys, reason) }) {
		s.warmedOnce, s.losses = true, targets.Losses
	}
}

// warmSlot loads the keys that will take the place of the current slot's.
func (s *scope) warmSlot(ctx context.Context, turn report.Turn) time.Time {
	db, err := s.store()
	if err != nil {
		return s.fail(ctx, report.Prewarm, "", err)
	}
	var keys []string
	within := turn.At.Add(-turn.Period / 2)
	add := func(key string) {
		if next, ok := timeslot.Next([]byte(key), within, turn.Period); ok && len(keys) < maxWarmKeys {
			keys = append(keys, string(next))
		}
	}
	for _, key := range s.targets.Load().Keys {
		if key.DB == s.rule.DB {
			add(key.Key)
		}
	}
	if uint64(len(keys)) < turn.Keys {
		err = db.scan(ctx, s.rule.Match.Glob(), s.scans, func(page []string) error {
			for _, key := range page {
				add(key)
			}
			if time.Now().After(turn.At) {
				return errEnough
			}
			return nil
		})
		if err != nil && time.Now().Before(turn.At) {
			s.fail(ctx, report.Prewarm, "", err)
		}
	}
	ctx, cancel := context.WithDeadline(ctx, turn.At.Add(turn.Period/4))
	defer cancel()
	return s.warm(ctx, keys, "its time slot is about to begin")
}

// warm loads those of keys that are absent, in order. It returns when to try again, or zero.
func (s *scope) warm(ctx context.Context, keys []string, reason string) (again time.Time) {
	pace, seen := rate.NewLimiter(rate.Limit(s.rule.Prewarm.Rate), 1), map[string]bool{}
	var loaders errgroup.Group
	loaders.SetLimit(max(warmers, int(s.rule.Prewarm.Rate/2)))
	var failed sync.Once
	if db, err := s.store(); err == nil && len(keys) > 0 && s.opts.Mode == On {
		s.findWitnesses(ctx, db, "") // for the forms of their values
	}
	if s.indexes != nil && errors.Is(s.mayCreate(ctx), index.ErrPending) {
		s.indexes.CatchUp(ctx, time.Time{}, lookAgain)
	}
	for _, key := range keys {
		ids, ok := s.permits(key)
		if !ok || seen[key] || s.inOtherUse(key) {
			continue
		}
		seen[key] = true
		db, err := s.store()
		var found []entry
		if err == nil {
			found, err = db.inspect(ctx, false, key)
		}
		if err != nil {
			failed.Do(func() { again = s.fail(ctx, report.Prewarm, key, err) })
			break
		}
		if found[0].deadline != noKey {
			continue
		}
		// An origin that fills the key lists it, as the application does.
		if err := s.mayCreate(ctx); err != nil && (s.opts.Mode != On || s.rule.sendsValues.Load()) {
			failed.Do(func() { again = s.cannotCreate(key, err) })
			break
		}
		if s.opts.Mode != On {
			s.tell(report.Prewarm, key, report.DryRun, "%s", reason)
			continue
		}
		if pace.Wait(ctx) != nil || s.rule.await(ctx) != nil {
			break
		}
		loaders.Go(func() error {
			if at := s.warmKey(ctx, db, key, ids, reason); !at.IsZero() {
				failed.Do(func() { again = at.Add(lookAgain) })
			}
			return nil
		})
	}
	_ = loaders.Wait() // each has reported on itself
	return again
}

// cannotCreate tells why, and returns when to try again, or zero.
func (s *scope) cannotCreate(key string, err error) (again time.Time) {
	if s.holdBack(report.Prewarm, key, 1, err); errors.Is(err, errUnlisted) {
		return again
	}
	return time.Now().Add(lookAgain)
}

// warmKey stores a key that is absent. A DEL of an absent key leaves no trace that a script could
// check, so MONITOR is watched for one. Where that has gaps, the origin is asked a second time.
func (s *scope) warmKey(ctx context.Context, db store, key string, ids []string, reason string) (again time.Time) {
	r := s.rule
	held, err := db.lock(ctx, key, r.lockTTL())
	if err != nil {
		return s.fail(ctx, report.Prewarm, key, err)
	}
	if held == nil { // its holder may have been killed
		return time.Now()
	}
	defer held.release(ctx)
	if held.valueHash != "" {
		return again
	}
	watch := func() *watchedKey { return s.writes.watch(s.keyspace, r.DB, key, time.Now().Add(r.lockTTL())) }
	writes, watched := watch(), s.targets.Load().Watched
	answer, err := r.load(ctx, ids)
	if err == nil && answer.Outcome == origin.Found && s.writes.inDoubt(writes) && !s.writes.wroteAtAll(writes) {
		writes = watch()
		answer, err = r.load(ctx, ids) // so that not even a trial serves what may be old
	}
	if err == nil && answer.Outcome == origin.Found {
		err = r.checkNewValue(answer.Value)
	}
	switch {
	case err != nil:
		return s.originFailed(ctx, report.Prewarm, key, err)
	case answer.Outcome == origin.Refilled:
		s.tell(report.Prewarm, key, report.Done, "%s; the application has filled it", reason)
		return again
	case answer.Outcome == origin.NotFound:
		s.tell(report.Prewarm, key, report.Skipped, "the origin does not have it")
		return again
	}

	if err := s.mayCreate(ctx); err != nil {
		return s.cannotCreate(key, err)
	}
	// A value that has yet to be vouched for must not outlast a drover that is killed before that.
	ttl, deadline := r.freshTTL(), int64(0)
	trial := r.trialTTL(ttl)
	if !s.writes.wroteAtAll(writes) {
		if deadline, err = held.create(ctx, key, answer.Value, trial); err != nil {
			return s.fail(ctx, report.Prewarm, key, err)
		}
	}
	seenAll := deadline != 0 && watched && s.writes.caughtUp(ctx, writes) && s.targets.Load().Watched
	stands := deadline != 0 && !s.writes.wroteAtAll(writes)
	if stands && !seenAll {
		second, err := r.load(ctx, ids)
		if err != nil {
			again = s.originFailed(ctx, report.Prewarm, key, err)
		}
		stands = err == nil && second.Outcome == origin.Found && bytes.Equal(second.Value, answer.Value)
	}
	if stands {
		if stands, err = held.extend(ctx, key, deadline, deadline+(ttl-trial).Milliseconds()); err != nil {
			return s.fail(ctx, report.Prewarm, key, err)
		}
	} else if deadline != 0 {
		if err := db.withdraw(ctx, key, 0, answer.Value); err != nil {
			return s.fail(context.WithoutCancel(ctx), report.Prewarm, key, err)
		}
	}
	if stands {
		s.lend(report.Prewarm, key, 0, deadline+(ttl-trial).Milliseconds())
		s.tell(report.Prewarm, key, report.Done, "%s", reason)
	} else if again.IsZero() && ctx.Err() == nil {
		s.tell(report.Prewarm, key, report.Skipped, "it was written, removed or changed during the load")
		return time.Now() // it may still be absent
	}
	return again
}
