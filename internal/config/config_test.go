package config

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/collector/querylog/fingerprint"
	"github.com/drover/drover/detector"
)

func TestPatternsInheritThresholds(t *testing.T) {
	const file = `
patterns:
  - match: "product:*"
    name: products
    use: cache
    thresholds: &strict
      stampede: {loads: 3}
  - match: "cart:*"
    use: Other
    thresholds: {<<: *strict, critical_loads: 7}
thresholds:
  hot_key: {rate: 2_500, for: 5s}
  synchronized_expiry: {keys: 50}
  penetration: {rate: 7.5, for: 30s}
  avalanche: {keys: 99}
  popular_rate: 5
null_markers:
  keys: ["product:null:{id}", '\{shop}:none:*']
  values: [null, 0, "", NONE, !!binary gAROLg==]
muted_queries: ["FROM jobs WHERE state = 'new'"]
`
	top := detector.Thresholds{HotKeyRate: 2500, HotKeyFor: 5 * time.Second, StampedeLoads: 10, WaveKeys: 50, ScanRate: 7.5, ScanFor: 30 * time.Second, AvalancheKeys: 99, PopularRate: 5, CriticalSeconds: 30, CriticalLoads: 500}
	products, carts := top, top
	products.StampedeLoads, carts.StampedeLoads, carts.CriticalLoads = 3, 3, 7
	want := &Config{
		Thresholds: top,
		Patterns: []detector.NamedPattern{
			{Match: "product:null:*", Name: "product:null:*", Use: detector.UseMarkers, Thresholds: top},
			{Match: `\{shop}:none:*`, Name: `\{shop}:none:*`, Use: detector.UseMarkers, Thresholds: top},
			{Match: "product:*", Name: "products", Use: detector.UseCache, Thresholds: products},
			{Match: "cart:*", Name: "cart:*", Use: detector.UseOther, Thresholds: carts},
		},
		NullMarkers:  []string{"null", "0", "", "NONE", "\x80\x04N."},
		MutedQueries: []string{"FROM jobs WHERE state = ?"},
	}
	for _, saved := range []string{file, "\ufeff" + strings.ReplaceAll(file, "\n", "\r\n"), "---" + file + "---\n"} {
		got, err := Parse("drover.yml", []byte(saved))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%v\n%s", err, diff)
		}
	}
}

func TestAStatedQueryIsPartOfTheLoggedOne(t *testing.T) {
	const logged = "SELECT name FROM products WHERE shop IN (1, 2) AND id = 'secret'"
	shape := fingerprint.New(fingerprint.PostgreSQL).Fingerprint([]byte(logged), nil).Query.Text
	parse := func(stated string) (*Config, error) {
		return Parse("drover.yml", []byte("patterns:\n  - match: p*\n    query: |\n      "+stated+"\n"))
	}
	for _, stated := range []string{
		logged, shape, "products", "from  products", "AND id = $2",
		"SELECT name\n      FROM products WHERE shop IN ($1, $2, $3) AND id = $4;",
		"/* page */ SELECT name FROM products WHERE shop IN (?, ?) AND id = ?",
	} {
		if c, err := parse(stated); err != nil {
			t.Error(err)
		} else if got := c.Patterns[0].Query; got == "" || !strings.Contains(strings.ToLower(shape), strings.ToLower(got)) {
			t.Errorf("%q gives %q, which is not in %q", stated, got, shape)
		}
	}
	for _, stated := range []string{"", "42", "id = 'secret"} {
		if _, err := parse(stated); err == nil || !strings.Contains(err.Error(), "patterns[0].query") || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q gives %v", stated, err)
		}
	}
}

func TestEmptyFilesGiveTheDefaults(t *testing.T) {
	for _, file := range []string{"", "\ufeff", "# nothing\n", "---\n", "thresholds:\npatterns:\nnull_markers:\n"} {
		got, err := Parse("drover.yml", []byte(file))
		if diff := cmp.Diff(&Config{Thresholds: detector.DefaultThresholds()}, got); err != nil || diff != "" {
			t.Errorf("%q: %v\n%s", file, err, diff)
		}
	}
}

