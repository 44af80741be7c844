package acceptance

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

const (
	alertRules   = "../../alerts/drover.rules.yml"
	alertCases   = "../../alerts/testdata/cases.yml"
	alertRouting = "../../alerts/alertmanager.yml"
	runbookURL   = "https://github.com/drover/drover/blob/main/docs/runbooks.md#"
)

func TestAlerts(t *testing.T) {
	together(t, map[string]func(*testing.T){
		"rules pass their cases":           rulesPassTheirCases,
		"rules have a case and a runbook":  rulesAreComplete,
		"alerts are routed by severity":    routedBySeverity,
		"an avalanche inhibits stampedes":  avalancheInhibits,
		"a stampede reaches the receivers": stampedeReachesReceivers,
	})
}

func alertTool(t *testing.T, name string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), testenv.Tool(t, name), args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", name, args, err, out)
	}
	return string(out)
}

func alertFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func rulesPassTheirCases(t *testing.T) {
	alertTool(t, "promtool", "check", "rules", "--lint-fatal", alertRules)
	alertTool(t, "promtool", "test", "rules", alertCases)
}

func rulesAreComplete(t *testing.T) {
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert, Expr         string
				Labels, Annotations map[string]string
			}
		}
	}
	if err := yaml.Unmarshal([]byte(alertFile(t, alertRules)), &file); err != nil {
		t.Fatal(err)
	}
	cases, runbooks := alertFile(t, alertCases), alertFile(t, "../../docs/runbooks.md")
	unalerted := report.Kinds()
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			if rule.Alert == "" {
				continue
			}
			unalerted = slices.DeleteFunc(unalerted, func(k report.Kind) bool { return strings.Contains(rule.Expr, `new5m{kind="`+string(k)) })
			if !strings.Contains(cases, `{alertname="`+rule.Alert+`", severity="`+rule.Labels["severity"]+`"`) {
				t.Errorf("%s %v fires in no case", rule.Alert, rule.Labels)
			}
			if rule.Annotations["runbook_url"] != runbookURL+strings.ToLower(rule.Alert) || !strings.Contains(runbooks, "\n## "+rule.Alert+"\n") {
				t.Errorf("%s links no runbook of its own", rule.Alert)
			}
			if rule.Annotations["summary"] == "" || rule.Annotations["description"] == "" {
				t.Errorf("%s lacks its text", rule.Alert)
			}
			if strings.Contains(rule.Alert, "Stampede") && rule.Alert != "DroverStampede" {
				t.Errorf("%s would match a route for stampedes", rule.Alert)
			}
		}
	}
	if len(unalerted) > 0 {
		t.Errorf("no alert for %v", unalerted)
	}
}

func routedBySeverity(t *testing.T) {
	alertTool(t, "amtool", "check-config", alertRouting)
	for severity, receiver := range map[string]string{"critical": "on-call", "warning": "chat", "info": "nobody"} {
		alertTool(t, "amtool", "config", "routes", "test", "--config.file="+alertRouting, "--verify.receivers="+receiver, "severity="+severity)
	}
}

// delivery is an alert as a receiver got it.
type delivery struct {
	receiver            string
	Labels, Annotations map[string]string
}

// startAlertmanager runs the shipped configuration with a loopback webhook for each receiver, and without its first wait.
func startAlertmanager(t *testing.T) (server *testenv.WebServer, delivered func() []delivery) {
	t.Helper()
	var mu sync.Mutex
	var all []delivery
	webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var message struct {
			Receiver string
			Alerts   []delivery
		}
		if err := json.NewDecoder(r.Body).Decode(&message); err != nil {
			return // Alertmanager was stopped in mid-request
		}
		mu.Lock()
		defer mu.Unlock()
		for _, alert := range message.Alerts {
			alert.receiver = message.Receiver
			all = append(all, alert)
		}
	}))
	t.Cleanup(webhook.Close)
	config := regexp.MustCompile(`url: .*`).ReplaceAllString(alertFile(t, alertRouting), "url: "+webhook.URL)
	config = regexp.MustCompile(`group_wait: .*`).ReplaceAllString(config, "group_wait: 100ms")
	path := filepath.Join(t.TempDir(), "alertmanager.yml")
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	return testenv.Alertmanager(t, path), func() []delivery {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(all)
	}
}

