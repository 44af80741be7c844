package mitigate

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/detector/keyshape"
	"github.com/drover/drover/internal/origin"
)

// Mode says whether mitigation writes.
type Mode string

// The modes.
const (
	Off    Mode = "off"
	DryRun Mode = "dry-run"
	On     Mode = "on"
)

// The default caps on actions a second. Each key that is written is one action.
const (
	DefaultRate     = 2000
	DefaultRuleRate = 1000
)

// Config is the mitigation section of the YAML file.
type Config struct {
	Rate  float64
	Rules []Rule
	// NullMarkers are the user's own values for "this does not exist".
	NullMarkers []string
}

// Rule grants permission to write to the keys that it matches. Each action is optional.
type Rule struct {
	Match Template
	DB    uint32
	// Server, if set, is the one keyspace that the rule applies to.
	Server string
	Rate   float64
	Origin *origin.Config
	// IgnoreIndexes is the user's word that no collection lists the rule's keys for invalidation.
	IgnoreIndexes bool

	Bump    *Bump
	Refresh *Refresh
	Marker  *Marker
	Spread  *Spread
	Prewarm *Prewarm
}

// check refuses a rule that could not be carried out.
func (r Rule) check() error {
	unknown := func(name string) bool { return !slices.Contains(r.Match.names, name) }
	switch {
	case r.Match.IsZero():
		return errors.New("it needs match")
	case r.Origin == nil && (r.Refresh != nil || r.Marker != nil || r.Prewarm != nil):
		return errors.New("refresh, null_marker and prewarm need an origin")
	case r.Refresh != nil && (r.Refresh.TTL < time.Millisecond || r.Refresh.Jitter < 0), r.Marker != nil && r.Marker.TTL < time.Millisecond:
		return errors.New("refresh and null_marker need a ttl")
	case r.Marker != nil && !r.Marker.Key.IsZero() && (len(r.Marker.Key.names) != len(r.Match.names) || slices.ContainsFunc(r.Marker.Key.names, unknown)):
		return errors.New("the marker's key needs the same captures as match")
	case r.Prewarm != nil && (r.Refresh == nil || r.Prewarm.Rate <= 0):
		return errors.New("prewarm needs a rate, and refresh for its ttl")
	case r.Prewarm != nil && len(r.Prewarm.IDs) > 0 && len(r.Match.names) > 1:
		return errors.New("prewarm can list ids only where match has one capture")
	}
	return nil
}

// Bump lengthens a TTL by By at a time, and by MaxStale in all.
type Bump struct{ By, MaxStale time.Duration }

// Refresh stores a fresh value for TTL, plus up to Jitter.
type Refresh struct{ TTL, Jitter time.Duration }

// Marker is the null marker that the application understands. A zero Key means the missed key.
type Marker struct {
	Key   Template
	Value string
	TTL   time.Duration
}

// Spread adds up to Jitter to each TTL of a wave.
type Spread struct{ Jitter time.Duration }

// Prewarm loads keys that are absent, Rate a second.
type Prewarm struct {
	IDs  []string
	Rate float64
}

// Template is a key with captures, such as product:{id}. A capture is one segment: it is never
// empty, and holds no separator. Write \{ for a brace of a hash tag.
type Template struct {
	text     string
	literals []string // one more than names
	names    []string
}

var captureName = regexp.MustCompile(`^\{([a-z][a-z0-9_]*)\}`)

// ParseTemplate reads a template.
func ParseTemplate(text string) (Template, error) {
	t, literal := Template{text: text}, ""
	for rest := text; rest != ""; {
		switch name := captureName.FindStringSubmatch(rest); {
		case name != nil:
			if literal == "" && len(t.names) > 0 || slices.Contains(t.names, name[1]) {
				return Template{}, errors.New("captures must have different names, and text between them")
			}
			t.literals, t.names, literal, rest = append(t.literals, literal), append(t.names, name[1]), "", rest[len(name[0]):]
		case rest[0] == '*':
			return Template{}, errors.New(`it is no glob: write {id} for the part that varies, as in "product:{id}"`)
		case rest[0] == '\\' && len(rest) > 1:
			literal, rest = literal+rest[1:2], rest[2:]
		default:
			literal, rest = literal+rest[:1], rest[1:]
		}
	}
	t.literals = append(t.literals, literal)
	if strings.Trim(strings.Join(t.literals, ""), keyshape.Separators+keyshape.CommonJoiners) == "" {
		return Template{}, fmt.Errorf(`it would match every key of its shape; begin it with the keys' own prefix, as in "product:{id}"`)
	}
	if strings.HasPrefix(text, ownPrefix) {
		return Template{}, fmt.Errorf("keys that begin with %s are drover's own", ownPrefix)
	}
	return t, nil
}

func (t Template) String() string { return t.text }

// IsZero reports whether t was never set.
func (t Template) IsZero() bool { return t.text == "" }

// Names returns the names of the captures, in order.
func (t Template) Names() []string { return t.names }

// Capture returns what key has in place of each capture, if it matches.
func (t Template) Capture(key string) ([]string, bool) {
	if t.IsZero() || strings.HasPrefix(key, ownPrefix) {
		return nil, false
	}
	rest, ok := strings.CutPrefix(key, t.literals[0])
	if !ok {
		return nil, false
	}
	values := make([]string, len(t.names))
	for i, after := range t.literals[1:] {
		end := strings.Index(rest, after)
		if i == len(t.names)-1 {
			if end = len(rest) - len(after); !strings.HasSuffix(rest, after) {
				return nil, false
			}
		}
		if end <= 0 || strings.ContainsAny(rest[:end], keyshape.Separators) || t.usesAsSeparator(rest[:end]) {
			return nil, false
		}
		values[i], rest = rest[:end], rest[end+len(after):]
	}
	return values, rest == ""
}

// usesAsSeparator reports whether value holds a dot or an underscore where the template has no
// other separator than that, as in product.{id}.
func (t Template) usesAsSeparator(value string) bool {
	for _, literal := range t.literals[:len(t.names)] {
		if n := len(literal); n > 0 && strings.ContainsAny(literal[n-1:], "._") && strings.Contains(value, literal[n-1:]) {
			return true
		}
	}
	return false
}

// Fill returns the key for the given captures of from.
func (t Template) Fill(from Template, values []string) string {
	var key strings.Builder
	for i, name := range t.names {
		key.WriteString(t.literals[i] + values[slices.Index(from.names, name)])
	}
	return key.String() + t.literals[len(t.names)]
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// Glob returns a Redis glob for all keys that t matches, and more.
func (t Template) Glob() string {
	parts := make([]string, len(t.literals))
	for i, literal := range t.literals {
		parts[i] = globEscaper.Replace(literal)
	}
	return strings.Join(parts, "*")
}
