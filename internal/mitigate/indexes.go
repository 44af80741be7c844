package mitigate

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/internal/mitigate/index"
	"github.com/drover/drover/report"
)

const (
	// indexMargin is how many milliseconds before its index a key ends, for the clocks of two nodes.
	indexMargin = 100
	// holdFor is how long an index's reason stays in the report.
	holdFor = 5 * time.Minute

	indexEndsText = "a set that lists a key for invalidation ends first, and a key that outlived it would miss its invalidation; " +
		"give such sets a longer TTL, or let the origin refill the key and answer 204"
	unreadText   = "the sets that could list a key for invalidation could not be read"
	unlistedText = "the application lists the rule's keys in sets for invalidation, and a key that drover stored would be in none; " +
		"let the origin fill the key and answer 204"
)

// finder knows the indexes of one database, for all rules that apply there.
type finder struct {
	*index.Finder
	keyspace string
	db       uint32
}

// minds reports whether the rule's actions could put a key out of an index's reach.
func (r Rule) minds() bool {
	return !r.IgnoreIndexes && (r.Bump != nil || r.Refresh != nil || r.Spread != nil)
}

// finderFor returns nil for a rule that needs none. It belongs to the planning goroutine.
func (m *Mitigator) finderFor(ctx context.Context, r *rule, keyspace string) *index.Finder {
	if !r.minds() {
		return nil
	}
	p := r.plan
	var all []finder
	if known := p.finders.Load(); known != nil {
		all = *known
	}
	if i := slices.IndexFunc(all, func(f finder) bool { return f.keyspace == keyspace && f.db == r.DB }); i >= 0 {
		return all[i].Finder
	}
	f := index.New(index.Options{
		DB: r.DB, Pace: m.walks, Resolve: p.resolver(r.DB),
		Client: func() (redis.UniversalClient, error) { return m.opts.Client(keyspace, r.DB) },
	})
	p.finders.Store(new(append(slices.Clone(all), finder{f, keyspace, r.DB})))
	m.jobs.Go(func() { f.Run(ctx) })
	return f
}

func (p *plan) showFinders(b *collector.Batch) {
	if all := p.finders.Load(); all != nil {
		for _, f := range *all {
			if f.keyspace == b.Keyspace {
				f.Observe(b)
			}
		}
	}
}

// resolver returns what finds the rules' keys behind a member. Libraries list a key without the
// prefix that they or their client add to it, so any start of a template's first text may be missing.
func (p *plan) resolver(db uint32) func(member string) []index.Name {
	type cut struct {
		match         Template
		missing, kept string
		bare          bool
	}
	isWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	var cuts []cut
	for _, r := range p.rules {
		if r.DB != db || !r.minds() {
			continue
		}
		const telling = 4 // bytes of fixed text that no chance gives
		first, others := r.Match.literals[0], strings.Join(r.Match.literals[1:], "")
		for i := range len(first) + 1 {
			fixed := first[i:] + others
			if i == 0 || i == len(first) || !isWord(rune(first[i-1])) || len(fixed) >= telling {
				cuts = append(cuts, cut{r.Match, first[:i], first[i:], i > 0 && !strings.ContainsFunc(fixed, isWord)})
			}
		}
	}
	return func(member string) (names []index.Name) {
		for _, c := range cuts {
			if len(member) >= collector.MaxKeyLen || !strings.HasPrefix(member, c.kept) {
				continue
			}
			if _, ok := c.match.Capture(c.missing + member); ok {
				names = append(names, index.Name{Rule: c.match.String(), Key: c.missing + member, Bare: c.bare})
			}
		}
		return names
	}
}

// latestDeadline returns the latest that a key may be given, which was first seen to exist at since.
func (s *scope) latestDeadline(key string, since time.Time) (int64, error) {
	if s.indexes == nil {
		return index.Never, nil
	}
	until, err := s.indexes.Deadline(s.rule.Match.String(), key, since)
	return until - indexMargin, err
}

// currentLimit is latestDeadline for a key that is about to be written to.
func (s *scope) currentLimit(ctx context.Context, key string, k *managedKey) (int64, error) {
	if s.indexes != nil {
		s.indexes.Renew(ctx)
	}
	return s.latestDeadline(key, k.presentAt)
}

var errUnlisted = errors.New(unlistedText)

// mayCreate says why a value that drover stores for an absent key would be out of the application's reach.
func (s *scope) mayCreate(ctx context.Context) error {
	if s.indexes == nil {
		return nil
	}
	s.indexes.Renew(ctx)
	use, err := s.indexes.Use(s.rule.Match.String())
	if use.Listed {
		return errUnlisted
	}
	return err
}

// whyUnknown puts an error about indexes in one of a few fixed texts.
func whyUnknown(err error) string {
	switch {
	case errors.Is(err, index.ErrPending), errors.Is(err, index.ErrTooMany), errors.Is(err, errUnlisted):
		return err.Error()
	case isDenied(err):
		return "the user may not read the sets that could list a key for invalidation; grant the ACL that drover doctor prints"
	}
	return unreadText
}

// holdBack tells that an index keeps an action from count keys. Without err, the index ends first.
func (s *scope) holdBack(action report.Action, key string, count uint64, err error) {
	reason, span := indexEndsText, holdFor
	if err != nil {
		reason = whyUnknown(err)
	}
	if err != nil && !isDenied(err) && !errors.Is(err, errUnlisted) { // it may soon pass
		span = lookAgain
	}
	if count > 0 {
		if s.hold(action, reason, span); reason == unreadText {
			reason += ": " + describe(err)
		}
		s.tellMany(action, key, count, report.Skipped, reason)
	}
}
