package exporter

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/internal/history"
	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/report"
	"github.com/drover/drover/report/advice"
	"github.com/drover/drover/report/findings"
)

// stage is a drover whose reports a test writes.
type stage struct {
	http.Handler
	past *history.History
	// next is what publish shows.
	next   report.Report
	latest atomic.Pointer[report.Report]
	staged int
}

func newStage(t *testing.T, o Options) *stage {
	t.Helper()
	s := &stage{past: history.NewMemory()}
	s.next = report.Report{Rolling: true, Sources: []report.Source{{Name: "redis:6379", Up: true, SeesMisses: true}}, Storage: report.StorageStatus{Enabled: true}}
	s.publish()
	o.Report, o.History, o.Logger = s.latest.Load, s.past, slog.New(slog.DiscardHandler)
	var err error
	if s.Handler, err = NewHandler(o); err != nil {
		t.Fatal(err)
	}
	return s
}

// add stages an incident that began some time ago and took a second. It can be changed until the next one is added.
func (s *stage) add(kind report.Kind, key string, loads uint64, ago time.Duration) *report.Incident {
	start, counts := time.Now().Add(-ago), []uint32{1, 2, 1, uint32(loads), 3, 1}
	prefix, _, _ := strings.Cut(key, ":")
	i := report.Incident{
		ID: fmt.Sprint("id", s.staged), Kind: kind, Severity: report.Warning, Cause: report.CauseExpiry, Key: key, Pattern: prefix + ":*", Start: start, End: start.Add(time.Second),
		OriginLoads: loads, Hosts: 6, LoadSeconds: 0.4, TTLSeconds: 300, ReadRate: 900,
		Timeline: &report.Timeline{Start: start.Add(-3 * time.Second), StepSeconds: 1, Reads: counts, Misses: counts, Fills: counts},
	}
	if kind == report.Penetration {
		i.Key, i.DistinctKeys = "", loads
	}
	if loads >= 500 {
		i.Severity = report.Critical
	}
	i.Advice = advice.For(&i)
	s.staged, s.next.Incidents = s.staged+1, append(s.next.Incidents, i)
	return &s.next.Incidents[len(s.next.Incidents)-1]
}

func (s *stage) publish() {
	s.next.End = time.Now()
	r := mask.New(mask.Full, nil, "").Report(&s.next)
	r.Findings = findings.Of(r)
	slices.SortStableFunc(r.Incidents, report.ByStart)
	s.past.Report(r, r.End)
	s.latest.Store(r)
}

// restart leaves the incidents to the history.
func (s *stage) restart() {
	s.publish()
	s.next.Incidents = nil
	s.publish()
}

func TestIncidentsAPI(t *testing.T) {
	s := newStage(t, Options{})
	if got := request(s, http.MethodGet, apiListPath).Body.String(); got != `{"incidents":[],"total":0}`+"\n" {
		t.Errorf("an empty history gives %s", got)
	}
	s.add(report.Stampede, "menu:1", 900, 50*time.Hour)
	s.add(report.HotKey, "a b&c:1", 0, 3*time.Hour).Cache = "shop"
	s.add(report.Stampede, "menu:2", 40, time.Hour)
	s.add(report.HotKey, "config:1", 0, time.Minute).Standing = true
	s.restart()
	list := func(query string) (ids string, page report.IncidentPage) {
		if w := request(s, http.MethodGet, apiListPath+"?"+query); w.Code != http.StatusOK || json.Unmarshal(w.Body.Bytes(), &page) != nil {
			t.Fatalf("%s: %d %s", query, w.Code, w.Body)
		}
		for _, i := range page.Incidents {
			ids += strings.TrimPrefix(i.ID, "id")
		}
		return ids, page
	}
	_, first := list("limit=3")
	for query, want := range map[string]string{
		"kind=&pattern=&cache=&severity=&since=&until=": "3210", "kind=Hot-Key": "31", "severity=CRITICAL": "0", "pattern=menu:*": "20", "cache=shop": "1",
		"q=B%26C": "1", "standing=true": "3", "standing=false&since=1d": "21", "until=2h": "10", "limit=3": "321", "after=" + url.QueryEscape(first.Next): "0",
	} {
		if got, _ := list(query); got != want {
			t.Errorf("%s gives %s, want %s", query, got, want)
		}
	}
	for query, want := range map[string]string{
		"kind=storm": "hot_key, stampede", "severity=high": "warning or critical", "since=yesterday": "2027-01-04T03:00:00Z", "until=20270104": "Unix seconds", "since=NaN": "Unix seconds",
		"limit=0": "1 to 1000", "standing=maybe": "true or false", "after=2": "next", "since=1h&until=2h": "swap", "q=100%": "%25", "kind=stampede&kind=hot_key": "once",
	} {
		for _, path := range []string{apiListPath, listPath} {
			if w := request(s, http.MethodGet, path+"?"+query); w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), want) {
				t.Errorf("%s?%s: %d, want 400 with %q", path, query, w.Code, want)
			}
		}
	}
	var one report.Incident
	if err := json.Unmarshal(request(s, http.MethodGet, apiListPath+"/id0").Body.Bytes(), &one); err != nil || one.Key != "menu:1" || one.Timeline == nil {
		t.Errorf("one incident: %+v, %v", one, err)
	}
	for _, path := range []string{apiListPath + "/gone", listPath + "/gone", "/?incident=gone"} {
		if w := request(s, http.MethodGet, path); w.Code != http.StatusNotFound || !strings.Contains(w.Body.String(), "left the history") {
			t.Errorf("%s: %d", path, w.Code)
		}
	}
}

