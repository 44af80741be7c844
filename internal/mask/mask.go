// Package mask is the one place where keys are made fit to show: it hides what looks like a secret
// or a person, and escapes the bytes that are not text.
package mask

import (
	"crypto/sha256"
	"encoding/hex"

	"github.com/drover/drover/detector"
)

// Mode says how much of a key is shown. Any other value, the empty one included, means Masked.
type Mode string

// The modes.
const (
	Masked   Mode = "masked"   // secrets and persons show as a few characters and a digest
	Full     Mode = "full"     // keys show whole
	Patterns Mode = "patterns" // no single key shows
)

// digestMark stands between what is shown of a hidden part and its digest.
const digestMark = "…#"

// Masker applies a Mode. It is safe for concurrent use.
type Masker struct {
	mode  Mode
	names map[string]bool
}

// New returns a Masker. The names that the user gave to patterns hold no key, and always show.
func New(mode Mode, patterns []detector.NamedPattern) *Masker {
	m := &Masker{mode: mode, names: map[string]bool{"": true, detector.OverflowPattern: true}}
	for _, p := range patterns {
		if p.Name != p.Match {
			m.names[p.Name] = true
		}
	}
	return m
}

// Key returns what may be shown of a key: nothing in Patterns mode.
func (m *Masker) Key(key string) string {
	switch m.mode {
	case Full:
		return show(key)
	case Patterns:
		return ""
	default:
		return hide(key)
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
		return "(one key " + digestMark + digest(pattern) + ")"
	default:
		return hide(pattern)
	}
}

// Incident returns a copy of i that is fit to show.
func (m *Masker) Incident(i detector.Incident) detector.Incident {
	i.Key, i.Pattern, i.Node = m.Key(i.Key), m.Pattern(i.Pattern), Printable(i.Node)
	i.Cache, i.Query = Printable(i.Cache), Printable(i.Query)
	i.Clients = edited(i.Clients, func(c *detector.Client) { c.Host = Printable(c.Host) })
	i.Advice = edited(i.Advice, func(a *detector.Advice) { a.Why = Printable(a.Why) })
	return i
}

// Mitigation returns a copy of action that is fit to show. A rule is the user's own text.
func (m *Masker) Mitigation(action detector.Mitigation) detector.Mitigation {
	action.Key, action.Rule, action.Reason = m.Key(action.Key), Printable(action.Rule), Printable(action.Reason)
	return action
}

// Report returns a copy of r that is fit to show.
func (m *Masker) Report(r *detector.Report) *detector.Report {
	out := *r
	if m.mode == Patterns {
		out.TopKeys, out.TopBandwidth = nil, nil
	}
	out.Incidents = edited(out.Incidents, func(i *detector.Incident) { *i = m.Incident(*i) })
	out.Forecasts = edited(out.Forecasts, func(f *detector.Forecast) {
		f.Key, f.Pattern, f.Node = m.Key(f.Key), m.Pattern(f.Pattern), Printable(f.Node)
	})
	out.TopKeys = edited(out.TopKeys, func(k *detector.TopKey) {
		k.Key, k.Pattern, k.Keyspace = m.Key(k.Key), m.Pattern(k.Pattern), Printable(k.Keyspace)
	})
	if out.TopBandwidth != nil {
		out.TopBandwidth = edited(out.TopBandwidth, func(k *detector.BandwidthKey) {
			k.Key, k.Pattern, k.Keyspace = m.Key(k.Key), m.Pattern(k.Pattern), Printable(k.Keyspace)
		})
	}
	out.Patterns = edited(out.Patterns, func(p *detector.PatternStats) { p.Pattern = m.Pattern(p.Pattern) })
	out.Queries = edited(out.Queries, func(q *detector.Query) { q.Query, q.Pattern = Printable(q.Query), m.Pattern(q.Pattern) })
	out.Notes = edited(out.Notes, func(n *detector.Note) {
		n.Key, n.Pattern, n.Text = m.Key(n.Key), m.Pattern(n.Pattern), Printable(n.Text)
	})
	out.BlindSpots = edited(out.BlindSpots, func(b *detector.BlindSpot) { b.Reason, b.Remedy = Printable(b.Reason), Printable(b.Remedy) })
	out.Sources = edited(out.Sources, func(s *detector.Source) {
		s.Name, s.Problem, s.Shard = Printable(s.Name), Printable(s.Problem), Printable(s.Shard)
	})
	out.Shards = edited(out.Shards, func(s *detector.Shard) { s.Name, s.Keyspace = Printable(s.Name), Printable(s.Keyspace) })
	if out.Mitigation.Mode != "" { // otherwise it must stay zero, to be left out
		out.Mitigation.Recent = edited(out.Mitigation.Recent, func(a *detector.Mitigation) { *a = m.Mitigation(*a) })
		out.Mitigation.Rules = edited(out.Mitigation.Rules, func(r *detector.RuleStatus) {
			r.Rule = Printable(r.Rule)
			r.Stopped = edited(r.Stopped, func(s *detector.StoppedAction) { s.Reason = Printable(s.Reason) })
		})
	}
	out.Kafka = kafka(out.Kafka)
	cacheNames(&out)
	return &out
}

// cacheNames makes the names of caches printable in r, whose lists must be copies already.
func cacheNames(r *detector.Report) {
	if r.Caches != nil {
		r.Caches = edited(r.Caches, func(c *detector.Cache) {
			c.Name, c.Totals = Printable(c.Name), append([]detector.KindTotal{}, c.Totals...)
		})
	}
	for name := range r.CacheFields() {
		*name = Printable(*name)
	}
}

func kafka(k detector.KafkaReport) detector.KafkaReport {
	if k.Topics == nil && k.Forwarders == nil {
		return k // it must stay zero, to be left out
	}
	k.Topics = edited(k.Topics, func(t *detector.Topic) { t.Name, t.Problem = Printable(t.Name), Printable(t.Problem) })
	k.Forwarders = edited(k.Forwarders, func(f *detector.Forwarder) {
		f.Name, f.Cache, f.Problem = Printable(f.Name), Printable(f.Cache), Printable(f.Problem)
	})
	return k
}

// edited returns a copy of list, never nil, with edit applied to each element.
func edited[T any](list []T, edit func(*T)) []T {
	out := append(make([]T, 0, len(list)), list...)
	for i := range out {
		edit(&out[i])
	}
	return out
}

// hide escapes s and replaces each of its secrets by a few characters and a digest.
func hide(s string) string {
	out, done := "", 0
	for _, hidden := range apart(appendSecrets(make([]span, 0, usualSecrets), s), standIns(s)) {
		secret := s[hidden.start:hidden.end]
		out, done = out+show(s[done:hidden.start])+hint(secret)+digestMark+digest(secret), hidden.end
	}
	return out + show(s[done:])
}

// hint returns the few characters of a secret that are shown.
func hint(secret string) string {
	shown := 0
	for shown < min(3, len(secret)/6) && isAlnum(secret[shown]) {
		shown++
	}
	return secret[:shown]
}

const digestLen = 6

// digest is the same in every process, so that one key keeps its label across restarts.
func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:digestLen])
}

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
