// Package config reads the YAML file of thresholds, named patterns, null markers and mitigation rules.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/drover/drover/collector/querylog/fingerprint"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/detector/keyshape"
	"github.com/drover/drover/internal/mitigate"
	"github.com/drover/drover/report"
)

const (
	maxFileSize = 1 << 20
	maxPatterns = 256
	maxMuted    = 256
)

// placeholder matches {id}, and a glob's escapes so that \{ stays a brace.
var placeholder = regexp.MustCompile(`\\.|\{[A-Za-z_]\w*\}`)

// Config is the content of the file, with defaults for what it leaves out.
type Config struct {
	Thresholds detector.Thresholds
	// Patterns and NullMarkers include the markers that the rules write.
	Patterns    []detector.NamedPattern
	NullMarkers []string
	// MutedQueries are folded as the log's statements are.
	MutedQueries []string
	Mitigation   mitigate.Config
}

// Load reads the file at path. With no path it returns the defaults.
func Load(path string) (*Config, error) {
	if path == "" {
		return Parse(path, nil)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%w; check --config.file", err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return nil, fmt.Errorf("%w; check --config.file", err)
	}
	if len(content) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than 1 MiB; check that --config.file names drover's YAML file", path)
	}
	return Parse(path, content)
}

// syntaxHint names what pasting from a page or a chat leaves behind, which the parser's message does not.
func syntaxHint(content []byte) string {
	for i, line := range strings.Split(string(content), "\n") {
		text := strings.TrimLeft(line, " ")
		switch {
		case strings.HasPrefix(text, "```"):
			return fmt.Sprintf("line %d is a Markdown fence: remove it", i+1)
		case strings.HasPrefix(text, "\t"):
			return fmt.Sprintf("line %d is indented with a tab: use spaces", i+1)
		case strings.HasPrefix(text, "\u00a0"), strings.Contains(text, ":\u00a0"):
			return fmt.Sprintf("line %d holds a no-break space: type a plain one", i+1)
		}
	}
	return "check the indentation, and put quotes around globs"
}

// Parse reads the content of a file. Errors begin with its name and the line.
func Parse(name string, content []byte) (*Config, error) {
	c := &Config{Thresholds: detector.DefaultThresholds()}
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	for seen := false; ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return c, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s is not valid YAML: %s; %s", name, strings.TrimPrefix(err.Error(), "yaml: "), syntaxHint(content))
		}
		root := value{file: name}.child("", document.Content[0])
		if root.isNull() {
			continue
		}
		if seen {
			return nil, root.errorf("a second YAML document starts here; merge it into the first")
		}
		seen = true
		if err := c.read(root); err != nil {
			return nil, err
		}
	}
}

func (c *Config) read(root value) error {
	avalanche := field{"avalanche", mapping(field{"keys", count(&c.Thresholds.AvalancheKeys, 2)})} // of the whole cache, so in no pattern
	return root.mapping(
		field{"thresholds", thresholds(&c.Thresholds, avalanche)}, // first, because patterns inherit them
		field{"patterns", list(c.readPattern)},
		field{"null_markers", mapping(field{"values", list(func(v value) error {
			c.NullMarkers = append(c.NullMarkers, "")
			return text(&c.NullMarkers[len(c.NullMarkers)-1])(v)
		})}, field{"keys", list(c.readMarkerKey)})},
		field{"muted_queries", list(c.readMutedQuery)},
		field{"mitigation", c.readMitigation},
	)
}

func (c *Config) readPattern(v value) error {
	p := detector.NamedPattern{Thresholds: c.Thresholds}
	err := v.mapping(field{"match", text(&p.Match)}, field{"name", text(&p.Name)}, field{"use", use(&p.Use)},
		field{"keys", wholeKeys(&p.WholeKeys)}, field{"query", query(&p.Query)}, field{"thresholds", thresholds(&p.Thresholds)})
	if err != nil {
		return err
	}
	if p.Name == "" {
		p.Name = p.Match
	}
	switch {
	case p.Match == "":
		return v.errorf(`%s needs a match, a Redis glob such as "product:*"`, v.path)
	case p.Name == report.OverflowPattern:
		return v.errorf("the name %q is drover's own; choose another", p.Name)
	case len(c.Patterns) == maxPatterns:
		return v.errorf("more than %d patterns; name only those that drover does not learn by itself", maxPatterns)
	}
	for n, earlier := range c.Patterns {
		if earlier.Match == p.Match {
			return v.errorf("patterns[%d] already matches %q; merge the two", n, p.Match)
		}
		if earlier.Name == p.Name {
			return v.errorf("patterns[%d] is already named %q; choose another name", n, p.Name)
		}
	}
	c.Patterns = append(c.Patterns, p)
	return nil
}

