package mitigate

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/drover/drover/report"
)

const (
	maxLoans    = 20_000
	reviewEvery = 250 * time.Millisecond
	// recheck is how often indexes are searched for while time is lent, where the stream does not show them.
	recheck = 3 * time.Second
)

// loan is time that drover has given a key. It is taken back if an index turns up that ends sooner.
type loan struct {
	action report.Action
	// own is the deadline that the key had before, or 0 if drover made the key.
	own, deadline int64
}

type loans struct {
	mu  sync.Mutex
	all map[string]loan
}

// lend notes that a key's deadline went from one to another. Beyond maxLoans, the check before the action has to do.
func (s *scope) lend(action report.Action, key string, from, to int64) {
	l := &s.loans
	l.mu.Lock()
	defer l.mu.Unlock()
	earlier, known := l.all[key]
	if s.indexes == nil || !known && len(l.all) == maxLoans {
		return
	}
	if known && earlier.deadline == from {
		from = earlier.own
	}
	if l.all == nil {
		l.all = map[string]loan{}
	}
	l.all[key] = loan{action, from, to}
}

func (s *scope) planReview(ctx context.Context, now time.Time) {
	s.loans.mu.Lock()
	some := len(s.loans.all) > 0
	s.loans.mu.Unlock()
	if some && !s.reviewing.busy.Load() && now.After(s.reviewing.next) {
		s.startSweep(&s.reviewing, func() time.Time { return s.review(ctx) })
	}
}

// overdue removes the loans that have run out, and returns those to end early, with the deadline to go back to.
func (s *scope) overdue() map[string]int64 {
	use, _ := s.indexes.Use(s.rule.Match.String()) // what is known is enough
	now, back := time.Now().UnixMilli(), map[string]int64{}
	s.loans.mu.Lock()
	defer s.loans.mu.Unlock()
	maps.DeleteFunc(s.loans.all, func(key string, l loan) bool {
		if l.own == 0 && use.Listed {
			back[key] = 1
		} else if limit := max(l.own, s.indexes.KnownDeadline(key)-indexMargin); limit < l.deadline-indexMargin {
			back[key] = limit
		}
		return l.deadline < now
	})
	return back
}

func (s *scope) review(ctx context.Context) time.Time {
	began := time.Now()
	s.indexes.Want(began.Add(-recheck))
	back := s.overdue()
	next := time.Now().Add(max(reviewEvery, censusRest*time.Since(began)))
	for key, deadline := range back {
		s.loans.mu.Lock()
		l, lent := s.loans.all[key]
		s.loans.mu.Unlock()
		if !lent {
			continue
		}
		db, err := s.store()
		done := false
		if err == nil && s.rule.await(ctx) == nil {
			done, err = db.shorten(ctx, key, l.deadline, deadline)
		}
		if err != nil {
			return s.fail(ctx, l.action, key, err)
		}
		s.loans.mu.Lock()
		if s.loans.all[key] == l {
			if delete(s.loans.all, key); done && deadline > l.own {
				s.loans.all[key] = loan{l.action, l.own, deadline}
			}
		}
		s.loans.mu.Unlock()
		if done {
			s.tell(l.action, key, report.Skipped, "it was taken back, as the application's sets for invalidation would not reach the key for that long")
		}
	}
	return next
}
