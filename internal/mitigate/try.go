package mitigate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"github.com/drover/drover/collector/command"
	"github.com/drover/drover/internal/mitigate/index"
	"github.com/drover/drover/internal/origin"
	"github.com/drover/drover/report"
)

// Verdict is how one check of a rule came out.
type Verdict uint8

// The verdicts.
const (
	Pass Verdict = iota
	Warn
	Fail
)

// Finding is the result of one check. Its text holds no key and no value.
type Finding struct {
	// Name is "rule", "redis", "keys", "indexes", "origin" or "value".
	Name    string
	Verdict Verdict
	Text    string
	// Grant holds the ACL rules that would mend it, if any.
	Grant []string
}

// Try checks a rule against Redis and against its origin, and writes nothing. client is for the rule's database.
func Try(ctx context.Context, c Rule, client redis.UniversalClient) []Finding {
	p, err := newPlan(Config{Rules: []Rule{c}})
	if err != nil {
		return []Finding{{Name: "rule", Verdict: Fail, Text: err.Error()}}
	}
	defer p.close()
	s, db := &scope{Mitigator: &Mitigator{scans: rate.NewLimiter(scanRate, scanRate/10)}, rule: p.rules[0], keyspace: c.Server}, store{client}
	s.targets.Store(&report.Targets{})
	findings := []Finding{s.tryRedis(ctx, db)}
	if findings[0].Verdict != Fail {
		findings = append(findings, s.tryKeys(ctx, db)...)
	}
	if c.Origin != nil {
		findings = append(findings, s.tryOrigin(ctx, db)...)
	}
	return findings
}

// LeastACL returns the ACL rules that the actions need beyond what watching does: selectors,
// to be added to the user with ACL SETUSER. Each is one argument, and holds spaces.
func LeastACL(config Config) []string {
	// An ACL pattern can hold no space, and a selector no bracket.
	plain := strings.NewReplacer(" ", "?", "(", "?", ")", "?", "'", "?", `"`, "?")
	var selectors []string
	for _, r := range config.Rules {
		words := []string{"~" + ownPrefix + "*"}
		for _, t := range r.templates() {
			words = append(words, "~"+plain.Replace(t.Glob()))
		}
		for _, name := range slices.Sorted(maps.Keys(r.commands(""))) {
			words = append(words, "+"+name)
		}
		if selector := "(" + strings.Join(words, " ") + ")"; !slices.Contains(selectors, selector) {
			selectors = append(selectors, selector)
		}
	}
	if slices.ContainsFunc(config.Rules, Rule.minds) { // an index can have any name
		selectors = append(selectors, "(~* +"+strings.Join(index.Commands(), " +")+")")
	}
	// A cluster's client needs these to find a key's node, and to follow a slot that is being moved.
	return append(selectors, "(+asking +cluster|shards +cluster|slots)")
}

func (r Rule) templates() []Template {
	if r.Marker != nil && !r.Marker.Key.IsZero() {
		return []Template{r.Match, r.Marker.Key}
	}
	return []Template{r.Match}
}

// commands returns the commands that the rule's actions send, each with arguments that would do for key.
func (r Rule) commands(key string) map[string][]any {
	needs := map[string][]any{
		"eval": {"", 1, key}, "evalsha": {"", 1, key}, "pexpiretime": {key}, "pttl": {key}, "getrange": {key, 0, 0}, "get": {key},
		"pexpireat": {key, 0}, "scan": {0},
	}
	locks := r.Refresh != nil || r.Marker != nil
	if locks {
		needs["type"], needs["del"] = []any{key}, []any{key}
	}
	if locks || r.Bump != nil {
		needs["set"] = []any{key, ""}
	}
	return needs
}

// ARGV: a command and its arguments. Unlike ACL DRYRUN, it needs no administrator.
var allowedScript = newScript(`
	if not redis.acl_check_cmd then return -1 end
	return redis.acl_check_cmd(unpack(ARGV)) and 1 or 0`)