func (c *Config) readMutedQuery(v value) error {
	if len(c.MutedQueries) == maxMuted {
		return v.errorf("more than %d muted queries; a part that several share mutes them all", maxMuted)
	}
	c.MutedQueries = append(c.MutedQueries, "")
	return query(&c.MutedQueries[len(c.MutedQueries)-1])(v)
}

func (c *Config) readMarkerKey(v value) error {
	var written string
	if err := text(&written)(v); err != nil {
		return err
	}
	glob := placeholder.ReplaceAllStringFunc(written, func(found string) string {
		if found[0] == '{' {
			return "*"
		}
		return found
	})
	if v.isNull() || !strings.ContainsAny(glob, "*?[") || strings.TrimFunc(glob, isWildcardOrSeparator) == "" {
		return v.mustBe(`the shape of the markers' keys, with fixed text and an id, such as "product:null:{id}"`)
	}
	return c.addMarkerKeys(v, glob)
}

// addMarkerKeys puts a pattern of null markers ahead of the others, one of which may match it too.
func (c *Config) addMarkerKeys(v value, glob string) error {
	switch {
	case slices.ContainsFunc(c.Patterns, func(p detector.NamedPattern) bool { return p.Match == glob || p.Name == glob }):
		return v.errorf("%q is already listed under patterns or null_markers.keys; keep one", glob)
	case len(c.Patterns) == maxPatterns:
		return v.errorf("more than %d patterns and marker keys; name only those that drover does not learn by itself", maxPatterns)
	}
	markers := 0
	for markers < len(c.Patterns) && c.Patterns[markers].Use == detector.UseMarkers {
		markers++
	}
	c.Patterns = slices.Insert(c.Patterns, markers, detector.NamedPattern{Match: glob, Name: glob, Use: detector.UseMarkers, Thresholds: c.Thresholds})
	return nil
}

func isWildcardOrSeparator(r rune) bool {
	return strings.ContainsRune("*?"+keyshape.PrefixEnds, r) || unicode.IsSpace(r)
}

func wholeKeys(to *bool) reader {
	return func(v value) error {
		var mode string
		if err := text(&mode)(v); err != nil || mode != "masked" && mode != "full" {
			return v.mustBe("masked or full")
		}
		*to = mode == "full"
		return nil
	}
}

// query takes a statement or a part of one, and folds it as the log's statements are.
func query(to *string) reader {
	return func(v value) error {
		var sql string
		if err := text(&sql)(v); err != nil {
			return err
		}
		dialect := fingerprint.PostgreSQL
		if strings.Contains(sql, "`") || strings.Contains(sql, `\'`) {
			dialect = fingerprint.MySQL
		}
		folded, closed := fingerprint.Part(dialect, sql)
		// The text is not quoted back, as it may hold a literal.
		if !closed || v.isNull() || !strings.ContainsFunc(folded, unicode.IsLetter) {
			return v.errorf(`%s must be a statement or a part of one, with its quotes closed, such as "FROM products WHERE id = ?"`, v.path)
		}
		*to = folded
		return nil
	}
}

func use(to *detector.Use) reader {
	return func(v value) error {
		switch strings.ToLower(v.node.Value) {
		case "cache":
			*to = detector.UseCache
		case "other":
			*to = detector.UseOther
		default:
			return v.mustBe("cache or other; leave it out to have it learned")
		}
		return nil
	}
}

func thresholds(t *detector.Thresholds, more ...field) reader {
	return mapping(append([]field{
		{"hot_key", mapping(field{"rate", rate(&t.HotKeyRate)}, field{"for", duration(&t.HotKeyFor)})},
		{"stampede", mapping(field{"loads", count(&t.StampedeLoads, 2)})},
		{"synchronized_expiry", mapping(field{"keys", count(&t.WaveKeys, 2)})},
		{"penetration", mapping(field{"rate", rate(&t.ScanRate)}, field{"for", duration(&t.ScanFor)})},
		{"popular_rate", rate(&t.PopularRate)},
		{"critical_seconds", amount(&t.CriticalSeconds, "a number of seconds")},
		{"critical_loads", count(&t.CriticalLoads, 1)},
	}, more...)...)
}
