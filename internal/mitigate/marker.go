package mitigate

import (
	"context"
	"time"

	"github.com/drover/drover/internal/origin"
	"github.com/drover/drover/report"
)

// lately is how long after a key has held data it gets no marker, whatever the origin says.
const lately = 2 * time.Minute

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
func (s *scope) mark(ctx context.Context, k *managedKey, seen report.BusyKey) time.Time {
	r, key := s.rule, s.markerKey(k, seen.Key)
	db, err := s.store()
	if err != nil {
		return s.fail(ctx, report.NullMarker, seen.Key, err)
	}
	found, err := db.inspect(ctx, true, key, seen.Key)
	if err != nil {
		return s.fail(ctx, report.NullMarker, seen.Key, err)
	}
	marker := found[0]
	ours := k.marker != 0 && marker.deadline == k.marker && marker.holds(r.Marker.Value)
	if !ours {
		k.marker = 0
	}
	if e := found[1]; e.deadline != noKey && r.holdsRow(e) {
		k.existedAt = time.Now()
	}
	// A marker's hits look like a value's.
	if seen.LostAt.After(k.existedAt) && seen.LostAt.After(k.markerDue.Add(retest)) {
		k.existedAt = seen.LostAt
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
	case !ours && time.Since(k.existedAt) < lately:
		if k.sayOnce(entry{deadline: k.existedAt.UnixMilli()}) {
			s.tell(report.NullMarker, seen.Key, report.Skipped, "it existed less than %.0f minutes ago", lately.Minutes())
		}
		return earliest(k.existedAt.Add(lately), time.Now().Add(lookAgain))
	case s.opts.Mode != On:
		s.tell(report.NullMarker, seen.Key, report.DryRun, "it is missed %.0f times a second and never filled; the origin would be asked", seen.ReadRate)
		return time.Now().Add(r.Marker.TTL)
	case r.test.resting():
		return time.Now().Add(time.Second)
	case !r.admit(ctx):
		return s.limited(report.NullMarker, k, found[1])
	}

	held, err := db.lock(ctx, key, r.lockTTL())
	if err != nil {
		return s.fail(ctx, report.NullMarker, seen.Key, err)
	}
	if held == nil {
		return time.Now().Add(time.Second)
	}
	defer held.release(ctx)
	if ours {
		later := marker.deadline + (r.Marker.TTL - time.Until(marker.due)).Milliseconds()
		if s.confirmMarker(ctx, held, k, key, seen, later) {
			s.tell(report.NullMarker, seen.Key, report.Done, "it is still asked for, and the origin still does not have it")
		}
		return time.Now().Add(retry)
	}
	if held.valueHash != "" { // another drover has finished between the look and the lock
		return time.Now().Add(retry)
	}
	return s.setMarker(ctx, held, k, key, seen)
}

func (s *scope) setMarker(ctx context.Context, held *lock, k *managedKey, key string, seen report.BusyKey) time.Time {
	r := s.rule
	answer, err := r.load(ctx, k.ids)
	if err != nil {
		return s.originFailed(ctx, report.NullMarker, seen.Key, err)
	}
	if answer.Outcome != origin.NotFound {
		s.tell(report.NullMarker, seen.Key, report.Skipped, "the origin has it")
		k.existedAt = time.Now()
		return time.Now().Add(lookAgain)
	}
	if !s.originFinds(ctx, held.store, seen.Key) {
		return time.Now().Add(time.Second)
	}
	trial := r.trialTTL(r.Marker.TTL)
	deadline, err := held.create(ctx, key, []byte(r.Marker.Value), trial)
	if err != nil {
		return s.fail(ctx, report.NullMarker, seen.Key, err)
	}
	if deadline == 0 {
		s.tell(report.NullMarker, seen.Key, report.Skipped, "it was written during the load")
		return time.Now().Add(time.Second)
	}
	// A row that was made since the load has had its DEL already, and nothing else would remove the marker.
	if k.marker = deadline; !s.confirmMarker(ctx, held, k, key, seen, deadline+(r.Marker.TTL-trial).Milliseconds()) {
		return time.Now().Add(time.Second)
	}
	k.markedAt = time.Now()
	s.tell(report.NullMarker, seen.Key, report.Done, "it is missed %.0f times a second, and the origin does not have it", seen.ReadRate)
	s.expectMarkerUse(k, seen)
	return time.Now().Add(retry)
}

// confirmMarker asks the origin about a marked id. It lets the marker live until later if that is
// still right, and removes it otherwise. In this order, a drover that is killed hides no row for long.
func (s *scope) confirmMarker(ctx context.Context, held *lock, k *managedKey, key string, seen report.BusyKey, later int64) bool {
	answer, err := s.rule.load(ctx, k.ids)
	if err != nil {
		s.unmark(ctx, held.store, k, key, seen, "the origin did not confirm it")
		s.originFailed(ctx, report.NullMarker, seen.Key, err)
		return false
	}
	if answer.Outcome != origin.NotFound {
		s.unmark(ctx, held.store, k, key, seen, "the origin has it now")
		k.existedAt = time.Now()
		return false
	}
	if !s.originFinds(ctx, held.store, seen.Key) {
		s.unmark(ctx, held.store, k, key, seen, "the origin found no other id either")
		return false
	}
	done, err := held.extend(ctx, key, k.marker, later)
	switch {
	case err != nil:
		s.fail(ctx, report.NullMarker, seen.Key, err)
	case done:
		k.marker, k.markerDue = max(k.marker, later), time.Now().Add(s.rule.Marker.TTL)
	default:
		k.marker = 0
		s.tell(report.NullMarker, seen.Key, report.Skipped, "the marker was replaced, removed or expired during the load")
	}
	return done
}

// unmark removes drover's own marker, also when ctx has ended.
func (s *scope) unmark(ctx context.Context, db store, k *managedKey, key string, seen report.BusyKey, why string) {
	if err := db.withdraw(ctx, key, k.marker, []byte(s.rule.Marker.Value)); err != nil {
		s.fail(context.WithoutCancel(ctx), report.NullMarker, seen.Key, err)
	} else {
		s.tell(report.NullMarker, seen.Key, report.Skipped, "%s, so the marker was removed", why)
	}
	k.marker = 0
}
