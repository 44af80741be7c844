package mitigate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
	"github.com/drover/drover/detector/keyshape"
	"github.com/drover/drover/internal/mitigate/index"
	"github.com/drover/drover/report"
)

const (
	maxManagedKeys = 4096
	// lookAgain is when a key that there was nothing to do for is looked at again, and retry when
	// one is after a failure.
	lookAgain, retry = 10 * time.Second, 300 * time.Millisecond
	forgetKey        = time.Minute
)

// scope is one rule in one keyspace. Apart from the atomic fields, it belongs to the planning goroutine.
type scope struct {
	*Mitigator
	rule     *rule
	keyspace string
	targets  atomic.Pointer[report.Targets]
	// indexes is nil if the rule minds none.
	indexes *index.Finder
	loans   loans

	keys map[string]*managedKey
	// markersRead holds the keys that are being read, if markers lie at a second key.
	markersRead map[string]bool
	spreading   sweep
	warming     sweep
	turning     sweep
	reviewing   sweep
	retesting   sweep
	losses      uint64
	warmedOnce  bool
	spreadAt    time.Time
	// attachBy is when, at the start, the lack of a primary becomes a failure.
	attachBy time.Time
	// lastWave and lastTurn are the latest that a sweep was started for.
	lastWave, lastTurn time.Time
}

// managedKey is a key that a rule matches. While busy is set, its job owns the rest.
type managedKey struct {
	busy atomic.Bool
	// seen and listed belong to the planning goroutine: the key's latest news, and when that was.
	seen   report.BusyKey
	listed time.Time

	ids []string
	// next is when to look at it again. hint is the deadline that the detector had at the last look.
	next, hint time.Time
	// marker is the deadline of the null marker that drover has set for it, and markedAt when.
	marker              int64
	markedAt, markerDue time.Time
	// presentAt is when it was first found to hold data.
	presentAt time.Time
	// existedAt is when the id was last known to exist.
	existedAt time.Time
	// said is the deadline that has been reported on, so that one expiry is one line.
	said   int64
	effect effectCheck
}

// sweep is a job over many keys, of which one runs at a time.
type sweep struct {
	busy atomic.Bool
	next time.Time
}

func (s *scope) planOnce(ctx context.Context, targets *report.Targets, now time.Time, onlyKeyspace bool) {
	if now.Before(s.attachBy) {
		if _, err := s.store(); err != nil {
			return
		}
		s.attachBy = time.Time{}
	}
	if s.targets.Swap(targets) != targets {
		s.takeKeys(targets, now)
	}
	if s.indexes != nil && (!targets.Watched || targets.ScriptsHidden) {
		s.indexes.NoteGap()
	}
	s.holdWithoutReads(targets)
	s.planReview(ctx, now)
	s.planRetest(ctx, now)
	for name, k := range s.keys {
		if k.busy.Load() {
			continue
		}
		s.checkEffect(name, k, targets, now)
		if k.marker != 0 && s.markerInUse(k) {
			k.listed = now
		}
		if now.Sub(k.listed) > forgetKey && !k.effect.pending() {
			delete(s.keys, name)
		} else if job := s.jobFor(k, now); job != nil {
			seen := k.seen
			k.busy.Store(true)
			if !s.start(func() { defer k.busy.Store(false); k.next, k.hint = job(ctx, k, seen), seen.Deadline }) {
				k.busy.Store(false)
			}
		}
	}
	s.planSpread(ctx, targets, now)
	s.planPrewarm(ctx, targets, now, onlyKeyspace)
}

func (s *scope) takeKeys(targets *report.Targets, now time.Time) {
	r := s.rule
	for _, k := range s.keys {
		k.seen = report.BusyKey{Key: k.seen.Key}
	}
	s.markersRead = map[string]bool{}
	for _, seen := range targets.Keys {
		if seen.DB != r.DB {
			continue
		}
		if r.isMarkerKey(seen.Key) && seen.ReadRate > 0 {
			s.markersRead[seen.Key] = true
		}
		k := s.keys[seen.Key]
		if k == nil {
			if !seen.Popular && !seen.Unfilled || len(s.keys) == maxManagedKeys {
				continue
			}
			ids, ok := s.permits(seen.Key)
			if !ok {
				continue
			}
			k = &managedKey{ids: ids}
			s.keys[seen.Key] = k
		}
		k.seen, k.listed = seen, now
	}
}

// job looks at a key, acts if that is due, and returns when to look again.
type job func(ctx context.Context, k *managedKey, seen report.BusyKey) time.Time

