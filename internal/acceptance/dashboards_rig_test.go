package acceptance

import (
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/drover/drover/internal/testenv"
)

// board is what the tests read of a dashboard's file.
type board struct {
	Title  string
	Panels []struct {
		Title       string
		Targets     []struct{ RefID, Expr string }
		FieldConfig struct {
			Defaults struct {
				Mappings []struct {
					Options map[string]struct{ Text string }
				}
			}
		}
	}
	Annotations struct{ List []struct{ Name, Expr string } }
	Templating  struct {
		List []struct{ Type, Name, Query, AllValue string }
	}
}

func readBoards(t *testing.T) (overview, drillDown board) {
	t.Helper()
	for name, into := range map[string]*board{"overview.json": &overview, "pattern.json": &drillDown} {
		text, err := os.ReadFile(filepath.Join("..", "..", "dashboards", name))
		if err != nil {
			t.Fatal(err)
		}
		if err := json.Unmarshal(text, into); err != nil || len(into.queries()) == 0 {
			t.Fatalf("%s has no queries: %v", name, err)
		}
	}
	return overview, drillDown
}

// queries returns those of the panels and annotations, by a name such as "Top keys/A".
func (b board) queries() map[string]string {
	queries := map[string]string{}
	for _, p := range b.Panels {
		for _, target := range p.Targets {
			queries[p.Title+"/"+target.RefID] = target.Expr
		}
	}
	for _, a := range b.Annotations.List {
		queries[a.Name+"/marks"] = a.Expr
	}
	return queries
}

// verdict returns what the overview's first panel says, if anything.
func (b board) verdict(t *testing.T, prometheus *testenv.WebServer, c choices) string {
	t.Helper()
	panel := b.Panels[1]
	got := prometheus.Query(t, c.fill(panel.Targets[0].Expr))
	if len(got) != 1 {
		return ""
	}
	return panel.FieldConfig.Defaults.Mappings[0].Options[strconv.Itoa(int(got[0].Value))].Text
}

// choices are the values chosen for each variable. Nil is All, where that is the wildcard.
type choices map[string][]string

// fill substitutes variables as Grafana does: the format `regex` escapes once, and the Prometheus
// data source's own format doubles each backslash of that.
func (c choices) fill(query string) string {
	pairs := []string{"$__rate_interval", "4s", "$__range_s", "3600", "$__range", "3600s"}
	for name, values := range c {
		var escaped []string
		for _, value := range values {
			escaped = append(escaped, strings.ReplaceAll(regexp.QuoteMeta(value), "/", `\/`))
		}
		regex := "(" + strings.Join(escaped, "|") + ")"
		if values == nil {
			regex = ".*"
		}
		pairs = append(pairs, "${"+name+":regex}", regex, "$"+name, strings.ReplaceAll(regex, `\`, `\\`))
	}
	return strings.NewReplacer(pairs...).Replace(query)
}

var labelValues = regexp.MustCompile(`^label_values\((.+), (\w+)\)$`)

// chooseAll runs the variables' queries in turn, and chooses all that each offers.
func (b board) chooseAll(t *testing.T, prometheus *testenv.WebServer) choices {
	t.Helper()
	c := choices{}
	for _, v := range b.Templating.List {
		if v.Type == "datasource" {
			continue
		}
		call := labelValues.FindStringSubmatch(v.Query)
		if call == nil {
			t.Fatalf("$%s: cannot read %s", v.Name, v.Query)
		}
		_, body := get(t, prometheus.Addr, "/api/v1/label/"+call[2]+"/values?match[]="+url.QueryEscape(c.fill(call[1])))
		var answer struct {
			Status string
			Data   []string
		}
		if err := json.Unmarshal([]byte(body), &answer); err != nil || answer.Status != "success" {
			t.Fatalf("$%s: %v %s", v.Name, err, body)
		}
		if c[v.Name] = answer.Data; v.AllValue == ".*" {
			c[v.Name] = nil
		}
	}
	return c
}
