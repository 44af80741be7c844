package mitigate

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drover/drover/internal/origin"
	"github.com/drover/drover/report"
)

const (
	maxWitnesses = 3
	// retest is the rest that the origin and Redis get after a test that did not pass.
	retest = 3 * time.Second

	misroutedText = `the origin says "not found" for ids that are cached`
	noWitnessText = `no id of the rule is known to exist, so the origin's "not found" cannot be told from an outage; one cached key is enough, or an id in prewarm.ids`
)

// originTest asks the origin for witnesses: ids that are known to exist, because they are cached. An origin
// that says "not found" to everything is misrouted, and markers would hide the whole table.
type originTest struct {
	misrouted atomic.Bool

	// mu lets one job at a time ask, for all that wait.
	mu sync.Mutex
	// witness is the latest that was found, in a load that began at passedAt.
	witness            []string
	passedAt, failedAt time.Time
}

// resting reports whether a test has just failed. One that is under way has not.
func (t *originTest) resting() bool {
	if !t.mu.TryLock() {
		return false
	}
	defer t.mu.Unlock()
	return time.Since(t.failedAt) < retest
}

// originFinds reports whether the origin finds a witness after it has just said "not found" for key.
func (s *scope) originFinds(ctx context.Context, db store, key string) bool {
	t, notFoundAt := &s.rule.test, time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.passedAt.After(notFoundAt) || time.Since(t.failedAt) < retest {
		return t.passedAt.After(notFoundAt)
	}
	var asked [][]string
	var err error
	finds := func(ids []string) bool {
		if err != nil || ids == nil || slices.ContainsFunc(asked, func(other []string) bool { return slices.Equal(ids, other) }) {
			return false
		}
		began := time.Now()
		var answer origin.Answer
		if answer, err = s.rule.load(ctx, ids); err != nil || answer.Outcome == origin.NotFound {
			asked = append(asked, ids)
			return false
		}
		t.witness, t.passedAt = ids, began
		return true
	}
	found := finds(t.witness) || slices.ContainsFunc(s.findWitnesses(ctx, db, key), finds)
	hasWitness := len(asked) > 0
	if found || !hasWitness && s.rule.Marker != nil && slices.ContainsFunc(s.likelyIDs(key), finds) {
		t.misrouted.Store(false)
		return true
	}
	switch t.failedAt = time.Now(); {
	case err != nil:
		s.originFailed(ctx, report.NullMarker, key, err)
	case s.rule.Marker == nil && !hasWitness:
	case !hasWitness:
		s.hold(report.NullMarker, noWitnessText, lookAgain)
		s.tell(report.NullMarker, key, report.Skipped, noWitnessText)
	default:
		if !t.misrouted.Swap(true) {
			s.alarm(misroutedText + ", so it is misrouted. No null marker is written until it finds them. Check its URL or query.")
		}
		s.tell(report.NullMarker, key, report.Failed, misroutedText+", so it is misrouted")
	}
	return false
}

// planRetest asks a misrouted origin again, so that its alarm ends even if no marker is due.
func (s *scope) planRetest(ctx context.Context, now time.Time) {
	if s.rule.test.misrouted.Load() && !s.retesting.busy.Load() && now.After(s.retesting.next) {
		s.startSweep(&s.retesting, func() time.Time {
			if db, err := s.store(); err == nil {
				s.originFinds(ctx, db, "")
			}
			return time.Now().Add(lookAgain)
		})
	}
}

// likelyIDs returns ids to try where none is cached: busy ones that are not being missed in vain, and the first row of most tables.
func (s *scope) likelyIDs(except string) (likely [][]string) {
	targets, match := s.targets.Load(), s.rule.Match
	for _, busy := range targets.Busiest {
		unfilled := slices.ContainsFunc(targets.Keys, func(k report.BusyKey) bool { return k.Key == busy.Key && k.Unfilled })
		if ids, ok := s.permits(busy.Key); ok && busy.DB == s.rule.DB && busy.Key != except && !unfilled && len(likely) < maxWitnesses-1 {
			likely = append(likely, ids)
		}
	}
	if first := slices.Repeat([]string{"1"}, len(match.names)); match.Fill(match, first) != except {
		likely = append(likely, first)
	}
	return likely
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
		entries, err := db.inspect(ctx, true, keys[:min(len(keys), 8*maxWitnesses)]...)
		for _, e := range entries {
			if ids, _ := s.permits(e.key); s.rule.holdsRow(e) {
				s.rule.noteForm(e)
				if known = append(known, ids); len(known) == maxWitnesses {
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
		_ = db.scan(ctx, s.rule.Match.Glob(), s.scans, func(keys []string) error { // a failure leaves no witness
			if pages++; pages > mostPages {
				return errEnough
			}
			return consider(keys)
		})
	}
	// An empty cache is when a misrouted origin would do the most harm.
	if listed := s.rule.Prewarm; len(known) == 0 && listed != nil {
		for _, id := range listed.IDs[:min(len(listed.IDs), maxWitnesses)] {
			known = append(known, []string{id})
		}
	}
	return known
}
