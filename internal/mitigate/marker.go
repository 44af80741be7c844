package mitigate

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/drover/drover/detector"
	"github.com/drover/drover/internal/origin"
)

const (
	// trustOrigin is how long a test of the origin holds.
	trustOrigin = 30 * time.Second
	witnesses   = 3
)

func (s *scope) markerKey(k *managedKey, missed string) string {
	if key := s.rule.Marker.Key; !key.IsZero() {
		return key.Fill(s.rule.Match, k.ids)
	}
	return missed
}

// markerInUse reports whether a marked id is still being asked for.
func (s *scope) markerInUse(k *managedKey) bool {
	return k.seen.ReadRate > 0 || s.markersRead[s.markerKey(k, k.seen.Key)]
}

// mark sets a null marker for an id that the origin does not have, or renews drover's own while the
// id is still asked for. Without that, each expiry would let a burst through.
func (s *scope) mark(ctx context.Context, k *managedKey, seen detector.BusyKey) time.Time {
	r, key := s.rule, s.markerKey(k, seen.Key)
	db, err := s.store()
	if err != nil {
		return s.fail(ctx, detector.NullMarker, seen.Key, err)
	}
	found, err := db.inspect(ctx, true, key, seen.Key)
	if err != nil {
		return s.fail(ctx, detector.NullMarker, seen.Key, err)
	}
	marker := found[0]
	ours := k.marker != 0 && marker.deadline == k.marker && marker.holds(r.Marker.Value)
	if !ours {
		k.marker = 0
	}
	renewal := marker.due.Add(-min(r.Marker.TTL/3, r.lead(seen)+time.Second))
	switch {
	case ours && key != seen.Key && found[1].deadline != noKey:
		s.unmark(ctx, db, k, key, seen, "it has been filled")
		return time.Now().Add(retry)
	case key != seen.Key && found[1].deadline != noKey, !ours && marker.deadline == noKey && !seen.Unfilled:
		return time.Now().Add(retry)
	case !ours && marker.deadline != noKey: // the application's, another drover's, or a real value
		return earliest(time.Now().Add(time.Second), marker.due.Add(time.Duration(max(-marker.deadline, 0))*time.Hour))
	case ours && time.Now().Before(renewal):
		return earliest(renewal, time.Now().Add(time.Second))
	case s.opts.Mode != On:
		s.tell(detector.NullMarker, seen.Key, detector.DryRun, "it is missed %.0f times a second and never filled; the origin would be asked", seen.ReadRate)
		return time.Now().Add(r.Marker.TTL)
	case !r.admit(ctx):
		return s.limited(detector.NullMarker, k, found[1])
	case !s.testOrigin(ctx, db, seen.Key):
		return time.Now().Add(time.Second)
	}

	held, err := db.lock(ctx, key, r.lockTTL())
	if err != nil {
		return s.fail(ctx, detector.NullMarker, seen.Key, err)
	}
	if held == nil {
		return time.Now().Add(time.Second)
	}
	defer held.release(ctx)
	if ours {
		later := marker.deadline + (r.Marker.TTL - time.Until(marker.due)).Milliseconds()
		if s.confirmMarker(ctx, held, k, key, seen, later) {
			s.tell(detector.NullMarker, seen.Key, detector.Done, "it is still asked for, and the origin still does not have it")
		}
		return time.Now().Add(retry)
	}
	if held.valueHash != "" { // another drover has finished between the look and the lock
		return time.Now().Add(retry)
	}
	return s.setMarker(ctx, held, k, key, seen)
}

func (s *scope) setMarker(ctx context.Context, held *lock, k *managedKey, key string, seen detector.BusyKey) time.Time {
	r := s.rule
	answer, err := r.load(ctx, k.ids)
	if err != nil {
		return s.originFailed(ctx, detector.NullMarker, seen.Key, err)
	}
	if answer.Outcome != origin.NotFound {
		s.tell(detector.NullMarker, seen.Key, detector.Skipped, "the origin has it")
		return time.Now().Add(lookAgain)
	}
	trial := r.trialTTL(r.Marker.TTL)
	deadline, err := held.create(ctx, key, []byte(r.Marker.Value), trial)
	if err != nil {
		return s.fail(ctx, detector.NullMarker, seen.Key, err)
	}
	if deadline == 0 {
		s.tell(detector.NullMarker, seen.Key, detector.Skipped, "it was written during the load")
		return time.Now().Add(time.Second)
	}
	// A row that was made since the load has had its DEL already, and nothing else would remove the marker.
	if k.marker = deadline; !s.confirmMarker(ctx, held, k, key, seen, deadline+(r.Marker.TTL-trial).Milliseconds()) {
		return time.Now().Add(time.Second)
	}
	k.markedAt = time.Now()
	s.tell(detector.NullMarker, seen.Key, detector.Done, "it is missed %.0f times a second, and the origin does not have it", seen.ReadRate)
	s.expectMarkerUse(k, seen)
	return time.Now().Add(retry)
}