func TestTimesAsPeopleWriteThem(t *testing.T) {
	want := time.Date(2027, 1, 4, 3, 0, 0, 0, time.UTC)
	for _, s := range []string{
		"2027-01-04T03:00:00Z", "2027-01-04t03:00:00.000z", "2027-01-04T04:00:00+01:00", "2027-01-04T04:00:00 01:00", "2027-01-04 04:00:00+01:00", "2027-01-04 03:00:00 UTC",
		"2027-01-04 03:00", "2027-01-04T03:00", "2027-01-04", "1799031600", "1799031600000", "36h", "1d12h", "-36h", "now-36h",
	} {
		if got, ok := parseTime(s, want.Add(36*time.Hour), 3*time.Hour); !ok || !got.Equal(want) {
			t.Errorf("%q is read as %v, %v", s, got, ok)
		}
	}
}

func FuzzFilter(f *testing.F) {
	f.Add("kind=stampede&since=1d&until=2027-01-04T04:00:00+01:00&limit=5&after=1_a")
	f.Fuzz(func(t *testing.T, query string) {
		_, got, err := parseFilter(query, time.Unix(2e9, 0))
		if err == nil && (got.Limit < 0 || got.Limit > maxLimit || got.Kind != "" && !slices.Contains(report.Kinds(), got.Kind)) {
			t.Errorf("%q is taken as %+v", query, got)
		}
	})
}

func TestMetricsKeepAnyPathAndRoutesAnyPrefix(t *testing.T) {
	for _, metrics := range []string{listPath, listPath + "/metrics", apiListPath, "/drover/metrics"} {
		for _, prefix := range []string{"", "/drover", listPath, "/a%20b/api"} {
			s := newStage(t, Options{TelemetryPath: metrics, ExternalURL: "https://example.com" + prefix})
			s.add(report.Stampede, "menu:1", 900, time.Hour)
			s.publish()
			wants := map[string]string{prefix + metrics: "# TYPE drover_", prefix + "/": "<h1><a", prefix + "/incidents/": "1 incident <", prefix + "/incidents/id0": "Other times"}
			wants[metrics], wants["/incidents/id0"], wants[prefix+apiListPath+"/"] = "# TYPE drover_", `data-link="https://example.com`+prefix+`/incidents/id0"`, `"total":1`
			if prefix == "" {
				wants["/incidents/id0"] = "Other times"
			}
			for path, want := range wants {
				if w := request(s, http.MethodGet, path); w.Code != http.StatusOK || !strings.Contains(w.Body.String(), want) {
					t.Errorf("with metrics at %s and the prefix %q, %s gives %d and lacks %s", metrics, prefix, path, w.Code, want)
				}
			}
		}
	}
}
