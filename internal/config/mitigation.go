package config

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/detector"
	"github.com/drover/drover/internal/mitigate"
)

const (
	maxRules         = 256
	day              = 24 * time.Hour
	maxSpan          = 365 * day
	defaultMarkerTTL = 30 * time.Second
	defaultWarmRate  = 50
)

// readMitigation comes last, because a rule's marker joins the user's patterns and null markers.
func (c *Config) readMitigation(v value) error {
	c.Mitigation.NullMarkers = slices.Clone(c.NullMarkers)
	return v.mapping(field{"rate", rate(&c.Mitigation.Rate)}, field{"rules", list(c.readRule)})
}

// ruleReader reads the fields of one rule. Each may rely on those that readRule lists before it.
type ruleReader struct{ mitigate.Rule }

func (c *Config) readRule(v value) error {
	var r ruleReader
	afterMatch := func(read reader) reader {
		return func(part value) error {
			if r.Match.IsZero() {
				return needsMatch(v)
			}
			return read(part)
		}
	}
	var db int
	err := v.mapping(
		field{"match", template(&r.Match)}, field{"db", count(&db, 0)}, field{"server", text(&r.Server)}, field{"rate", rate(&r.Rate)},
		field{"ignore_indexes", boolean(&r.IgnoreIndexes)},
		field{"origin", afterMatch(r.readOrigin)}, field{"ttl_bump", r.readBump}, field{"refresh", afterMatch(r.readRefresh)},
		field{"null_marker", afterMatch(r.readMarker)}, field{"spread", r.readSpread}, field{"prewarm", afterMatch(r.readPrewarm)},
	)
	r.DB = uint32(db)
	switch {
	case err != nil:
		return err
	case r.Match.IsZero():
		return needsMatch(v)
	case r.Bump == nil && r.Refresh == nil && r.Marker == nil && r.Spread == nil:
		return v.errorf("%s has no action; add ttl_bump, refresh, null_marker, spread or prewarm", v.path)
	case len(c.Mitigation.Rules) == maxRules:
		return v.errorf("more than %d rules; use captures such as {id} to cover many keys with one", maxRules)
	}
	for n, earlier := range c.Mitigation.Rules {
		sameServer := earlier.Server == r.Server || earlier.Server == "" || r.Server == ""
		if sameServer && earlier.DB == r.DB && earlier.Match.Glob() == r.Match.Glob() {
			return v.errorf("mitigation.rules[%d] already matches %q; merge the two", n, r.Match)
		}
	}
	c.Mitigation.Rules = append(c.Mitigation.Rules, r.Rule)
	if r.Marker == nil {
		return nil
	}
	// At a key of its own, a marker is often a plain value such as 1, which elsewhere is data.
	if r.Marker.Key.IsZero() && !slices.Contains(c.NullMarkers, r.Marker.Value) {
		c.NullMarkers = append(c.NullMarkers, r.Marker.Value)
	}
	if glob := r.Marker.Key.Glob(); !r.Marker.Key.IsZero() && !slices.ContainsFunc(c.Patterns, func(p detector.NamedPattern) bool {
		return p.Match == glob && p.Use == detector.UseMarkers
	}) {
		return c.addMarkerKeys(v, glob)
	}
	return nil
}

func needsMatch(rule value) error {
	return rule.errorf(`%s needs a match, such as "product:{id}"`, rule.path)
}

func (r *ruleReader) needOrigin(action value) error {
	if r.Origin == nil {
		return action.errorf("%s needs an origin; add origin.http or origin.sql to the rule", action.path)
	}
	return nil
}

func (r *ruleReader) readBump(v value) error {
	r.Bump = &mitigate.Bump{}
	if err := v.mapping(field{"by", span(&r.Bump.By, time.Second)}, field{"max_stale", span(&r.Bump.MaxStale, time.Second)}); err != nil {
		return err
	}
	if r.Bump.By == 0 || r.Bump.MaxStale == 0 {
		return v.errorf("%s needs by and max_stale, such as {by: 60s, max_stale: 5m}", v.path)
	}
	return nil
}

func (r *ruleReader) readRefresh(v value) error {
	r.Refresh = &mitigate.Refresh{}
	if err := v.mapping(field{"ttl", span(&r.Refresh.TTL, time.Second)}, field{"jitter", span(&r.Refresh.Jitter, 0)}); err != nil {
		return err
	}
	if r.Refresh.TTL == 0 {
		return v.errorf("%s needs the ttl to store values with, such as {ttl: 300s, jitter: 60s}", v.path)
	}
	return r.needOrigin(v)
}

