package doctor

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/live"
	"github.com/drover/drover/internal/config"
	"github.com/drover/drover/internal/mitigate"
	"github.com/drover/drover/internal/testenv"
)

const cachedValue = `{"name":"` + password + `"}`

// shopRule returns the YAML of a rule whose origin has product 7 under /products/, and nothing else.
func shopRule(t *testing.T, match, path string) string {
	t.Helper()
	shop := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/products/7" {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, cachedValue)
	}))
	t.Cleanup(shop.Close)
	return fmt.Sprintf(`{match: %q, origin: {http: "%s/%s/{id}"}, refresh: {ttl: 5m}, null_marker: {value: "*"}}`, match, shop.URL, path)
}

func tryRules(t *testing.T, addr string, rules ...string) outcome {
	t.Helper()
	c, err := config.Parse("drover.yml", []byte("mitigation: {rules: ["+strings.Join(rules, ", ")+"]}"))
	if err != nil {
		t.Fatal(err)
	}
	keyspaces, err := live.Keyspaces(t.Context(), []string{addr}, live.Options{})
	if err != nil {
		t.Fatal(err)
	}
	report := examine(t, live.Options{}, addr).Report
	report.TryRules(t.Context(), c.Mitigation, keyspaces)
	return written(t, report)
}

func (o outcome) wantBroken(t *testing.T, rules ...string) outcome {
	t.Helper()
	if got := o.BrokenRules(); !slices.Equal(got, rules) {
		t.Errorf("broken rules: %q, want %q", got, rules)
	}
	return o
}

func TestRulesAreTriedWithoutAWrite(t *testing.T) {
	t.Parallel()
	node := testenv.Standalone(t)
	for _, key := range []string{"product:7", "item:7"} {
		node.Client.Set(t.Context(), key, cachedValue, time.Hour)
	}
	changes := func() string {
		return node.Client.InfoMap(t.Context(), "persistence").Item("Persistence", "rdb_changes_since_last_save")
	}
	before := changes()
	tryRules(t, node.Client.Options().Addr, shopRule(t, "product:{id}", "products"), shopRule(t, "item:{id}", "wrong"), shopRule(t, "cold:{id}", "products"),
		`{match: "far:{id}", server: "other:1", spread: {jitter: 1m}}`).
		wantBroken(t, "item:{id}", "far:{id}").
		want(t, false, "but 2 mitigation rules would fail", "equal the cached value", "misrouted", "no key of the rule is cached", "No server is named other:1")
	if after := changes(); after != before || before == "" {
		t.Errorf("%s changes before, and %s after", before, after)
	}
}

func TestTheLeastACLMendsARule(t *testing.T) {
	t.Parallel()
	node := testenv.Standalone(t)
	node.Client.Set(t.Context(), "product:7", cachedValue, time.Hour)
	apply(t, node.Client, "ACL SETUSER drover on >"+password+" allchannels +monitor +psubscribe +ping +punsubscribe +readonly +client|list +info +config|get +pttl +select ~*")
	addr, rule := "redis://drover:"+password+"@"+node.Client.Options().Addr, shopRule(t, "product:{id}", "products")
	denied := tryRules(t, addr, rule).wantBroken(t, "product:{id}").want(t, false, "grant the least ACL below")
	if strings.Contains(denied.flat, "no key of the rule is cached") {
		t.Error("keys that may not be read are taken for absent")
	}
	apply(t, node.Client, denied.text)
	tryRules(t, addr, rule).wantBroken(t).want(t, false, "equal the cached value")
	for key, want := range map[string]bool{"product:7": true, "session:7": false} {
		if answer := node.Client.ACLDryRun(t.Context(), "drover", "set", key, "x").Val(); (answer == "OK") != want {
			t.Errorf("SET %s: %s", key, answer)
		}
	}
}

func TestARuleIsTriedOnceOnACluster(t *testing.T) {
	t.Parallel()
	nodes := testenv.Cluster(t, 2)
	for _, node := range nodes {
		node.Client.Set(t.Context(), "product:7", cachedValue, time.Hour) // only its owner takes it
	}
	o := tryRules(t, nodes[0].Client.Options().Addr, shopRule(t, "product:{id}", "products"), `{match: "b:{id}", db: 1, spread: {jitter: 1m}}`).
		wantBroken(t, "b:{id}").want(t, false, "a cluster has only 0")
	if n := strings.Count(o.flat, "equal the cached value"); n != 1 {
		t.Errorf("tried %d times", n)
	}
}

func TestThePrintedACLServesOnACluster(t *testing.T) {
	t.Parallel()
	const key = "product:7"
	nodes := testenv.Cluster(t, 2)
	for _, node := range nodes {
		apply(t, node.Client, "ACL SETUSER drover on >"+password+" allchannels +monitor +psubscribe +ping +info +config|get +cluster|nodes +pttl ~*")
		node.Client.Set(t.Context(), key, cachedValue, time.Hour) // only its owner takes it
	}
	addr, rule := "redis://drover:"+password+"@"+nodes[0].Addr(), shopRule(t, "product:{id}", "products")
	denied := tryRules(t, addr, rule).wantBroken(t, "product:{id}").want(t, false, "CLUSTER SLOTS")
	for _, node := range nodes {
		apply(t, node.Client, denied.text)
	}
	tryRules(t, addr, rule).wantBroken(t).want(t, false, "equal the cached value")

	from, to, slot := nodes[0], nodes[1], collector.Slot(key)
	if from.Client.Exists(t.Context(), key).Val() == 0 {
		from, to = to, from
	}
	to.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", from.ID())
	from.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", to.ID())
	host, port, _ := net.SplitHostPort(to.Addr())
	from.Do("MIGRATE", host, port, key, 0, 5000)
	tryRules(t, addr, rule).wantBroken(t).want(t, false, "equal the cached value")
}

func TestARuleWithoutReadRatesOrKeysIsAGap(t *testing.T) {
	t.Parallel()
	node := testenv.Standalone(t, "--notify-keyspace-events", "Emxe")
	apply(t, node.Client, "ACL SETUSER drover on >"+password+" allchannels +@all -monitor ~*")
	tryRules(t, "redis://drover:"+password+"@"+node.Addr(), `{match: "a:{id}", ttl_bump: {by: 1m, max_stale: 5m}}`).
		wantBroken(t).want(t, false, "ttl_bump cannot act: MONITOR is off", "matches no key in database 0")
}

func TestTheManualsExamplesHold(t *testing.T) {
	content, err := os.ReadFile("../../docs/mitigation.md")
	if err != nil {
		t.Fatal(err)
	}
	manual := string(content)
	var examples []mitigate.Config
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(manual, -1) {
		c, err := config.Parse("example", []byte(block[1]))
		if err != nil || len(c.Mitigation.Rules) == 0 {
			t.Fatalf("%v in:\n%s", err, block[1])
		}
		for _, rule := range c.Mitigation.Rules {
			if rule.Origin == nil {
				continue
			}
			if err := rule.Origin.Check(rule.Match.Names()); err != nil {
				t.Errorf("%v in:\n%s", err, block[1])
			}
		}
		examples = append(examples, c.Mitigation)
	}
	if len(examples) < 2 {
		t.Fatalf("%d examples", len(examples))
	}
	for _, selector := range mitigate.LeastACL(examples[1]) {
		if !strings.Contains(manual, argument(selector)) {
			t.Errorf("the manual lacks a part of the full rule's least ACL, %s", selector)
		}
	}
}
