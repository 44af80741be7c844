package render

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	goldhtml "github.com/yuin/goldmark/renderer/html"
	"golang.org/x/net/html"

	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/report"
	"github.com/drover/drover/report/findings"
)

var awkwardKeys = []string{
	"a`b", "`", "``x```", "`<b>x</b>`", "a|b", `a\|b`, " padded ", "<img src=x>", "</code></td><h1>x", "[x](/y)", "![x](/y)",
	"@team", "#12", "**x** _y_ ~~z~~", "&amp;", "one\n# two\t\x01<i>\x02",
}

// naming has key in each place that shows a key, a pattern, a query, a rule, a cache, a topic or a forwarder.
func naming(key string) *report.Report {
	r := badDay()
	r.Incidents = []report.Incident{
		{ID: "a", Kind: report.Stampede, Severity: report.Warning, Key: key, Pattern: key, Query: key, Start: at(0), End: at(1), Clients: []report.Client{{Host: "<i>[x](/y) @team"}}},
		{ID: "b", Kind: report.Avalanche, Severity: report.Critical, Pattern: key, Start: at(0)},
	}
	r.Forecasts[0].Key, r.TopKeys[0].Key, r.Patterns[0].Pattern, r.Notes[0].Pattern = key, key, key, key
	r.Queries = []report.Query{{Query: key, Pattern: key}}
	r.Mitigation = report.MitigationReport{Mode: "on", Recent: []report.Mitigation{{Key: key}}}
	r.Sources, r.BlindSpots = []report.Source{{Name: "a:1"}}, []report.BlindSpot{{Kind: report.Stampede}}
	r.Queries = append(r.Queries, report.Query{Query: key, Count: 9000, Repeats: 9000, SpanSeconds: 60, Uncached: true})
	r.BigKeys = []report.BigKey{{Key: key, Pattern: key, Bytes: 2e6, Rate: 55e6}}
	r = report.JoinCaches(map[string]*report.Report{key: r, "~last": {}})
	r.Kafka = report.KafkaReport{Topics: []report.Topic{{Name: key}}, Forwarders: []report.Forwarder{{Name: key, Cache: key}}}
	r = mask.New(mask.Full, nil, "").Report(r)
	r.Findings = findings.Of(r)
	return r
}

func parse(t *testing.T, page *bytes.Buffer) (elements, code []string) {
	t.Helper()
	root, err := html.Parse(page)
	if err != nil {
		t.Fatal(err)
	}
	for n := range root.Descendants() {
		switch {
		case n.Type == html.ElementNode:
			elements = append(elements, n.Data)
		case n.Type == html.TextNode && n.Parent.Data == "code":
			code = append(code, n.Data)
		case n.Type == html.TextNode && n.Parent.Data == "p" && strings.Contains(n.Data, "@team") && n.Parent.Parent.Data == "body":
			t.Errorf("a mention outside code: %s", n.Data)
		}
	}
	return elements, code
}

func TestKeysStayText(t *testing.T) {
	tracker := goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(goldhtml.WithUnsafe()))
	for name, render := range map[string]func(*bytes.Buffer, *report.Report) error{
		"html": func(w *bytes.Buffer, r *report.Report) error { return HTML(w, r) },
		"markdown": func(w *bytes.Buffer, r *report.Report) error {
			var source bytes.Buffer
			if err := Markdown(&source, r); err != nil {
				return err
			}
			return tracker.Convert(source.Bytes(), w)
		},
	} {
		shown := func(key string) (elements, code []string) {
			var page bytes.Buffer
			if err := render(&page, naming(key)); err != nil {
				t.Fatal(err)
			}
			return parse(t, &page)
		}
		wantElements, plainCode := shown("plain")
		want := map[string]int{"html": 52, "markdown": 38}[name] // the page also lists sources, and has names in its headings
		if n := len(only(plainCode, func(s string) bool { return s == "plain" })); n != want {
			t.Errorf("%s shows the key %d times, want %d", name, n, want)
		}
		for _, tag := range []string{"i", "script"} {
			if slices.Contains(wantElements, tag) {
				t.Errorf("%s has an element <%s>", name, tag)
			}
		}
		for _, key := range awkwardKeys {
			elements, code := shown(key)
			if !slices.Equal(elements, wantElements) {
				t.Errorf("%s: %q changes the elements to %v", name, key, elements)
				continue
			}
			for n, was := range plainCode {
				if was == "plain" && code[n] != mask.Escape(key) && code[n] != mask.Printable(key) {
					t.Errorf("%s: %q shows as %q", name, key, code[n])
				}
			}
		}
	}
}
