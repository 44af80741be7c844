package main

import (
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/google/go-cmp/cmp"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	"github.com/drover/drover/internal/config"
	"github.com/drover/drover/internal/testenv"
)

const root = "../.."

// page is what the tests check of a Markdown file.
type page struct {
	text                  string
	links, anchors, spans []string
	blocks                map[string][]string // by language
}

// manual returns the pages by their paths from the repository's root.
func manual(t *testing.T) map[string]page {
	t.Helper()
	pages := map[string]page{}
	for _, dir := range []string{".", "docs"} {
		for _, entry := range must(os.ReadDir(filepath.Join(root, dir)))(t) {
			if name := filepath.Join(dir, entry.Name()); filepath.Ext(name) == ".md" {
				pages[filepath.ToSlash(name)] = parsePage(must(os.ReadFile(filepath.Join(root, name)))(t))
			}
		}
	}
	return pages
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

var notInAnchors = regexp.MustCompile(`[^\pL\pN_ -]`) // as GitHub has it

func parsePage(source []byte) page {
	p := page{text: string(source), blocks: map[string][]string{}}
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.Link:
			p.links = append(p.links, string(node.Destination))
		case *ast.Image:
			p.links = append(p.links, string(node.Destination))
		case *ast.Heading:
			title := notInAnchors.ReplaceAllString(string(node.Lines().Value(source)), "")
			p.anchors = append(p.anchors, strings.ToLower(strings.ReplaceAll(title, " ", "-")))
		case *ast.CodeSpan:
			var span []byte
			for part := node.FirstChild(); part != nil; part = part.NextSibling() {
				span = append(span, part.(*ast.Text).Value(source)...)
			}
			p.spans = append(p.spans, string(span))
		case *ast.FencedCodeBlock:
			language := string(node.Language(source))
			p.blocks[language] = append(p.blocks[language], string(node.Lines().Value(source)))
		}
		return ast.WalkContinue, nil
	})
	return p
}

func TestManualLinksResolve(t *testing.T) {
	t.Parallel()
	pages := manual(t)
	for name, p := range pages {
		if base, isDoc := strings.CutPrefix(name, "docs/"); isDoc && base != "README.md" && !slices.Contains(pages["docs/README.md"].links, base) {
			t.Errorf("the index lacks %s", base)
		}
		for _, written := range p.links {
			link := must(url.Parse(written))(t)
			if link.IsAbs() {
				continue
			}
			target := name
			if link.Path != "" {
				target = filepath.ToSlash(filepath.Join(filepath.Dir(name), link.Path))
			}
			if _, err := os.Stat(filepath.Join(root, target)); err != nil {
				t.Errorf("%s: %v", name, err)
			} else if link.Fragment != "" && !slices.Contains(pages[target].anchors, link.Fragment) {
				t.Errorf("%s: no heading for %s", name, written)
			}
		}
	}
}

func TestManualYAMLLoads(t *testing.T) {
	t.Parallel()
	forPrometheus := regexp.MustCompile(`(?m)^(scrape_configs|rule_files):`)
	loaded := 0
	for name, p := range manual(t) {
		for _, example := range slices.Concat(p.blocks["yaml"], p.blocks["yml"]) {
			loaded++
			if !forPrometheus.MatchString(example) {
				if _, err := config.Parse(name, []byte(example)); err != nil {
					t.Errorf("%v\n%s", err, example)
				}
				continue
			}
			dir := t.TempDir()
			if err := os.CopyFS(filepath.Join(dir, "alerts"), os.DirFS(filepath.Join(root, "alerts"))); err != nil {
				t.Fatal(err)
			}
			file := filepath.Join(dir, "prometheus.yml")
			writeFile(t, file, []byte(example))
			if out, err := exec.CommandContext(t.Context(), testenv.Tool(t, "promtool"), "check", "config", file).CombinedOutput(); err != nil {
				t.Errorf("%s: %v\n%s", name, err, out)
			}
		}
	}
	if loaded == 0 {
		t.Error("no example was found")
	}
}

var codeSpan = regexp.MustCompile("`([^`]+)`")

func spansIn(cell string) (spans []string) {
	for _, match := range codeSpan.FindAllStringSubmatch(cell, -1) {
		spans = append(spans, match[1])
	}
	return spans
}

func TestManualHoldsExactlyTheFlags(t *testing.T) {
	t.Parallel()
	documented := map[string]string{} // from "run --keys" to its default
	for line := range strings.Lines(manual(t)["docs/configuration.md"].text) {
		if !strings.HasPrefix(line, "| `--") {
			continue
		}
		cells := strings.Split(line, "|")
		commands := strings.Replace(strings.TrimSpace(cells[2]), "all but demo", "doctor, analyze, run, forward", 1)
		for command := range strings.SplitSeq(commands, ", ") {
			for _, flag := range spansIn(cells[1]) {
				documented[command+" "+flag] = documentedDefault(cells[3], command)
			}
		}
	}
	actual := map[string]string{}
	for _, command := range newParser(t.Context(), new(cli)).Model.Children {
		for _, flag := range command.Flags {
			actual[command.Name+" --"+flag.Name] = actualDefault(flag)
		}
	}
	if diff := cmp.Diff(actual, documented); diff != "" {
		t.Errorf("flags and their defaults (-drover +docs/configuration.md):\n%s", diff)
	}
}

// documentedDefault reads a cell such as "`info`; `warn` for analyze". Words alone describe no value.
func documentedDefault(cell, command string) (value string) {
	for n, clause := range strings.Split(strings.TrimSpace(cell), "; ") {
		if clause == "off" {
			return "false"
		}
		if spans := spansIn(clause); len(spans) > 0 && (n == 0 || strings.HasSuffix(clause, " for "+command)) {
			value = spans[0]
		}
	}
	return value
}

// A default that depends on other flags is in the help, where the parser cannot apply it.
var defaultInHelp = regexp.MustCompile(`Default: (\d[\d.:]*\d|main)\b`)

func actualDefault(flag *kong.Flag) string {
	if match := defaultInHelp.FindStringSubmatch(flag.Help); match != nil {
		return match[1]
	}
	if flag.IsBool() && !flag.HasDefault {
		return "false"
	}
	return flag.Default
}

// Prose names commands and flags without their values, so only the names can be checked.
func TestManualNamesOnlyWhatExists(t *testing.T) {
	t.Parallel()
	model := newParser(t.Context(), new(cli)).Model
	flags := map[string][]string{} // by command, and under "" those of any
	for _, command := range model.Children {
		for _, flag := range slices.Concat(command.Flags, model.Flags) {
			flags[command.Name] = append(flags[command.Name], "--"+flag.Name)
		}
		flags[""] = append(flags[""], flags[command.Name]...)
	}
	ours := regexp.MustCompile(`^drover\s|^--[a-z-]+\.`) // other programs' flags have no dot
	for name, p := range manual(t) {
		for _, span := range p.spans {
			if !ours.MatchString(span) {
				continue
			}
			words, command := strings.Fields(span), ""
			if words[0] == "drover" && !strings.HasPrefix(words[1], "-") {
				command = words[1]
			}
			if flags[command] == nil {
				t.Errorf("%s: `%s` is no command", name, span)
			}
			for _, word := range words {
				flag, _, _ := strings.Cut(word, "=")
				matches := func(known string) bool { return must(filepath.Match(flag, known))(t) }
				if strings.HasPrefix(flag, "--") && !slices.ContainsFunc(flags[command], matches) {
					t.Errorf("%s: `%s` has an unknown flag", name, span)
				}
			}
		}
	}
}
