package mitigate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/internal/mitigate/index"
)

// trySpan is how long a check may walk a database.
const trySpan = 5 * time.Second

// tryKeys checks that the rule matches a key, and looks for the indexes of its keys.
func (s *scope) tryKeys(ctx context.Context, db store) []Finding {
	findings := []Finding{s.tryMatch(ctx, db)}
	if s.rule.minds() {
		findings = append(findings, s.tryIndexes(ctx, db))
	}
	return findings
}

func (s *scope) tryMatch(ctx context.Context, db store) Finding {
	ctx, cancel := context.WithTimeout(ctx, trySpan)
	defer cancel()
	r, prefixed := s.rule, false
	err := db.scan(ctx, "*"+r.Match.Glob(), index.NewPace(), func(keys []string) error {
		if slices.ContainsFunc(keys, func(key string) bool { _, ok := s.permits(key); return ok }) {
			return errEnough
		}
		prefixed = prefixed || slices.ContainsFunc(keys, func(key string) bool { return !strings.HasPrefix(key, r.Match.literals[0]) })
		return nil
	})
	f := Finding{Name: "keys", Verdict: Warn, Text: fmt.Sprint("the rule matches no key in database ", r.DB)}
	_, isAnswer := errors.AsType[redis.Error](err)
	switch {
	case errors.Is(err, errEnough):
		return Finding{Name: f.Name, Text: "the rule matches keys that are cached now"}
	case isAnswer:
		f.Text = describe(err)
		return f
	case err != nil:
		f.Text += fmt.Sprint(", as far as a SCAN got in ", trySpan)
	}
	if prefixed {
		f.Text += ", but some keys end like it: put their prefix before the match"
	} else {
		f.Text += ": check db, and that the match begins with all that the library and its client put before a key"
	}
	return f
}

func (s *scope) tryIndexes(ctx context.Context, db store) Finding {
	ctx, cancel := context.WithTimeout(ctx, trySpan)
	defer cancel()
	r := s.rule
	finder := index.New(index.Options{
		DB: r.DB, Pace: index.NewPace(), Resolve: r.plan.resolver(r.DB),
		Client: func() (redis.UniversalClient, error) { return db.client, nil },
	})
	err := finder.Census(ctx)
	_, isAnswer := errors.AsType[redis.Error](err)
	f := Finding{Name: "indexes", Verdict: Warn}
	switch use, _ := finder.Use(r.Match.String()); {
	case isAnswer:
		f.Verdict, f.Text = Fail, whyUnknown(err)
	case use.Lapses:
		f.Text = "sets list the rule's keys for invalidation, and only for a time. No key is kept past its set, so the actions gain little or nothing, " +
			"and prewarm stores no value. Give the sets a longer TTL, or let the origin refill the key and answer 204"
	case use.Listed && r.Prewarm != nil:
		f.Text = "prewarm stores no value: " + unlistedText
	case use.Listed:
		f.Verdict, f.Text = Pass, "sets list the rule's keys for invalidation, and do not expire"
	case err != nil:
		f.Verdict, f.Text = Pass, fmt.Sprintf("no set lists the rule's keys for invalidation, as far as a search got in %s; drover run acts once it has searched the whole database", trySpan)
	default:
		f.Verdict, f.Text = Pass, "no set, hash or list names the rule's keys for invalidation"
	}
	return f
}
