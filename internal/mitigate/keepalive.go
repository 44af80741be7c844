package mitigate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/zeebo/xxh3"

	"github.com/drover/drover/collector/command"
	"github.com/drover/drover/internal/mitigate/index"
	"github.com/drover/drover/internal/origin"
	"github.com/drover/drover/report"
)

const (
	minLead, maxLead = 600 * time.Millisecond, 30 * time.Second
	assumedLoadTime  = 500 * time.Millisecond
	// sameDeadline allows for the drift of a key that is moved to another node.
	sameDeadline = 250
	// minGain is the least that an index must leave for a load to be worth it, in milliseconds.
	minGain = 1000
	// shortSearch is how long a search for indexes is waited for before the origin is asked whether it refills keys.
	shortSearch = 2 * time.Second
)

// A deadline that drover has moved ends in a number of milliseconds that follows from the key. So
// the key itself says that it was bumped or spread, even if drover's record of that was evicted.
const bumped, spread = 0, 500

func signature(key string, by int64) int64 { return (int64(xxh3.HashString(key)%1000) + by) % 1000 }

func (e entry) signed(by int64) bool { return e.deadline%1000 == signature(e.key, by) }

// sign returns the latest signed deadline that is no later than the given one.
func sign(key string, by, deadline int64) int64 {
	return deadline - (deadline%1000-signature(key, by)+1000)%1000
}

// keepAlive bumps or refreshes a popular key that is about to expire.
func (s *scope) keepAlive(ctx context.Context, k *managedKey, seen report.BusyKey) time.Time {
	r, first := s.rule, report.Refresh
	if r.Bump != nil {
		first = report.TTLBump
	}
	db, err := s.store()
	if err != nil {
		return s.fail(ctx, first, seen.Key, err)
	}
	e, err := db.inspectOne(ctx, seen.Key)
	switch {
	case err != nil:
		return s.fail(ctx, first, seen.Key, err)
	case e.deadline == noKey:
		return time.Now().Add(retry)
	case !r.holdsData(e):
		return time.Now().Add(lookAgain / 10)
	}
	if r.noteForm(e); k.presentAt.IsZero() {
		k.presentAt = time.Now()
		_, _ = s.latestDeadline(e.key, k.presentAt) // so that it is known when the key is due
	}
	if at := e.due.Add(-r.lead(seen)); time.Now().Before(at) {
		return earliest(at, time.Now().Add(lookAgain))
	}

	limit, err := s.currentLimit(ctx, e.key, k)
	// An origin that refills the key lists it anew, as the application does, and so need not wait for a long search.
	refreshes := r.Refresh != nil && r.allows(report.Refresh) && e.isString
	mayRefill := refreshes && s.opts.Mode == On && !r.sendsValues.Load()
	if errors.Is(err, index.ErrPending) && time.Until(e.due) > minLead/3 && (!mayRefill || time.Since(k.presentAt) < shortSearch) {
		return time.Now()
	}
	if r.Bump != nil && r.allows(report.TTLBump) && err == nil {
		if next, capped := s.bump(ctx, db, k, e, seen, limit); !capped {
			return next
		}
	}
	roomy := err == nil && limit > e.deadline+minGain
	if refreshes && roomy || mayRefill {
		return s.refresh(ctx, db, k, e, seen)
	}
	switch {
	case !r.allows(first) || !k.sayOnce(e):
	case r.Refresh != nil && !e.isString:
		s.tell(report.Refresh, e.key, report.Skipped, "it is left to expire, as only strings are refreshed")
	case !roomy:
		s.holdBack(first, e.key, 1, err)
	default:
		s.tell(first, e.key, report.Skipped, "it is left to expire, as it is max_stale past its own TTL")
	}
	if !roomy { // the index may yet be given longer
		return time.Now().Add(retry)
	}
	return e.due.Add(retry)
}

func earliest(times ...time.Time) time.Time { return slices.MinFunc(times, time.Time.Compare) }

// sayOnce reports whether this expiry of the key has not been reported on yet.
func (k *managedKey) sayOnce(e entry) bool {
	first := k.said != e.deadline
	k.said = e.deadline
	return first
}

