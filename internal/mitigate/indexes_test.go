package mitigate

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/report"
)

// anIndex lists hotKey until a deadline.
type anIndex func(r *rig, until int64)

func expiring(add ...any) anIndex {
	return func(r *rig, until int64) {
		r.do(add...)
		r.do("pexpireat", add[1], until)
	}
}

var tagSet = expiring("sadd", "conj:product:id=1", hotKey)

// keepsWithin checks that an action gives hotKey the time that its index leaves, and no more.
func keepsWithin(list anIndex, actions Rule, action report.Action, watched bool) func(*rig) {
	return func(r *rig) {
		r.targets.Watched = watched
		d := r.start(actions)
		if watched { // from here on only the stream can tell
			r.until("the census", func() bool { return d.hasSearched(r) })
		}
		own := r.set(hotKey, oldRow, soon/2)
		until := own + 3000
		list(r, until)
		r.show(dueSoon(hotKey))
		r.await(1, action, report.Skipped)
		got := r.deadline(hotKey)
		r.expect(got > own && got <= until, "it gained %d ms, and its index left %d", got-own, until-own)
		r.expectHeld(d, action, "ends first")
	}
}

func takesBackPrewarm(watched bool) func(*rig) {
	return func(r *rig) {
		r.targets.Watched = watched
		r.start(warming)
		r.await(1, report.Prewarm, report.Done)
		time.Sleep(time.Second) // for the searches that the action itself asked for
		r.do("sadd", "tag:a", "product:2")
		r.awaitExpiry(hotKey)
	}
}

func (d drover) hasSearched(r *rig) bool {
	finders := d.plan.Load().finders.Load()
	if finders == nil {
		return false
	}
	(*finders)[0].Renew(r.Context())
	_, err := (*finders)[0].Use("")
	return err == nil
}

func TestNoKeyOutlivesItsIndex(t *testing.T) {
	bump := func(list anIndex) func(*rig) { return keepsWithin(list, Rule{Bump: bumping}, report.TTLBump, false) }
	seen := func(list anIndex) func(*rig) { return keepsWithin(list, Rule{Bump: bumping}, report.TTLBump, true) }
	scenarios(t, map[string]func(*rig){
		"a set":       bump(tagSet),
		"a set, seen": seen(tagSet),
		"in a script": seen(func(r *rig, until int64) {
			r.do("eval", `redis.call('sadd', 'c:1', ARGV[1]) return redis.call('pexpireat', 'c:1', ARGV[2])`, 0, hotKey, until)
		}),
		"renamed": seen(func(r *rig, until int64) {
			r.do("eval", `redis.call('sadd', 'a', ARGV[1]) redis.call('pexpireat', 'a', ARGV[2]) return redis.call('rename', 'a', 'b')`, 0, hotKey, until)
		}),
		"scored by expiry": bump(func(r *rig, until int64) { r.do("zadd", "tag:a:entries", until/1000, hotKey) }),
		"a hash's field":   bump(expiring("hset", "of:1", hotKey, 1)),
		"a list, in JSON":  bump(expiring("rpush", "of:1", `"`+hotKey+`"`)),
		"a bare id":        bump(expiring("sadd", "tag:a", "1")),
		"the first of two": bump(func(r *rig, until int64) {
			expiring("sadd", "tag:long", hotKey)(r, until+time.Hour.Milliseconds())
			tagSet(r, until)
		}),
		"among many": bump(func(r *rig, until int64) {
			add := []any{"sadd", "big", hotKey}
			for i := range 5000 {
				add = append(add, fmt.Sprint("other:", i))
			}
			expiring(add...)(r, until)
		}),
		"refresh": keepsWithin(tagSet, Rule{Refresh: refreshing}, report.Refresh, false),
		"spread": func(r *rig) {
			before := r.wave(waveKeys + 50)
			until := before["product:w0"] + 5000
			expiring("sadd", "tag:a", "product:w0", "product:w1", "product:w2")(r, until)
			expiring("sadd", "tag:b", "product:w3")(r, before["product:w3"])
			r.start(Rule{Spread: &Spread{Jitter: time.Hour}})
			r.await(len(before)-1, report.Spread, report.Done)
			r.await(1, report.Spread, report.Skipped)
			for i := range 3 {
				r.expect(r.deadline(fmt.Sprint("product:w", i)) <= until, "key %d outlives its set", i)
			}
			r.expect(r.deadline("product:w3") == before["product:w3"], "a key with no room was moved")
		},
		"an index that comes after the bump": func(r *rig) {
			r.targets.Watched = true
			own := r.set(hotKey, oldRow, soon)
			r.show(dueSoon(hotKey))
			r.start(Rule{Bump: bumping})
			r.await(1, report.TTLBump, report.Done)
			tagSet(r, own+20_000)
			r.until("the bump to be cut", func() bool { return r.deadline(hotKey) <= own+20_000 })
			r.do("pexpireat", "conj:product:id=1", own-1000)
			r.until("the bump to be taken back", func() bool { return r.deadline(hotKey) == own })
		},
		"sets that may not be read": func(r *rig) {
			own := r.set(hotKey, oldRow, soon)
			tagSet(r, own)
			r.dial = r.asUser(LeastACL(Config{Rules: []Rule{r.rule(Rule{Bump: bumping, IgnoreIndexes: true})}})...)
			r.show(dueSoon(hotKey))
			d := r.start(Rule{Bump: bumping})
			r.await(1, report.TTLBump, report.Skipped)
			r.expectHeld(d, report.TTLBump, "grant the ACL")
			r.expect(r.deadline(hotKey) == own, "it was bumped")
		},
		"prewarm, also after a flush": func(r *rig) {
			r.set("product:2", oldRow, time.Hour)
			r.do("sadd", "tag:a", "product:2")
			d := r.start(warming)
			r.await(1, report.Prewarm, report.Skipped)
			r.expectHeld(d, report.Prewarm, "would be in none")
			r.do("flushall")
			r.locked(func() { r.targets.Losses = 1 })
			r.await(2, report.Prewarm, report.Skipped)
			r.holds(hotKey, "")
		},
		"prewarm before the first index":         takesBackPrewarm(true),
		"prewarm before the first index, unseen": takesBackPrewarm(false),
		"after a member that is for ever": bump(func(r *rig, until int64) {
			r.do("config", "set", "zset-max-listpack-entries", 0)
			for i := range 300 {
				r.do("zadd", "tag:a:entries", -1, fmt.Sprint("product:x", i))
			}
			r.do("zadd", "tag:a:entries", until/1000, hotKey)
		}),
	})
}

