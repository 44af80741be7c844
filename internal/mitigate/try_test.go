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
				got = append(got, f.Verdict)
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
		"ACL": func(r *rig) {
			rule := r.rule(Rule{Refresh: refreshing})
			f := Try(r.Context(), rule, r.asUser("~*", "+@read", "+@scripting")())[0]
			r.expect(f.Verdict == Fail && strings.HasSuffix(f.Text, "DEL, SET"), "%+v", f)
			f = Try(r.Context(), rule, r.asUser("~*", "+@read")())[0]
			r.expect(f.Verdict == Fail, "%+v", f)
			f = Try(r.Context(), rule, r.asUser(f.Grant...)())[0]
			r.expect(f.Verdict == Pass, "%+v", f)
		},
	})
}
