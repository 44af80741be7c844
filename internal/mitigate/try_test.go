package mitigate

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestTry(t *testing.T) {
	try := func(cached, row string, want ...Verdict) func(*rig) {
		return func(r *rig) {
			if cached != "" {
				r.set(hotKey, cached, time.Hour)
			}
			r.setRow("1", row)
			r.do("config", "resetstat")
			var got []Verdict
			findings := Try(r.Context(), r.rule(Rule{Refresh: refreshing}), r.db)
			for _, f := range findings {
				if f.Name != "keys" && f.Name != "indexes" {
					got = append(got, f.Verdict)
				}
				r.expect(!strings.Contains(f.Text, `"v"`), "a value is shown: %s", f.Text)
			}
			r.expect(slices.Equal(got, want), "got %+v, want %v", findings, want)
			r.sentOnly("config", "hello", "eval", "evalsha", "scan", "pexpiretime", "pttl", "getrange", "get")
		}
	}
	scenarios(t, map[string]func(*rig){
		"equal":          try(oldRow, oldRow, Pass, Pass, Pass),
		"same fields":    try(oldRow, newRow, Pass, Pass, Pass),
		"an envelope":    try(`{"value":{"v":1},"expires":1}`, newRow, Pass, Pass, Warn),
		"pickle":         try("\x80\x05}\x94.", newRow, Pass, Pass, Fail),
		"refills":        try(oldRow, refillingRow, Pass, Pass),
		"misrouted":      try(oldRow, "", Pass, Fail),
		"failing":        try(oldRow, brokenRow, Pass, Fail),
		"nothing cached": try("", newRow, Pass, Warn),
		"an error page":  try(oldRow, "<!DOCTYPE html><p>Back soon", Pass, Pass, Fail),
		"Laravel's prefix": func(r *rig) {
			r.set("laravel_database_"+hotKey, oldRow, time.Hour)
			r.finds(Rule{Bump: bumping}, "keys", Warn, "put their prefix before")
		},
		"no key": func(r *rig) { r.finds(Rule{Bump: bumping}, "keys", Warn, "matches no key in database 0") },
		"indexes": func(r *rig) {
			r.set(hotKey, oldRow, time.Hour)
			r.finds(Rule{Bump: bumping}, "keys", Pass, "matches keys")
			r.finds(Rule{Bump: bumping}, "indexes", Pass, "no set")
			r.do("sadd", "tag:a", hotKey)
			r.finds(Rule{Bump: bumping}, "indexes", Pass, "do not expire")
			r.finds(warming, "indexes", Warn, "prewarm stores no value")
			r.do("expire", "tag:a", 3600)
			r.finds(Rule{Bump: bumping}, "indexes", Warn, "only for a time")
		},
		"ACL": func(r *rig) {
			rule := r.rule(Rule{Refresh: refreshing})
			f := Try(r.Context(), rule, r.asUser("~*", "+@read", "+@scripting")())[0]
			r.expect(f.Verdict == Fail && strings.HasSuffix(f.Text, "DEL, PEXPIREAT, SET"), "%+v", f)
			f = Try(r.Context(), rule, r.asUser("~*", "+@read")())[0]
			r.expect(f.Verdict == Fail, "%+v", f)
			f = Try(r.Context(), rule, r.asUser(f.Grant...)())[0]
			r.expect(f.Verdict == Pass, "%+v", f)
		},
	})
}

func (r *rig) finds(actions Rule, name string, want Verdict, text string) {
	r.Helper()
	findings := Try(r.Context(), r.rule(actions), r.db)
	r.expect(slices.ContainsFunc(findings, func(f Finding) bool { return f.Name == name && f.Verdict == want && strings.Contains(f.Text, text) }),
		"no %s finding has %q: %+v", name, text, findings)
}
