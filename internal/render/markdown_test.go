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

	"github.com/drover/drover/detector"
	"github.com/drover/drover/internal/mask"
)

var awkwardKeys = []string{
	"a`b", "`", "``x```", "`<b>x</b>`", "a|b", `a\|b`, " padded ", "<img src=x>", "</code></td><h1>x", "[x](/y)", "![x](/y)",
	"@team", "#12", "**x** _y_ ~~z~~", "&amp;", "one\n# two\t\x01<i>\x02",
}

// naming has key in each place that shows a key, a pattern, a query, a rule, a cache, a topic or a forwarder.
func naming(key string) *detector.Report {
	r := badDay()
	r.Incidents = []detector.Incident{
		{ID: "a", Kind: detector.Stampede, Severity: detector.Warning, Key: key, Pattern: key, Query: key, Start: at(0), End: at(1), Clients: []detector.Client{{Host: "<i>[x](/y) @team"}}},
		{ID: "b", Kind: detector.Avalanche, Severity: detector.Critical, Pattern: key, Start: at(0)},
	}
	r.Forecasts[0].Key, r.TopKeys[0].Key, r.Patterns[0].Pattern, r.Notes[0].Pattern = key, key, key, key
	r.Queries = []detector.Query{{Query: key, Pattern: key}}
	r.Mitigation = detector.MitigationReport{Mode: "on", Recent: []detector.Mitigation{{Key: key}}}
	r.Sources, r.BlindSpots = []detector.Source{{Name: "a:1"}}, []detector.BlindSpot{{Kind: detector.Stampede}}
	r = detector.JoinCaches(map[string]*detector.Report{key: r, "~last": {}})
	r.Kafka = detector.KafkaReport{Topics: []detector.Topic{{Name: key}}, Forwarders: []detector.Forwarder{{Name: key, Cache: key}}}
	return mask.New(mask.Full, nil, "").Report(r)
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
	for name, render := range map[string]func(*bytes.Buffer, *detector.Report) error{
		"html": func(w *bytes.Buffer, r *detector.Report) error { return HTML(w, r) },
		"markdown": func(w *bytes.Buffer, r *detector.Report) error {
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
		want := map[string]int{"html": 27, "markdown": 26}[name] // only the page lists sources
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