// lead is how long before its deadline a key is acted on: long enough for a load, and for another
// try where the TTL leaves room. Its spread keeps the refreshes of a batch of keys apart.
func (r *rule) lead(seen report.BusyKey) time.Duration {
	lead, most := minLead, maxLead
	if r.Refresh != nil {
		load := max(r.usualLoadTime(), seen.LoadTime)
		lead += 2 * cmp.Or(load, assumedLoadTime)
		seen.TTL = cmp.Or(seen.TTL, r.Refresh.TTL)
		// A key that is due as soon as it is refreshed would keep the origin busy.
		most = min(most, max(r.Refresh.TTL/2, minLead/2+load*5/4))
	}
	share := seen.TTL/40 + time.Duration(xxh3.HashString(seen.Key)%uint64(max(seen.TTL, 0)/40+1))
	return min(max(lead, share), most)
}

func (r *rule) usualLoadTime() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.loadTime
}

// trialTTL is how long something lives that the origin has yet to confirm.
func (r *rule) trialTTL(ttl time.Duration) time.Duration {
	return min(ttl, 2*time.Second+2*r.usualLoadTime())
}

// bump lengthens a key's TTL, up to limit. capped is true if its value may live no longer.
func (s *scope) bump(ctx context.Context, db store, k *managedKey, e entry, seen report.BusyKey, limit int64) (next time.Time, capped bool) {
	r := s.rule
	own, known, err := s.ownDeadline(ctx, db, e)
	if err != nil {
		return s.fail(ctx, report.TTLBump, e.key, err), false
	}
	later := sign(e.key, bumped, min(e.deadline+r.Bump.By.Milliseconds()+999, own+r.Bump.MaxStale.Milliseconds(), limit))
	if !known || later <= e.deadline {
		return next, true
	}
	gain := time.Duration(later-e.deadline) * time.Millisecond
	reason := fmt.Sprintf("it is read %.0f times a second and was due in %s; it now lives %s longer",
		seen.ReadRate, brief(time.Until(e.due)), brief(gain))
	if s.opts.Mode != On {
		if k.sayOnce(e) {
			s.tell(report.TTLBump, e.key, report.DryRun, "%s", reason)
		}
		return e.due.Add(retry), false
	}
	if !r.admit(ctx) {
		return s.limited(report.TTLBump, k, e), false
	}
	done, err := db.postpone(ctx, e, later, fmt.Sprint(own, later))
	if err != nil {
		return s.fail(ctx, report.TTLBump, e.key, err), false
	}
	if done { // otherwise the application or another drover was first
		s.tell(report.TTLBump, e.key, report.Done, "%s", reason)
		s.lend(report.TTLBump, e.key, e.deadline, later)
		// Where the cap follows at once, a reload says nothing about the bump.
		if window := (time.Second + effectWindow(seen.LoadTime)).Milliseconds(); own == e.deadline && min(r.Bump.MaxStale.Milliseconds(), limit-own) > window {
			s.expectNoReload(k, e.key, report.TTLBump, e.due, seen.LoadTime)
		}
	}
	return time.Now(), false
}

// ownDeadline returns when a key's value would have expired without drover, if that can be known.
func (s *scope) ownDeadline(ctx context.Context, db store, e entry) (own int64, known bool, _ error) {
	record, err := db.client.Do(ctx, command.Own("get"), ownKey("bump", e.key)).Text()
	if err != nil && !errors.Is(err, redis.Nil) {
		return 0, false, err
	}
	var movedTo int64
	if _, err := fmt.Sscan(record, &own, &movedTo); err == nil && max(movedTo-e.deadline, e.deadline-movedTo) <= sameDeadline {
		return own, true, nil
	}
	if s.rule.Spread != nil && e.signed(spread) {
		return e.deadline - s.rule.jitter().Milliseconds(), true, nil
	}
	return e.deadline, !e.signed(bumped), nil
}

func (s *scope) limited(action report.Action, k *managedKey, e entry) time.Time {
	if k.sayOnce(e) {
		s.tell(action, e.key, report.Limited, "the cap on actions a second was reached")
	}
	return time.Now().Add(retry)
}

