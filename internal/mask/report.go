package mask

import (
	"slices"

	"github.com/drover/drover/report"
)

// Incident returns a copy of i that is fit to show.
func (m *Masker) Incident(i report.Incident) report.Incident {
	key, pattern := m.Key(i.Key), m.Pattern(i.Pattern)
	// The id and the slot are plain hashes of the key, against which a guess could be tried.
	if key != Escape(i.Key) || pattern != Escape(i.Pattern) {
		m.keyIDs(&i)
	}
	if i.Slot != nil && m.hidesSlot(i.Key, *i.Slot) {
		i.Slot = nil
	}
	i.Key, i.Pattern, i.Node = key, pattern, Printable(i.Node)
	i.Trigger.Command, i.Trigger.Key, i.Trigger.Client = Printable(i.Trigger.Command), m.Key(i.Trigger.Key), Printable(i.Trigger.Client)
	i.AlsoKeys, i.AlsoPatterns = shown(i.AlsoKeys, m.Key), shown(i.AlsoPatterns, m.Pattern)
	i.Cache, i.Query = Printable(i.Cache), Printable(i.Query)
	i.Clients = printable(i.Clients, func(c *report.Client) *string { return &c.Host })
	i.Advice = printable(i.Advice, func(a *report.Advice) *string { return &a.Why })
	return i
}

func (m *Masker) keyIDs(i *report.Incident) {
	if i.ID = m.keyedID(i.ID); i.Repeat.PreviousID != "" {
		i.Repeat.PreviousID = m.keyedID(i.Repeat.PreviousID)
	}
}

// shown returns what may be shown of some names.
func shown(names []string, show func(string) string) (out []string) {
	for _, name := range names {
		if name = show(name); name != "" {
			out = append(out, name)
		}
	}
	return out
}

// hidesSlot takes a sealed key's slot 0 for one that was withheld.
func (m *Masker) hidesSlot(key string, slot int) bool {
	_, guessable := m.Seal(nil, bytesOf(key), 0)
	return guessable || slot == 0 && IsSealed(key)
}

// Mitigation returns a copy of action that is fit to show. A rule is the user's own text.
func (m *Masker) Mitigation(action report.Mitigation) report.Mitigation {
	action.Key, action.Rule, action.Reason = m.Key(action.Key), Printable(action.Rule), Printable(action.Reason)
	return action
}

// BigKeys returns a copy of keys that is fit to show.
func (m *Masker) BigKeys(keys []report.BigKey) []report.BigKey {
	return edited(keys, func(k *report.BigKey) {
		k.Cache, k.Key, k.Pattern, k.Keyspace = Printable(k.Cache), m.Key(k.Key), m.Pattern(k.Pattern), Printable(k.Keyspace)
	})
}

// Report returns a copy of r that is fit to show.
func (m *Masker) Report(r *report.Report) *report.Report {
	out := *r
	if m.mode == Patterns {
		out.TopKeys, out.TopBandwidth, out.BigKeys = nil, nil, nil
	}
	out.Incidents = edited(out.Incidents, func(i *report.Incident) { *i = m.Incident(*i) })
	out.Forecasts = edited(out.Forecasts, func(f *report.Forecast) {
		f.Key, f.Pattern, f.Node = m.Key(f.Key), m.Pattern(f.Pattern), Printable(f.Node)
	})
	out.TopKeys = edited(out.TopKeys, func(k *report.TopKey) {
		k.Key, k.Pattern, k.Keyspace = m.Key(k.Key), m.Pattern(k.Pattern), Printable(k.Keyspace)
	})
	if out.TopBandwidth != nil {
		out.TopBandwidth = edited(out.TopBandwidth, func(k *report.BandwidthKey) {
			k.Key, k.Pattern, k.Keyspace = m.Key(k.Key), m.Pattern(k.Pattern), Printable(k.Keyspace)
		})
	}
	out.BigKeys = m.BigKeys(out.BigKeys)
	out.MemoryOptions = edited(out.MemoryOptions, func(o *report.MemoryOption) { o.Keyspace = Printable(o.Keyspace) })
	out.Findings = []report.Finding{}
	out.Patterns = edited(out.Patterns, func(p *report.PatternStats) {
		if p.Pattern = m.Pattern(p.Pattern); p.TTLOptions == nil {
			p.TTLOptions = []report.TTLOption{}
		}
	})
	out.Queries = edited(out.Queries, func(q *report.Query) { q.Query, q.Pattern = Printable(q.Query), m.Pattern(q.Pattern) })
	out.Notes = edited(out.Notes, func(n *report.Note) {
		n.Key, n.Pattern, n.Text = m.Key(n.Key), m.Pattern(n.Pattern), Printable(n.Text)
	})
	out.BlindSpots = edited(out.BlindSpots, func(b *report.BlindSpot) { b.Reason, b.Remedy = Printable(b.Reason), Printable(b.Remedy) })
	out.Sources = edited(out.Sources, func(s *report.Source) {
		s.Name, s.Problem, s.Shard = Printable(s.Name), Printable(s.Problem), Printable(s.Shard)
		s.MonitorOff = s.MonitorOff.Edited(Printable)
	})
	out.Shards = edited(out.Shards, func(s *report.Shard) { s.Name, s.Keyspace = Printable(s.Name), Printable(s.Keyspace) })
	if out.Mitigation.Mode != "" { // otherwise it must stay zero, to be left out
		out.Mitigation.Recent = edited(out.Mitigation.Recent, func(a *report.Mitigation) { *a = m.Mitigation(*a) })
		out.Mitigation.Rules = edited(out.Mitigation.Rules, func(r *report.RuleStatus) {
			r.Rule = Printable(r.Rule)
			r.Stopped = edited(r.Stopped, func(s *report.StoppedAction) { s.Reason = Printable(s.Reason) })
			r.Held = edited(r.Held, func(s *report.StoppedAction) { s.Reason = Printable(s.Reason) })
		})
	}
	out.Kafka = kafka(out.Kafka)
	cacheNames(&out)
	return &out
}

// cacheNames makes the names of caches printable in r, whose lists must be copies already.
func cacheNames(r *report.Report) {
	if r.Caches != nil {
		r.Caches = edited(r.Caches, func(c *report.Cache) {
			c.Name, c.Totals = Printable(c.Name), append([]report.KindTotal{}, c.Totals...)
		})
	}
	for name := range r.CacheFields() {
		*name = Printable(*name)
	}
}

func kafka(k report.KafkaReport) report.KafkaReport {
	if k.Topics == nil && k.Forwarders == nil {
		return k // it must stay zero, to be left out
	}
	k.Topics = edited(k.Topics, func(t *report.Topic) { t.Name, t.Problem = Printable(t.Name), Printable(t.Problem) })
	k.Forwarders = edited(k.Forwarders, func(f *report.Forwarder) {
		f.Name, f.Cache, f.Problem = Printable(f.Name), Printable(f.Cache), Printable(f.Problem)
	})
	return k
}

// printable makes one text of each element printable. It shares list, unless that is nil or a text changes.
func printable[T any](list []T, text func(*T) *string) []T {
	for i := range list {
		if s := *text(&list[i]); Printable(s) != s {
			return edited(list, func(element *T) { *text(element) = Printable(*text(element)) })
		}
	}
	if list == nil {
		return []T{}
	}
	return slices.Clip(list)
}

// edited returns a copy of list, never nil, with edit applied to each element.
func edited[T any](list []T, edit func(*T)) []T {
	out := append(make([]T, 0, len(list)), list...)
	for i := range out {
		edit(&out[i])
	}
	return out
}
