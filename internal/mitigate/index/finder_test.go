package index

import (
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/internal/testenv"
)

func TestWhatCannotBeKnownIsNotGuessed(t *testing.T) {
	t.Parallel()
	node := testenv.Standalone(t)
	f := New(Options{
		Pace: NewPace(), Client: func() (redis.UniversalClient, error) { return node.Client, nil },
		Resolve: func(member string) []Name { return []Name{{Rule: "r", Key: member}} },
	})
	f.opts.Pace.SetLimit(100 * walkRate)
	start := time.Now()
	want := func(rule string, since time.Time, wantErr error) {
		t.Helper()
		if _, err := f.Deadline(rule, "1", since); !errors.Is(err, wantErr) {
			t.Errorf("got %v, want %v", err, wantErr)
		}
	}
	census := func(members int) {
		t.Helper()
		node.Do("EVAL", `for i = 1, ARGV[1] do redis.call('sadd', 'tag', i) end return redis.call('expire', 'tag', 600)`, 0, members)
		if err := f.Census(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	want("r", start, ErrPending)
	census(1)
	want("r", start, nil)
	want("r", time.Now(), ErrPending) // a key that is newer than the census
	census(maxListings + 1)
	want("r", start, ErrTooMany)
	want("a rule with no index", start, nil)
	if f.table.size != maxListings {
		t.Errorf("the table holds %d listings", f.table.size)
	}
	if f.table.forgetOld(start.Add(time.Hour)); f.table.size != 0 || len(f.table.keys) != 0 {
		t.Errorf("%d listings are left after their end", f.table.size)
	}
}