// confirmMarker asks the origin about a marked id. It lets the marker live until later if that is
// still right, and removes it otherwise. In this order, a drover that is killed hides no row for long.
func (s *scope) confirmMarker(ctx context.Context, held *lock, k *managedKey, key string, seen detector.BusyKey, later int64) bool {
	answer, err := s.rule.load(ctx, k.ids)
	if err != nil {
		s.unmark(ctx, held.store, k, key, seen, "the origin did not confirm it")
		s.originFailed(ctx, detector.NullMarker, seen.Key, err)
		return false
	}
	if answer.Outcome != origin.NotFound {
		s.unmark(ctx, held.store, k, key, seen, "the origin has it now")
		return false
	}
	done, err := held.extend(ctx, key, k.marker, later)
	switch {
	case err != nil:
		s.fail(ctx, detector.NullMarker, seen.Key, err)
	case done:
		k.marker = max(k.marker, later)
	default:
		k.marker = 0
		s.tell(detector.NullMarker, seen.Key, detector.Skipped, "the marker was replaced, removed or expired during the load")
	}
	return done
}

// unmark removes drover's own marker, also when ctx has ended.
func (s *scope) unmark(ctx context.Context, db store, k *managedKey, key string, seen detector.BusyKey, why string) {
	if err := db.withdraw(ctx, key, k.marker, []byte(s.rule.Marker.Value)); err != nil {
		s.fail(context.WithoutCancel(ctx), detector.NullMarker, seen.Key, err)
	} else {
		s.tell(detector.NullMarker, seen.Key, detector.Skipped, "%s, so the marker was removed", why)
	}
	k.marker = 0
}

// testOrigin reports whether the origin finds ids that are known to exist, because they are cached.
// One that says "not found" to everything is misrouted, and markers would hide the whole table.
func (s *scope) testOrigin(ctx context.Context, db store, except string) (trusted bool) {
	r := s.rule
	r.checking.Lock()
	defer r.checking.Unlock()
	r.mu.Lock()
	misrouted, fresh := r.misrouted, time.Since(r.checkedAt) < trustOrigin
	r.mu.Unlock()
	if fresh {
		return !misrouted
	}

	known, found := s.findWitnesses(ctx, db, except), false
	for _, ids := range known {
		answer, err := r.load(ctx, ids)
		if err != nil {
			s.originFailed(ctx, detector.NullMarker, except, err)
			return false
		}
		if found = answer.Outcome != origin.NotFound; found {
			break
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.checkedAt = time.Now(); len(known) == 0 {
		r.checkedAt = r.checkedAt.Add(lookAgain/2 - trustOrigin)
		return !misrouted
	}
	if r.misrouted = !found; r.misrouted && !misrouted {
		s.alarm(`The origin says "not found" for ids that are cached, so it is misrouted. No null marker is written until it finds them. Check its URL or query.`)
	}
	if r.misrouted {
		s.tell(detector.NullMarker, except, detector.Failed, `the origin is misrouted: it says "not found" for ids that are cached`)
	}
	return found
}

var errEnough = errors.New("enough keys were found")

// findWitnesses returns the ids of a few keys that hold data: busy ones, or else any, or else listed ones.
func (s *scope) findWitnesses(ctx context.Context, db store, except string) (known [][]string) {
	const mostPages = 40
	consider := func(keys []string) error {
		keys = slices.DeleteFunc(keys, func(key string) bool {
			_, ok := s.permits(key)
			return !ok || key == except
		})
		entries, err := db.inspect(ctx, true, keys[:min(len(keys), 8*witnesses)]...)
		for _, e := range entries {
			if e.deadline == noTTL {
				e.deadline = 1 // a key that never expires is as good a witness
			}
			if ids, _ := s.permits(e.key); s.rule.holdsData(e) {
				if known = append(known, ids); len(known) == witnesses {
					return errEnough
				}
			}
		}
		return err
	}
	var busy []string
	for _, key := range s.targets.Load().Busiest {
		if key.DB == s.rule.DB {
			busy = append(busy, key.Key)
		}
	}
	if consider(busy) == nil && len(known) == 0 {
		pages := 0
		_ = db.scan(ctx, s.rule.Match.Glob(), s.scans.WaitN, func(keys []string) error { // without witnesses, there is no test
			if pages++; pages > mostPages {
				return errEnough
			}
			return consider(keys)
		})
	}
	// An empty cache is when a misrouted origin would do the most harm.
	if listed := s.rule.Prewarm; len(known) == 0 && listed != nil {
		for _, id := range listed.IDs[:min(len(listed.IDs), witnesses)] {
			known = append(known, []string{id})
		}
	}
	return known
}