func (s *scope) jobFor(k *managedKey, now time.Time) job {
	r, seen := s.rule, &k.seen
	switch {
	case r.Marker != nil && r.allows(report.NullMarker) && (seen.Unfilled || k.marker != 0 && s.markerInUse(k)):
		if s.running.Load() >= maxJobs/2 { // a scan against a slow origin must leave room for the keys that are due
			return nil
		}
		// A marker at the key itself that is gone before its time is no reason to wait.
		if now.After(k.next) || seen.Unfilled && r.Marker.Key.IsZero() && k.marker != 0 && now.Sub(k.markedAt) > time.Second {
			return s.mark
		}
	case seen.Popular && seen.Data && !seen.Absent && (r.Bump != nil || r.Refresh != nil):
		if now.After(k.next) || !seen.Deadline.IsZero() && seen.Deadline.Sub(k.hint).Abs() > retry && seen.Deadline.Before(k.next.Add(maxLead)) {
			return s.keepAlive
		}
	}
	return nil
}

// permits returns the captures of a key, if it is this rule's to write to. The first rule that
// matches a key has it, and no rule has a lock or a marker.
func (s *scope) permits(key string) ([]string, bool) {
	ids, ok := s.rule.Match.Capture(key)
	// A key of MaxKeyLen may have been cut short.
	if !ok || len(key) >= collector.MaxKeyLen || slices.ContainsFunc(ids, keyshape.IsLockOrMarkerID) {
		return nil, false
	}
	earlier := true
	for _, other := range s.rule.plan.rules {
		earlier = earlier && other != s.rule
		if other.DB != s.rule.DB || other.Server != "" && other.Server != s.keyspace {
			continue
		}
		if _, matches := other.Match.Capture(key); matches && earlier || other.isMarkerKey(key) {
			return nil, false
		}
	}
	return ids, true
}

// inOtherUse reports whether the traffic shows a key to be no cache's. The narrowest glob decides.
func (s *scope) inOtherUse(key string) bool {
	own := len(strings.ReplaceAll(s.rule.Match.Glob(), "*", ""))
	return slices.ContainsFunc(s.targets.Load().OtherUses, func(glob string) bool {
		return len(strings.ReplaceAll(glob, "*", "")) >= own && keyshape.Match(glob, []byte(key))
	})
}

func (r *rule) isMarkerKey(key string) bool {
	if r.Marker == nil {
		return false
	}
	_, ok := r.Marker.Key.Capture(key)
	return ok
}

// holdsData reports whether a key exists with a TTL, and holds no marker, flag or placeholder.
func (r *rule) holdsData(e entry) bool { return e.deadline != noTTL && r.holdsRow(e) }

// holdsRow is holdsData, with a TTL or without.
func (r *rule) holdsRow(e entry) bool {
	if e.deadline == noKey || strings.HasPrefix(e.head, "rueidisid:") || r.Marker != nil && e.holds(r.Marker.Value) {
		return false
	}
	return !e.isString || !e.whole || r.plan.classifier.Classify(command.Whole([]byte(e.head))) == collector.ClassData
}

// overlaps reports whether the rule may match keys of a pattern.
func (r *rule) overlaps(glob string) bool {
	example := func(glob string) []byte { return []byte(strings.ReplaceAll(glob, "*", "0")) }
	return keyshape.Match(glob, example(r.Match.Glob())) || keyshape.Match(r.Match.Glob(), example(glob))
}

func (s *scope) store() (store, error) {
	client, err := s.opts.Client(s.keyspace, s.rule.DB)
	return store{client}, err
}

// admit takes one action from the caps. It waits a moment at most, as the key's time is short.
func (r *rule) admit(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, retry)
	defer cancel()
	return r.await(ctx) == nil
}

func (r *rule) await(ctx context.Context) error {
	if err := r.actions.Wait(ctx); err != nil {
		return err
	}
	return r.plan.actions.Wait(ctx)
}

func (s *scope) tell(action report.Action, key string, result report.Result, reason string, args ...any) {
	s.tellMany(action, key, 1, result, fmt.Sprintf(reason, args...))
}

func (s *scope) tellMany(action report.Action, key string, count uint64, result report.Result, reason string) {
	if count > 0 {
		s.record(report.Mitigation{Rule: s.rule.Match.String(), Action: action, DB: s.rule.DB, Key: key, Count: count, Result: result, Reason: reason})
	}
}

// fail reports a failure of Redis, unless drover is stopping, and returns when to try again.
func (s *scope) fail(ctx context.Context, action report.Action, key string, err error) time.Time {
	if ctx.Err() == nil {
		s.tell(action, key, report.Failed, "%s", describe(err))
	}
	return time.Now().Add(time.Second)
}

func (s *scope) alarm(text string) {
	if s.opts.OnAlarm != nil {
		s.opts.OnAlarm(s.rule.Match.String(), text)
	}
}