func (s *scope) tryRedis(ctx context.Context, db store) Finding {
	r := s.rule
	failure := func(text string) Finding {
		return Finding{Name: "redis", Verdict: Fail, Text: text, Grant: LeastACL(Config{Rules: []Rule{r.Rule}})}
	}
	keys := []string{ownKey("lock", "")}
	for _, t := range r.templates() {
		keys = append(keys, t.Fill(t, slices.Repeat([]string{"0"}, len(t.names))))
	}
	var uses [][]any // a key for the script, then a command
	for _, key := range keys {
		for name, args := range r.commands(key) {
			uses = append(uses, append([]any{key, name}, args...))
		}
	}
	if r.minds() {
		const anyKey = "any key"
		for _, args := range [][]any{{"hscan", anyKey, 0}, {"lrange", anyKey, 0, 0}, {"pexpiretime", anyKey}, {"sscan", anyKey, 0}, {"type", anyKey}, {"zscan", anyKey, 0}} {
			uses = append(uses, append([]any{keys[0]}, args...))
		}
	}
	if _, isCluster := db.client.(*redis.ClusterClient); isCluster {
		uses = append(uses, []any{keys[0], "asking"})
	}
	refused := map[string]bool{}
	for _, use := range uses {
		switch allowed, err := db.run(ctx, allowedScript, []string{fmt.Sprint(use[0])}, use[1:]...).Int(); {
		case isDenied(err) && strings.Contains(err.Error(), "cluster"):
			return failure("the user may not run CLUSTER SLOTS, which finds a key's node")
		case isDenied(err):
			return failure("the user may not run scripts on the rule's keys and drover's own")
		case err != nil:
			return Finding{Name: "redis", Verdict: Fail, Text: describe(err)}
		case allowed < 0:
			return Finding{Name: "redis", Verdict: Fail, Text: "mitigation needs Redis 7 or later"}
		case allowed == 0:
			refused[strings.ToUpper(fmt.Sprint(use[1]))] = true
		}
	}
	if len(refused) > 0 {
		return failure("the user may not run " + strings.Join(slices.Sorted(maps.Keys(refused)), ", "))
	}
	return Finding{Name: "redis", Text: "the server has every command that the actions need, and the user may run them"}
}

func (s *scope) tryOrigin(ctx context.Context, db store) []Finding {
	r := s.rule
	finding := func(verdict Verdict, text string) []Finding {
		return []Finding{{Name: "origin", Verdict: verdict, Text: text}}
	}
	known := s.findWitnesses(ctx, db, "")
	if len(known) == 0 {
		if _, err := r.load(ctx, slices.Repeat([]string{"0"}, len(r.Match.names))); err != nil {
			return finding(Fail, err.Error())
		}
		return finding(Warn, "it answers, but no key of the rule is cached, so there is no id that it must find; try again under traffic")
	}
	for _, ids := range known {
		switch answer, err := r.load(ctx, ids); {
		case err != nil:
			return finding(Fail, err.Error())
		case answer.Outcome == origin.Refilled:
			return finding(Pass, "it answers 204 for an id that is known to exist: the application refills the key itself")
		case answer.Outcome == origin.Found:
			found := finding(Pass, fmt.Sprintf("it finds an id that is known to exist, in %d ms", r.usualLoadTime().Milliseconds()))
			if r.Refresh != nil {
				found = append(found, compareValue(ctx, db, r.Match.Fill(r.Match, ids), answer.Value))
			}
			return found
		}
	}
	return finding(Fail, `it says "not found" for ids that are cached or listed, so it is misrouted; check its URL or query`)
}

// compareValue says whether the application could read what a refresh would store.
func compareValue(ctx context.Context, db store, key string, loaded []byte) Finding {
	const advice = "; if the application cannot read them, let the origin refill the key itself and answer 204"
	text, err := db.client.Do(ctx, command.Own("get"), key).Text()
	f, cached := Finding{Name: "value", Verdict: Warn}, []byte(text)
	switch unfit := checkReplacement(cached, loaded); {
	case errors.Is(err, redis.Nil):
		f.Text = "the key is not cached, so the origin's bytes were compared with nothing"
	case redis.HasErrorPrefix(err, "WRONGTYPE"):
		f.Text = "the key is no string, and only strings are refreshed"
	case err != nil:
		f.Text = describe(err)
	case unfit != nil:
		f.Verdict, f.Text = Fail, unfit.Error()+", so no refresh would be stored; send the cache's own encoding, or let the origin refill the key itself and answer 204"
	case bytes.Equal(cached, loaded):
		f.Verdict, f.Text = Pass, "the origin's bytes equal the cached value"
	case resembles(cached, loaded):
		f.Verdict, f.Text = Pass, "the origin's bytes differ from the cached value, but have the same form"
	default:
		f.Text = fmt.Sprintf("the origin's %d bytes have another form than the %d that are cached%s", len(loaded), len(cached), advice)
	}
	return f
}

// resembles reports whether two values are JSON objects with the same fields, or else begin alike.
func resembles(a, b []byte) bool {
	var fieldsA, fieldsB map[string]json.RawMessage
	if json.Unmarshal(a, &fieldsA) == nil || json.Unmarshal(b, new(map[string]json.RawMessage)) == nil {
		return json.Unmarshal(b, &fieldsB) == nil && json.Valid(a) && slices.Equal(slices.Sorted(maps.Keys(fieldsA)), slices.Sorted(maps.Keys(fieldsB)))
	}
	const magic = 2 // enough for the signature of pickle, Marshal, gzip or Java
	return json.Valid(a) == json.Valid(b) && len(a) >= magic && bytes.HasPrefix(b, a[:magic])
}
