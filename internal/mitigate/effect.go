package mitigate

import (
	"slices"
	"time"

	"github.com/drover/drover/report"
)

// giveUpAt is the number of strikes in a row at which an action is stopped. A stampede counts two.
const giveUpAt = 2

// effectCheck waits to see whether the application reloads a key in spite of an action.
type effectCheck struct {
	action      report.Action
	from, until time.Time
	writes      *watchedKey
}

func (c *effectCheck) pending() bool { return c.action != "" }

func (r *rule) allows(action report.Action) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !slices.ContainsFunc(r.stopped, func(s report.StoppedAction) bool { return s.Action == action })
}

// effectWindow is how long a reload may take to show.
func effectWindow(loadTime time.Duration) time.Duration { return time.Second + 2*loadTime }

// expectNoReload starts a check of the moment at which the application would reload the key.
func (s *scope) expectNoReload(k *managedKey, key string, action report.Action, at time.Time, loadTime time.Duration) {
	until := at.Add(effectWindow(loadTime))
	k.effect = effectCheck{action, at.Add(-minLead / 2), until, s.writes.watch(s.keyspace, s.rule.DB, key, until.Add(lookAgain))}
	if action == report.Refresh {
		k.effect.from = at
	}
}

func (s *scope) expectMarkerUse(k *managedKey, seen report.BusyKey) {
	const settle = 4 * time.Second
	if s.rule.Marker.TTL > settle && seen.Popular {
		k.effect = effectCheck{action: report.NullMarker, from: time.Now(), until: time.Now().Add(settle)}
	}
}

func (s *scope) checkEffect(key string, k *managedKey, targets *report.Targets, now time.Time) {
	c := k.effect
	if !c.pending() {
		return
	}
	stampeded := slices.ContainsFunc(targets.Incidents, func(in report.Incident) bool {
		return in.Kind == report.Stampede && (in.Key == key || slices.Contains(in.AlsoKeys, key)) && in.DB == s.rule.DB &&
			in.Start.After(c.from.Add(-time.Second/2)) && in.Start.Before(c.until)
	})
	if now.Before(c.until.Add(time.Second/2)) && (!stampeded || c.action == report.NullMarker) {
		return
	}
	k.effect = effectCheck{}

	strikes := 0
	switch {
	case c.action == report.NullMarker:
		if targets.Watched && k.seen.Unfilled && k.seen.Popular && !s.markersRead[s.markerKey(k, key)] {
			strikes = 1
		}
	case stampeded:
		strikes = giveUpAt
	case s.writes.wroteBetween(c.writes, c.from, c.until):
		strikes = 1
	}
	s.strike(c.action, strikes, map[report.Action]string{
		report.TTLBump: "the application reloads the key at its old deadline all the same. Its library keeps the expiry " +
			"inside the value; use refresh with an origin that refills the key itself",
		report.Refresh: "the application reloads the key right after a refresh. It cannot read the origin's bytes, or they " +
			"hold an old expiry; let the origin refill the key itself and answer 204",
		report.NullMarker: "the application does not honour the marker. Check its key and value",
	}[c.action])
}

// strike counts a sign that an action has no effect. None clears the count.
func (s *scope) strike(action report.Action, strikes int, reason string) {
	r := s.rule
	allowed := r.allows(action)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.strikes[action] += strikes; strikes == 0 {
		r.strikes[action] = 0
	}
	if allowed && r.strikes[action] >= giveUpAt {
		r.stopped = append(r.stopped, report.StoppedAction{Action: action, Reason: reason})
		s.alarm(string(action) + " is stopped until the rules are reloaded: " + reason + ".")
	}
}