// refresh reloads a key. Whatever the application does to the key meanwhile wins.
func (s *scope) refresh(ctx context.Context, db store, k *managedKey, e entry, seen report.BusyKey) time.Time {
	r := s.rule
	reason := fmt.Sprintf("it is read %.0f times a second and was due in %s", seen.ReadRate, brief(time.Until(e.due)))
	if s.opts.Mode != On {
		if k.sayOnce(e) {
			s.tell(report.Refresh, e.key, report.DryRun, "%s", reason)
		}
		return e.due.Add(retry)
	}
	if !r.admit(ctx) {
		return s.limited(report.Refresh, k, e)
	}
	held, err := db.lock(ctx, e.key, r.lockTTL())
	if err != nil {
		return s.fail(ctx, report.Refresh, e.key, err)
	}
	if held == nil {
		return time.Now().Add(retry)
	}
	defer held.release(ctx)
	// Another drover may have finished between the look and the lock.
	if again, err := db.inspectOne(ctx, e.key); err != nil || again.deadline != e.deadline || !r.holdsData(again) {
		return time.Now().Add(retry)
	}
	// Only the stream shows a write that leaves both the value and the deadline as they were.
	writes := s.writes.watch(s.keyspace, r.DB, e.key, time.Now().Add(r.lockTTL()))

	answer, err := r.load(ctx, k.ids)
	switch {
	case err != nil:
		return s.originFailed(ctx, report.Refresh, e.key, err)
	case answer.Outcome == origin.Refilled:
		s.tell(report.Refresh, e.key, report.Done, "%s; the application has refilled it", reason)
		if again, err := db.inspectOne(ctx, e.key); err == nil && again.deadline == e.deadline {
			s.strike(report.Refresh, 1, "the origin answers 204, but does not refill the key")
			return e.due.Add(retry)
		}
		return time.Now().Add(retry)
	case answer.Outcome == origin.NotFound:
		s.tell(report.Refresh, e.key, report.Skipped, "the origin does not have it, so it is left to expire")
		s.originFinds(ctx, db, e.key)
		return e.due.Add(retry)
	}
	if err := checkReplacement([]byte(held.value), answer.Value); err != nil {
		return s.originFailed(ctx, report.Refresh, e.key, err)
	}
	limit, err := s.currentLimit(ctx, e.key, k)
	if err != nil || limit <= e.deadline {
		if k.sayOnce(e) {
			s.holdBack(report.Refresh, e.key, 1, err)
		}
		return time.Now().Add(retry)
	}
	done, fresh := false, e.serverTime()+r.freshTTL().Milliseconds()
	if !s.writes.wroteAtAll(writes) {
		done, err = held.replace(ctx, e, answer.Value, min(fresh, limit))
	}
	switch {
	case err != nil:
		return s.fail(ctx, report.Refresh, e.key, err)
	case !done:
		s.tell(report.Refresh, e.key, report.Skipped, "it was written, removed or expired during the load")
	default:
		s.tell(report.Refresh, e.key, report.Done, "%s", reason)
		s.lend(report.Refresh, e.key, e.deadline, min(fresh, limit))
		if limit >= fresh { // otherwise a reload may follow the index's end
			s.expectNoReload(k, e.key, report.Refresh, time.Now(), seen.LoadTime)
		}
	}
	return time.Now().Add(retry)
}

func (r *rule) freshTTL() time.Duration { return r.Refresh.TTL + rand.N(r.Refresh.Jitter+1) }

// lockTTL covers two of the loads that an action may take, with time to spare.
func (r *rule) lockTTL() time.Duration { return 2*r.origin.Timeout() + 2*time.Second }

// load asks the origin. The answer comes from a load that began no earlier than the call.
func (r *rule) load(ctx context.Context, ids []string) (origin.Answer, error) {
	began := time.Now()
	answer, err := r.origin.Load(ctx, ids)
	if err == nil {
		if answer.Outcome != origin.NotFound {
			r.sendsValues.Store(answer.Outcome == origin.Found)
		}
		r.mu.Lock()
		r.loadTime = max(time.Since(began), r.loadTime*7/8)
		r.mu.Unlock()
	}
	return answer, err
}

func (s *scope) originFailed(ctx context.Context, action report.Action, key string, err error) time.Time {
	if ctx.Err() == nil {
		s.tell(action, key, report.Failed, "%v", err)
	}
	return time.Now().Add(time.Second)
}

func brief(d time.Duration) time.Duration { return d.Round(100 * time.Millisecond) }
