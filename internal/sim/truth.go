package sim

import (
	"cmp"
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

// The time that a verdict may take.
const (
	stampedeDelay = 2 * second // from the first fill
	otherDelay    = 5 * second // beyond the origin's latency
	hungAfter     = 5 * second // without a fill, misses count as loads
)

// truth is what really happened, from the application's side.
type truth struct {
	loading  int // loads under way
	gaps     []*gap
	episodes []*episode
	outlooks []outlook
	// standing lists the kinds that are part of the scenario's ordinary day.
	standing []report.Kind
	// marginal is set when something came so near a threshold that either verdict would be fair.
	marginal bool
}

// load is one query for one key. Its end is zero if the origin never answers.
type load struct {
	key        *entry
	host       *host
	start, end collector.Time
	absent     bool
	cause      report.Cause
	// first is true if no other load of the key has begun since it went missing, and lapsed if its time was up.
	first, lapsed bool
	// refused is true if it is stored by SET NX, and marked if it leaves a null marker.
	refused, marked bool
	// rechecked is true if it looks again before it writes, and ordinary if it is part of a standing flow.
	rechecked, ordinary bool
}

// gap is one absence of a key, with the loads that it caused.
type gap struct {
	loads []load
	// obscure is true if commands alone do not show why the key went.
	obscure bool
	// part is true if another episode has its loads.
	part bool
}

// episode is an incident that must be reported.
type episode struct {
	kind       report.Kind
	key        string // or else noun and example, which say what its pattern must match
	noun       string
	example    string
	start, end collector.Time
	seenBy     collector.Time
	loads      int
	cause      report.Cause
	obscure    bool
	unfilled   bool
	// needsCommands is true if notifications cannot show it: they have no hit, value or refused write.
	needsCommands bool
	// needsAllCommands is true if only the order of one connection's commands shows it.
	needsAllCommands bool
	clients          []string // the hosts of a scan
	// counted is true if its loads are graded, as a stampede's always are. trigger is a part of the key that set it off.
	counted bool
	trigger string
}

// outlook is a moment at which the forecasts are graded.
type outlook struct {
	at   collector.Time
	kind report.Kind
	key  *entry // of a stampede; for a wave, one of its keys
	noun string // set if the forecast may name the pattern alone
	// The incident is due between these two. Without them, it must not be forecast.
	from, to collector.Time
	// loads is what the rates lead one to expect; chance makes the real number differ.
	loads float64
}

func (t *truth) countLoad(l load) {
	e := l.key
	if l.absent || e.present {
		return
	}
	if e.gap == nil {
		e.gap = &gap{obscure: l.cause == report.CauseEviction || l.cause == report.CauseExpiry && !e.written}
		t.gaps = append(t.gaps, e.gap)
	}
	e.gap.loads = append(e.gap.loads, l)
}

// clears reports whether n is well above a threshold. Near it, the scenario is marginal.
func (t *truth) clears(n, threshold int) bool {
	above := 10*n >= 14*threshold
	t.marginal = t.marginal || !above && 10*n >= 7*threshold
	return above
}

// findStampedes makes an episode of every gap with many loads, whether the script meant it or not.
func (t *truth) findStampedes() {
	for _, g := range t.gaps {
		if g.part || !t.clears(len(g.loads), detector.DefaultThresholds().StampedeLoads) {
			continue
		}
		ep := span(report.Stampede, g.loads)
		ep.key, ep.cause, ep.obscure = string(g.loads[0].key.name), g.loads[0].cause, g.obscure
		ep.needsCommands, ep.needsAllCommands = g.loads[0].refused, g.loads[0].rechecked
		firstFill := slices.MinFunc(g.loads, func(a, b load) int { return cmp.Compare(a.end, b.end) }).end
		if ep.unfilled = firstFill == 0; ep.unfilled {
			firstFill = ep.start.Add(hungAfter)
		}
		if ep.seenBy = firstFill.Add(stampedeDelay); ep.needsAllCommands {
			ep.seenBy = ep.seenBy.Add(firstFill.Sub(ep.start))
		}
		t.episodes = append(t.episodes, ep)
	}
}

// findHotKeys makes an episode of every run of seconds in which a key was busy.
func (w *world) findHotKeys() {
	limits := detector.DefaultThresholds()
	var found []*episode
	for name, e := range w.keys {
		for i, times := range [][]collector.Time{e.reads, e.writes} {
			for _, run := range busyRuns(times, int(0.7*limits.HotKeyRate)) {
				start, end := run[0], run[len(run)-1]
				lasted := end.Sub(start)
				switch {
				case lasted < limits.HotKeyFor*3/4, e.alwaysHot:
				case lasted < limits.HotKeyFor*3/2 || float64(len(run)) < 1.3*limits.HotKeyRate*lasted.Seconds():
					w.marginal = true
				default:
					found = append(found, &episode{kind: report.HotKey, key: name, start: start, end: end, seenBy: start.Add(otherDelay), needsCommands: i == 0})
				}
			}
		}
	}
	slices.SortFunc(found, func(a, b *episode) int { return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.key, b.key)) })
	w.episodes = append(w.episodes, found...)
}

// busyRuns returns the stretches of times in which every second holds more than n.
func busyRuns(times []collector.Time, n int) (runs [][]collector.Time) {
	busy := func(i int) bool { return i+n < len(times) && times[i+n].Sub(times[i]) <= second }
	for i := 0; i < len(times); i++ {
		if first := i; busy(i) {
			for busy(i + 1) {
				i++
			}
			i += n
			runs = append(runs, times[first:i+1])
		}
	}
	return runs
}

func span(kind report.Kind, loads []load) *episode {
	ep := &episode{kind: kind, start: loads[0].start, loads: len(loads), needsCommands: loads[0].marked}
	for _, l := range loads {
		ep.end = max(ep.end, l.start, l.end)
	}
	return ep
}

// witness makes an episode of the cache's loads since a time that pass a test. There must be well
// over least of them.
func (c *cache) witness(kind report.Kind, since collector.Time, least int, test func(load) bool) *episode {
	var loads []load
	for _, l := range c.loads {
		if l.start >= since && test(l) {
			loads = append(loads, l)
		}
	}
	if !c.w.clears(len(loads), least) {
		c.w.marginal = true
		return &episode{}
	}
	ep := span(kind, loads)
	ep.noun, ep.example = c.noun, string(loads[0].key.name)
	ep.seenBy = ep.start.Add(otherDelay + time.Duration(float64(c.latency)*(1+c.spread)))
	if kind == report.Penetration {
		for _, l := range loads {
			if !slices.Contains(ep.clients, l.host.ip) {
				ep.clients = append(ep.clients, l.host.ip)
			}
		}
	}
	c.w.episodes = append(c.w.episodes, ep)
	return ep
}

// witnessReloads is witness for the loads of keys that were missing for one cause.
func (c *cache) witnessReloads(kind report.Kind, since collector.Time, least int, cause report.Cause) *episode {
	ep := c.witness(kind, since, least, func(l load) bool { return l.cause == cause })
	ep.cause = cause
	return ep
}
