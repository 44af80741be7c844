// Package mask is the one place where keys are made fit to show: it hides what looks like a secret
// or a person, and escapes the bytes that are not text.
package mask

import (
	"strings"
	"unsafe"

	"github.com/drover/drover/detector/keyshape"
	"github.com/drover/drover/report"
)

// Mode says how much of a key is shown. Any other value, the empty one included, means Masked.
type Mode string

// The modes.
const (
	Masked   Mode = "masked"   // secrets and persons show as a few characters and a digest
	Full     Mode = "full"     // keys show whole
	Patterns Mode = "patterns" // no single key shows
)

const (
	// digestMark stands between what is shown of a hidden part and its digest.
	digestMark = "…#"
	// minHinted is longer than any one-time code.
	minHinted = 9
)

// NamedPattern is a pattern that the user states: a Redis glob, and its name in every output.
type NamedPattern struct {
	Match, Name string
	// WholeKeys exempts its keys from masking.
	WholeKeys bool
}

// Masker applies a Mode. It is safe for concurrent use.
type Masker struct {
	mode  Mode
	names map[string]bool
	// patterns goes as far as the last one that shows its keys whole.
	patterns []NamedPattern
	digester
}

// New returns a Masker whose digests are keyed with secret, or without one with a random secret.
// The names that the user gave to patterns hold no key, and always show.
func New(mode Mode, patterns []NamedPattern, secret string) *Masker {
	m := &Masker{mode: mode, names: map[string]bool{"": true, report.OverflowPattern: true}, digester: newDigester(secret)}
	for i, p := range patterns {
		whole := p.WholeKeys && mode != Patterns
		if whole {
			m.patterns = patterns[:i+1]
		}
		if p.Name != p.Match || whole {
			m.names[p.Name] = true
		}
	}
	return m
}

// showsWhole reports whether the mode, or the first named pattern that matches, lets a key show as it is.
func (m *Masker) showsWhole(key string) bool {
	for i := range m.patterns {
		if keyshape.Match(m.patterns[i].Match, bytesOf(key)) {
			return m.patterns[i].WholeKeys || m.mode == Full
		}
	}
	return m.mode == Full
}

// Key returns what may be shown of a key: nothing in Patterns mode.
func (m *Masker) Key(key string) string {
	switch {
	case m.mode == Patterns:
		return ""
	case m.showsWhole(key):
		return show(key)
	default:
		return m.hide(key)
	}
}

// Pattern returns what may be shown of a pattern.
func (m *Masker) Pattern(pattern string) string {
	switch {
	case m.mode == Full || m.names[pattern]:
		return show(pattern)
	case m.mode == Patterns && !hasWildcard(pattern):
		if at := standIns(pattern); len(at) == 1 && at[0][0] == 0 && at[0][1] == len(pattern) {
			return "(one key " + digestMark + sealedDigest(pattern, at[0]) + ")"
		}
		return "(one key " + digestMark + m.digest(pattern) + ")"
	default:
		return m.hide(pattern)
	}
}

// hide escapes s and replaces each of its secrets by a few characters and a digest.
func (m *Masker) hide(s string) string {
	out, done := "", 0
	for _, hidden := range apart(appendSecrets(make([]span, 0, usualSecrets), s), standIns(s)) {
		out, done = out+show(s[done:hidden.start])+hint(s, hidden)+digestMark+m.digest(s[hidden.start:hidden.end]), hidden.end
	}
	return out + show(s[done:])
}

// hint returns the few characters of a secret in s that are shown: none of a code, or of a URL's password.
func hint(s string, at span) string {
	secret := s[at.start:at.end]
	if len(secret) < minHinted || strings.Contains(s[:at.start], "://") && strings.Contains(s[at.start:], "@") {
		return ""
	}
	shown := 0
	for shown < min(3, len(secret)/6) && isAlnum(secret[shown]) {
		shown++
	}
	return secret[:shown]
}

// bytesOf saves a copy for a callee that neither keeps nor changes the bytes.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

func hasWildcard(glob string) bool {
	for i := 0; i < len(glob); i++ {
		switch glob[i] {
		case '\\':
			i++
		case '*':
			return true
		}
	}
	return false
}