func avalancheInhibits(t *testing.T) {
	server, _ := startAlertmanager(t)
	url := "--alertmanager.url=http://" + server.Addr
	for _, alert := range []string{
		"DroverAvalanche severity=critical instance=a",
		"DroverStampede severity=critical instance=a pattern=after-large",
		"DroverStampede severity=critical instance=a cache=other pattern=apart",
		"DroverAvalanche severity=warning instance=b",
		"DroverStampede severity=warning instance=b pattern=after-small",
		"DroverStampede severity=critical instance=b pattern=worse",
		"DroverAvalanche severity=critical instance=c scope=patterns",
		"DroverStampede severity=warning instance=c pattern=grown",
		"DroverStampede severity=critical instance=c pattern=grown",
		"DroverStampede severity=warning instance=c pattern=elsewhere",
	} {
		alertTool(t, "amtool", append([]string{url, "alert", "add"}, strings.Fields("alertname="+alert)...)...)
	}
	want := []string{"apart critical", "elsewhere warning", "grown critical", "worse critical"}
	testenv.Eventually(t, patience, "only these stampedes to be told: "+strings.Join(want, ", "), func() bool {
		_, body := get(t, server.Addr, "/api/v2/alerts?inhibited=false&filter=alertname%3DDroverStampede")
		var alerts []delivery
		if err := json.Unmarshal([]byte(body), &alerts); err != nil {
			t.Fatalf("%v in %s", err, body)
		}
		var told []string
		for _, alert := range alerts {
			told = append(told, alert.Labels["pattern"]+" "+alert.Labels["severity"])
		}
		slices.Sort(told)
		return slices.Equal(told, want)
	})
}

// stampedeReachesReceivers runs the whole chain: shop, Redis, drover, Prometheus, Alertmanager and a webhook.
func stampedeReachesReceivers(t *testing.T) {
	r := watchAttached(t)
	alertmanager, delivered := startAlertmanager(t)
	stampede := func(pattern string, rate float64, load time.Duration) shop.Workload {
		return shop.OneKey{
			Pace:   shop.Pace{Rate: rate, For: time.Second + load},
			Family: shop.Family{Pattern: pattern, Origin: shop.Memory{Latency: load}, TTL: time.Minute},
			ID:     "front", FirstTTL: 500 * time.Millisecond,
		}
	}

	prometheus := testenv.Prometheus(t, testenv.Options{Targets: []string{r.Addr()}, RuleFiles: []string{alertRules}, Alertmanager: alertmanager.Addr})
	testenv.Eventually(t, patience, "the first scrape", func() bool { return len(prometheus.Query(t, "drover_incidents_total")) > 0 })
	r.play(stampede("page:*", 300, 200*time.Millisecond), stampede("price:*", 800, time.Second))

	for pattern, receiver := range map[string]string{"page": "chat", "price": "on-call"} {
		var got delivery
		testenv.Eventually(t, patience, "an alert about "+pattern+" to reach "+receiver, func() bool {
			return slices.ContainsFunc(delivered(), func(d delivery) bool {
				got = d
				return d.receiver == receiver && d.Labels["alertname"] == "DroverStampede" && strings.HasPrefix(d.Labels["pattern"], pattern)
			})
		})
		incidents := r.Report().Incidents
		incident := incidents[slices.IndexFunc(incidents, func(i report.Incident) bool { return i.Key == pattern+":front" })]
		text := regexp.MustCompile("^([0-9]+) origin loads for the key `" + pattern + ":front` in the pattern `.+`. First fix: [a-z_]+. See " + externalURL + `(/\S+)$`).FindStringSubmatch(got.Annotations["description"])
		if text == nil || got.Labels["key"] != "" || got.Annotations["runbook_url"] != runbookURL+"droverstampede" {
			t.Fatalf("%s got %+v", receiver, got)
		}
		if status, list := get(t, r.Addr(), text[2]); status != http.StatusOK || !strings.Contains(list, incident.ID) {
			t.Errorf("%s does not lead to the incident: status %d", text[2], status)
		}
		// The alert may leave while the stampede still grows.
		if loads, _ := strconv.ParseUint(text[1], 10, 64); loads < 10 || loads > incident.OriginLoads {
			t.Errorf("%q is said of %d loads", text[0], incident.OriginLoads)
		}
	}
	for _, d := range delivered() {
		if d.receiver == "on-call" && !strings.HasPrefix(d.Labels["pattern"], "price") {
			t.Errorf("%s got %+v", d.receiver, d)
		}
	}
}