func TestMistakes(t *testing.T) {
	for file, want := range map[string]string{
		"\ntreshold: 1":                                `f:2: unknown field "treshold" in the file; the valid fields are thresholds, patterns, null_markers, muted_queries, mitigation`,
		"thresholds:\n  hot_key:\n    rat: 1":          `f:3: unknown field "rat" in thresholds.hot_key; the valid fields are rate, for`,
		"patterns:\n- match: a\n  glob: b":             `f:3: unknown field "glob" in patterns[0]; the valid fields are match, name, use, keys, query, thresholds`,
		"null_markers: {<<: {value: a}}":               `f:1: unknown field "value" merged into null_markers; the valid fields are values, keys`,
		"patterns: [{match: a, use: lock}]":            `f:1: patterns[0].use must be cache or other; leave it out to have it learned`,
		"null_markers: {keys: ['{a}:{id}']}":           `f:1: null_markers.keys[0] must be the shape of the markers' keys, with fixed text and an id, such as "product:null:{id}"`,
		"null_markers: {keys: ['a:null:']}":            `f:1: null_markers.keys[0] must be the shape of the markers' keys, with fixed text and an id, such as "product:null:{id}"`,
		"null_markers: {keys: ['n:{id}', 'n:*']}":      `f:1: "n:*" is already listed under patterns or null_markers.keys; keep one`,
		"patterns:\npatterns:":                         `f:2: "patterns" appears twice in the file; keep one`,
		"hello":                                        `f:1: the file must be a mapping with the fields thresholds, patterns, null_markers, muted_queries, mitigation`,
		"thresholds: {stampede: 5}":                    `f:1: thresholds.stampede must be a mapping with the fields loads`,
		"thresholds: {stampede: {loads: 1}}":           `f:1: thresholds.stampede.loads must be a whole number from 2 to 1000000000`,
		"thresholds: {critical_loads: 2.5}":            `f:1: thresholds.critical_loads must be a whole number from 1 to 1000000000`,
		"thresholds: {hot_key: {rate: 100/s}}":         `f:1: thresholds.hot_key.rate must be a number a second from 1 to 1000000000, with no unit`,
		"thresholds: {hot_key: {rate: NaN}}":           `f:1: thresholds.hot_key.rate must be a number a second from 1 to 1000000000, with no unit`,
		"thresholds: {penetration: {rate: 0}}":         `f:1: thresholds.penetration.rate must be a number a second from 1 to 1000000000, with no unit`,
		"thresholds: {hot_key: {for: 5}}":              `f:1: thresholds.hot_key.for must be a duration with a unit, such as 2s, above 0 and at most 30s`,
		"patterns: {match: a}":                         `f:1: patterns must be a list, with "- " before each item`,
		"patterns:\n- name: a":                         `f:2: patterns[0] needs a match, a Redis glob such as "product:*"`,
		"patterns:\n- match: [ab]":                     `f:2: patterns[0].match must be text; put it in quotes`,
		"patterns:\n- match: a\n- match: a":            `f:3: patterns[0] already matches "a"; merge the two`,
		"patterns:\n- match: a\n- {match: b, name: a}": `f:3: patterns[0] is already named "a"; choose another name`,
		"patterns:\n- {match: a, name: (other)}":       `f:2: the name "(other)" is drover's own; choose another`,
		"null_markers: {values: [!!binary '?']}":       `f:1: null_markers.values[0] must be base64 after !!binary`,
		"patterns:\n---\nthresholds:":                  `f:3: a second YAML document starts here; merge it into the first`,
		"thresholds:\n\thot_key:":                      `f is not valid YAML: line 2: found character that cannot start any token; line 2 is indented with a tab: use spaces`,
	} {
		if _, err := Parse("f", []byte(file)); err == nil || err.Error() != want {
			t.Errorf("%q:\n got %v\nwant %s", file, err, want)
		}
	}
}

func TestTheManualsExampleIsValid(t *testing.T) {
	manual, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	_, example, _ := strings.Cut(string(manual), "```yaml")
	example, _, _ = strings.Cut(example, "```")
	c, err := Parse("the manual", []byte(example))
	if err != nil || c.Thresholds != detector.DefaultThresholds() || len(c.Patterns) == 0 {
		t.Errorf("got %+v, %v; want the default thresholds and some patterns", c, err)
	}
}

func TestWhatPastingLeavesIsNamed(t *testing.T) {
	for content, want := range map[string]string{
		"```yaml\nthresholds: {}\n```\n":                                   "line 1 is a Markdown fence",
		"thresholds:\n\tpopular_rate: 5\n":                                 "line 2 is indented with a tab",
		"thresholds:\n  critical_loads: 5\n  popular_rate:\u00a05\n  a: 1": "line 3 holds a no-break space",
	} {
		if _, err := Parse("drover.yml", []byte(content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", content, err, want)
		}
	}
}