func TestWhatNoIndexHoldsBack(t *testing.T) {
	bumps := func(actions Rule, list anIndex) func(*rig) {
		return func(r *rig) {
			own := r.set(hotKey, oldRow, soon)
			list(r, own)
			r.show(dueSoon(hotKey))
			actions.Bump = bumping
			r.start(actions)
			r.await(1, report.TTLBump, report.Done)
			r.expect(r.deadline(hotKey) >= own+time.Minute.Milliseconds(), "it gained only %d ms", r.deadline(hotKey)-own)
		}
	}
	scenarios(t, map[string]func(*rig){
		"a set with no TTL":    bumps(Rule{}, func(r *rig, _ int64) { r.do("sadd", "tag:a", hotKey) }),
		"a score of for ever":  bumps(Rule{}, func(r *rig, _ int64) { r.do("zadd", "tag:a", -1, hotKey) }),
		"another key's set":    bumps(Rule{}, expiring("sadd", "tag:a", "product:2", "user:1")),
		"ids that were viewed": bumps(Rule{}, expiring("zadd", "viewed:7", time.Now().Unix(), "1")),
		"ids on staging":       bumps(Rule{}, expiring("sadd", "staging:viewed:7", "1")),
		"the user's word":      bumps(Rule{IgnoreIndexes: true}, tagSet),
		"an origin that refills": func(r *rig) {
			r.setRow("1", refillingRow)
			tagSet(r, r.set(hotKey, oldRow, soon))
			r.show(popular(hotKey))
			r.start(Rule{Refresh: refreshing})
			r.await(1, report.Refresh, report.Done)
		},
		"an origin that refills, during a long search": func(r *rig) {
			r.setRow("1", refillingRow)
			r.set(hotKey, oldRow, soon)
			r.start(Rule{Refresh: refreshing}).walks.SetLimit(1)
			r.do("eval", `for i = 1, 5000 do redis.call('set', 'other:' .. i, 1, 'ex', 600) end return 1`, 0)
			r.show(popular(hotKey))
			r.await(1, report.Refresh, report.Done)
			r.expect(r.left(hotKey) > time.Second, "it was asked with %v left", r.left(hotKey))
		},
	})
}

func TestHowLibrariesNameAKeyInAnIndex(t *testing.T) {
	for _, c := range []struct {
		match, member, key string
		bare               bool
	}{
		{"q:{id}", "q:5d41", "q:5d41", false},
		{"laravel_database_laravel_cache:{tags}:product:{id}", "laravel_cache:a9f3:product:1", "laravel_database_laravel_cache:a9f3:product:1", false},
		{"laravel_database_laravel_cache_{tags}:product:{id}", "a9f3:product:1", "laravel_database_laravel_cache_a9f3:product:1", false},
		{"shopproduct.{id}", "product.1", "shopproduct.1", false},
		{"zc:k:{id}", "CATALOG", "zc:k:CATALOG", true},
		{"product:{id}", "t:1", "", false},
		{"product:{id}", "user:1", "", false},
	} {
		p, err := newPlan(Config{Rules: []Rule{{Match: template(c.match), Bump: bumping}}})
		if err != nil {
			t.Fatal(err)
		}
		names, found := p.resolver(0)(c.member), false
		for name := range slices.Values(names) {
			found = found || name.Key == c.key && name.Bare == c.bare
		}
		if found != (c.key != "") || c.key == "" && len(names) > 0 {
			t.Errorf("%s under %s: %+v", c.member, c.match, names)
		}
	}
}