func (r *ruleReader) readMarker(v value) error {
	r.Marker = &mitigate.Marker{TTL: defaultMarkerTTL}
	hasValue := false
	err := v.mapping(field{"key", r.readMarkerKey}, field{"value", func(v value) error {
		hasValue = !v.isNull() || v.node.Value != "" // null is a common marker; nothing at all is a slip
		return text(&r.Marker.Value)(v)
	}}, field{"ttl", span(&r.Marker.TTL, time.Second)})
	if err != nil {
		return err
	}
	if !hasValue {
		return v.errorf(`%s needs the value that the application takes for "does not exist"; write "" for the empty string`, v.path)
	}
	return r.needOrigin(v)
}

func (r *ruleReader) readMarkerKey(v value) error {
	var key mitigate.Template
	if err := template(&key)(v); err != nil {
		return err
	}
	for _, name := range key.Names() {
		if !slices.Contains(r.Match.Names(), name) {
			return v.errorf("%s uses {%s}, which the match %q does not capture", v.path, name, r.Match)
		}
	}
	for _, name := range r.Match.Names() {
		if !slices.Contains(key.Names(), name) {
			return v.errorf("%s lacks {%s}, so one marker would hide many keys; add it", v.path, name)
		}
	}
	switch {
	case key.String() == r.Match.String():
	case key.Glob() == r.Match.Glob():
		return v.errorf("%s would be another key of the same rule; leave it out to mark the missed key", v.path)
	default:
		r.Marker.Key = key
	}
	return nil
}

func (r *ruleReader) readSpread(v value) error {
	r.Spread = &mitigate.Spread{}
	switch err := v.mapping(field{"jitter", span(&r.Spread.Jitter, time.Second)}); {
	case err != nil:
		return err
	case r.Spread.Jitter == 0:
		return v.errorf("%s needs a jitter, such as {jitter: 60s}", v.path)
	case r.Bump != nil && r.Spread.Jitter > r.Bump.MaxStale:
		return v.errorf("%s.jitter would keep values for longer than ttl_bump.max_stale allows; make it at most %s", v.path, r.Bump.MaxStale)
	}
	return nil
}

func (r *ruleReader) readPrewarm(v value) error {
	r.Prewarm = &mitigate.Prewarm{Rate: defaultWarmRate}
	if err := v.mapping(field{"ids", list(r.readPrewarmID)}, field{"rate", rate(&r.Prewarm.Rate)}); err != nil {
		return err
	}
	if err := r.needOrigin(v); err != nil {
		return err
	}
	if r.Refresh == nil {
		return v.errorf("%s stores values with refresh's ttl; add refresh: {ttl: 300s} to the rule", v.path)
	}
	return nil
}

func (r *ruleReader) readPrewarmID(v value) error {
	var id string
	if err := text(&id)(v); err != nil {
		return err
	}
	if n := len(r.Match.Names()); n != 1 {
		return v.errorf("prewarm.ids needs a match with exactly one capture, and %q has %d", r.Match, n)
	}
	if _, ok := r.Match.Capture(r.Match.Fill(r.Match, []string{id})); !ok {
		return v.errorf("%s is not an id that %q would capture; give the id alone, with no separator in it", v.path, r.Match)
	}
	r.Prewarm.IDs = append(r.Prewarm.IDs, id)
	return nil
}

func template(to *mitigate.Template) reader {
	return func(v value) (err error) {
		var written string
		if err = text(&written)(v); err != nil {
			return err
		}
		if v.isNull() {
			return v.mustBe(`the shape of a key, such as "product:{id}"`)
		}
		if *to, err = mitigate.ParseTemplate(written); err != nil {
			return v.errorf("%s cannot be %q: %v", v.path, written, err)
		}
		return nil
	}
}

// span reads a duration that may begin with whole days, as in 1d12h.
func span(to *time.Duration, least time.Duration) reader {
	return func(v value) error {
		days, rest, hasDays := strings.Cut(v.node.Value, "d")
		if !hasDays {
			days, rest = "0", days
		} else if rest == "" {
			rest = "0"
		}
		n, daysErr := strconv.ParseUint(days, 10, 16)
		d, err := time.ParseDuration(rest)
		whole := time.Duration(n) * day
		if daysErr != nil || err != nil || d < 0 || d > maxSpan-whole || whole+d < least {
			return v.mustBe("a duration with a unit, such as 90s, 5m or 2d, from " + least.String() + " to 365d")
		}
		*to = whole + d
		return nil
	}
}
