package config

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/detector"
	"github.com/drover/drover/internal/mitigate"
	"github.com/drover/drover/internal/origin"
)

func TestEveryFieldOfARuleIsRead(t *testing.T) {
	c, err := Parse("f", []byte(`
mitigation:
  rate: 500
  rules:
    - prewarm: {ids: ["1", 007], rate: 5}
      match: "p:{id}"
      db: 2
      server: cache:6379
      rate: 100
      origin:
        http:
          url: "http://127.0.0.1/p/{id}"
          headers: {C: {file: /absent}, A: text, B: {env: UNSET}}
        timeout: 500ms
        max_bytes: 1_000
        rate: 10
      ttl_bump: {by: 60s, max_stale: 1d12h}
      refresh: {ttl: 2d, jitter: 0}
      null_marker: {key: "p:null:{id}", value: "", ttl: 10s}
      spread: {jitter: 1m}
    - match: "p:{id}"
      origin: {sql: {dsn_env: UNSET, query: "SELECT v FROM p WHERE id = $1", allow_replica: true}}
      refresh: {ttl: 5m}
      null_marker: {key: "p:{id}", value: null}
      prewarm:
null_markers: {values: [own]}
patterns: [{match: "p:*"}]
`))
	if err != nil {
		t.Fatal(err)
	}
	match, _ := mitigate.ParseTemplate("p:{id}")
	marker, _ := mitigate.ParseTemplate("p:null:{id}")
	want := mitigate.Config{Rate: 500, NullMarkers: []string{"own"}, Rules: []mitigate.Rule{{
		Match: match, DB: 2, Server: "cache:6379", Rate: 100,
		Origin: &origin.Config{Timeout: 500 * time.Millisecond, MaxBytes: 1000, Rate: 10, HTTP: &origin.HTTP{
			URL:     "http://127.0.0.1/p/{id}",
			Headers: []origin.Header{{Name: "A", Value: "text"}, {Name: "B", Env: "UNSET"}, {Name: "C", File: "/absent"}},
		}},
		Bump: &mitigate.Bump{By: time.Minute, MaxStale: 36 * time.Hour}, Refresh: &mitigate.Refresh{TTL: 48 * time.Hour},
		Marker: &mitigate.Marker{Key: marker, TTL: 10 * time.Second}, Spread: &mitigate.Spread{Jitter: time.Minute},
		Prewarm: &mitigate.Prewarm{IDs: []string{"1", "007"}, Rate: 5},
	}, {
		Match: match, Origin: &origin.Config{SQL: &origin.SQL{DSNEnv: "UNSET", Query: "SELECT v FROM p WHERE id = $1", AllowReplica: true}},
		Refresh: &mitigate.Refresh{TTL: 5 * time.Minute}, Marker: &mitigate.Marker{Value: "null", TTL: 30 * time.Second},
		Prewarm: &mitigate.Prewarm{Rate: 50},
	}}}
	if diff := cmp.Diff(want, c.Mitigation, cmp.AllowUnexported(mitigate.Template{})); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]string{"own", "null"}, c.NullMarkers); diff != "" {
		t.Error(diff)
	}
	if len(c.Patterns) != 2 || c.Patterns[0].Match != "p:null:*" || c.Patterns[0].Use != detector.UseMarkers {
		t.Errorf("the marker's key should come first: %+v", c.Patterns)
	}
}

func TestMistakesInRules(t *testing.T) {
	const (
		bump    = "ttl_bump: {by: 1s, max_stale: 5s}"
		bare    = "match: 'p:{id}'\n"
		loaded  = bare + "origin: {http: 'http://127.0.0.1/{id}'}\n"
		warming = loaded + "refresh: {ttl: 5s}\n"
	)
	// A rule begins on line 3.
	for _, c := range []struct{ rule, line, want string }{
		{"match: '{id}'\n" + bump, "3", "would match every key"},
		{"match: 'p:*'\n" + bump, "3", "no glob"},
		{bump, "3", "needs a match"},
		{bare, "3", "has no action"},
		{bare + "refresh: {ttl: 5s}", "4", "needs an origin"},
		{bare + "null_marker: {value: x}", "4", "needs an origin"},
		{bare + "prewarm: {ids: [1]}", "4", "needs an origin"},
		{bare + "ttl_bump: {by: 5s}", "4", "needs by and max_stale"},
		{bare + "ttl_bump: {by: 999ms, max_stale: 5s}", "4", "by must be a duration"},
		{bare + "ttl_bump: {by: 1s, max_stale: 0s}", "4", "max_stale must be a duration"},
		{bare + "ttl_bump: {by: 60, max_stale: 5m}", "4", "with a unit"},
		{bare + "ttl_bump: {by: 1s, max_stale: 366d}", "4", "to 365d"},
		{bare + "ttl_bump: {by: 1d-1h, max_stale: 5m}", "4", "by must be a duration"},
		{bare + "spread: {jitter: 500ms}", "4", "from 1s"},
		{bare + bump + "\nspread: {jitter: 6s}", "5", "at most 5s"},
		{bare + "origin: {timeout: 1s}", "4", "origin"},
		{bare + "origin: {http: 'http://127.0.0.1/{sku}'}", "4", "sku"},
		{bare + "origin: {http: {url: 'http://127.0.0.1/{id}', headers: {A: {env: X, file: y}}}}", "4", "headers.A must be text"},
		{loaded + "refresh: {jitter: 5s}", "5", "needs the ttl"},
		{loaded + "prewarm: {ids: [1]}", "5", "refresh's ttl"},
		{loaded + "null_marker: {ttl: 5s}", "5", "needs the value"},
		{loaded + "null_marker: {value: }", "5", "needs the value"},
		{loaded + "null_marker: {value: x, key: 'n:{sku}'}", "5", "uses {sku}"},
		{loaded + "null_marker: {value: x, key: 'n:all'}", "5", "lacks {id}"},
		{warming + "prewarm: {ids: ['p:1']}", "6", "ids[0] is not an id"},
		{warming + "prewarm: {ids: ['']}", "6", "ids[0] is not an id"},
		{"match: home\norigin: {http: 'http://127.0.0.1/'}\nrefresh: {ttl: 5s}\nprewarm: {ids: [1]}", "6", "exactly one capture"},
		{bare + bump + "\n- match: 'p:{sku}'\n" + bump, "5", "rules[0] already matches"},
	} {
		indented := strings.ReplaceAll(strings.ReplaceAll(c.rule, "\n", "\n    "), "\n    - ", "\n  - ")
		_, err := Parse("f", []byte("mitigation:\n  rules:\n  - "+indented))
		if err == nil || !strings.HasPrefix(err.Error(), "f:"+c.line+": ") || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q:\n got %v\nwant line %s and %q", c.rule, err, c.line, c.want)
		}
	}
}

func TestTheManualsRulesAreValid(t *testing.T) {
	manual, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	_, example, _ := strings.Cut(strings.ReplaceAll(string(manual), "\r", ""), "```yaml\nmitigation:")
	example, _, _ = strings.Cut(example, "```")
	if c, err := Parse("the manual", []byte("mitigation:"+example)); err != nil || len(c.Mitigation.Rules) == 0 {
		t.Errorf("got %+v, %v; want some rules", c, err)
	}
}
