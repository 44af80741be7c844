// Package mitigate prevents what the detector forecasts, by writing to the keys that a rule matches.
// It runs beside ingestion and never holds it up.
package mitigate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"github.com/drover/drover/collector/command"
	"github.com/drover/drover/internal/mitigate/index"
	"github.com/drover/drover/internal/origin"
	"github.com/drover/drover/report"
)

const (
	planEvery = 50 * time.Millisecond
	// staleTargets is the age at which a snapshot is no longer acted on.
	staleTargets = 3 * time.Second
	// findServers is how long the servers may take to be found.
	findServers = 10 * time.Second
	maxJobs     = 32
	maxRecent   = 100
	// scanRate is the number of keys a second that all SCANs together may walk.
	scanRate = 20_000
)

// Options set up a Mitigator.
type Options struct {
	Mode   Mode
	Config Config
	// Client returns a client of a keyspace's primaries. It must not block, and the caller keeps it.
	Client func(keyspace string, db uint32) (redis.UniversalClient, error)
	// OnAction gets each action with its key unmasked, and OnAlarm each reason to give one up. They
	// are called from any goroutine, and must not block.
	OnAction func(report.Mitigation)
	OnAlarm  func(rule, text string)
}

// Mitigator carries out rules. Its methods may be called from any goroutine.
type Mitigator struct {
	opts    Options
	plan    atomic.Pointer[plan]
	targets atomic.Pointer[snapshot]
	writes  writeWatch
	scans   *rate.Limiter
	walks   *rate.Limiter
	jobs    sync.WaitGroup
	running atomic.Int32

	mu           sync.Mutex
	recent       []report.Mitigation
	totals       map[report.MitigationTotal]uint64
	reloadFailed bool
}

type snapshot struct {
	keyspaces []*report.Targets
	at        time.Time
}

// plan is one version of the rules.
type plan struct {
	rules      []*rule
	actions    *rate.Limiter
	classifier command.Classifier
	finders    atomic.Pointer[[]finder]
	// began is when it first had servers to act on, and serversChecked is true once its rules have been
	// held to them. Both belong to the planning goroutine.
	began          time.Time
	serversChecked bool
}

// rule is a Rule at work.
type rule struct {
	Rule
	plan    *plan
	origin  *origin.Loader
	actions *rate.Limiter
	// scopes belongs to the planning goroutine.
	scopes map[string]*scope
	test   originTest
	// forms holds those that the rule's cached values were seen to have.
	forms atomic.Uint32
	// sendsValues is true once the origin has answered with a value, and until it refills a key itself.
	sendsValues atomic.Bool

	mu       sync.Mutex
	strikes  map[report.Action]int
	stopped  []report.StoppedAction
	holds    []hold
	loadTime time.Duration
}

// New checks that there is something to do. It connects to nothing.
func New(opts Options) (*Mitigator, error) {
	m := &Mitigator{opts: opts, scans: rate.NewLimiter(scanRate, scanRate/10), walks: index.NewPace(), totals: map[report.MitigationTotal]uint64{}}
	return m, m.Reload(opts.Config, nil)
}

// Reload replaces the rules. If reading them failed, or they cannot be used, the old ones stay.
func (m *Mitigator) Reload(config Config, readErr error) error {
	err := readErr
	if err == nil {
		var p *plan
		if p, err = newPlan(config); err == nil {
			m.plan.Store(p)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reloadFailed = err != nil
	return err
}

func newLimiter(perSecond float64) *rate.Limiter {
	return rate.NewLimiter(rate.Limit(perSecond), max(int(perSecond/10), 1))
}

func newPlan(config Config) (*plan, error) {
	if len(config.Rules) == 0 {
		return nil, errors.New("--mitigate needs at least one rule; add mitigation.rules to the file of --config.file")
	}
	p := &plan{actions: newLimiter(cmp.Or(config.Rate, DefaultRate))}
	markers := slices.Clone(config.NullMarkers)
	for _, c := range config.Rules {
		if err := c.check(); err != nil {
			p.close()
			return nil, errors.New("the rule for " + c.Match.String() + ": " + err.Error())
		}
		if c.Marker != nil && c.Marker.Key.String() == c.Match.String() {
			c.Marker = &Marker{Value: c.Marker.Value, TTL: c.Marker.TTL}
		}
		r := &rule{
			Rule: c, plan: p, actions: newLimiter(cmp.Or(c.Rate, DefaultRuleRate)),
			scopes: map[string]*scope{}, strikes: map[report.Action]int{},
		}
		if c.Origin != nil {
			var err error
			if r.origin, err = origin.New(*c.Origin, c.Match.Names()); err != nil {
				p.close()
				return nil, errors.New("the rule for " + c.Match.String() + ": " + err.Error())
			}
		}
		if c.Marker != nil {
			markers = append(markers, c.Marker.Value)
		}
		p.rules = append(p.rules, r)
	}
	p.classifier = command.NewClassifier(markers)
	return p, nil
}

func (p *plan) close() {
	for _, r := range p.rules {
		if r.origin != nil {
			r.origin.Close()
		}
	}
}

// Update hands over the detectors' latest targets.
func (m *Mitigator) Update(keyspaces []*report.Targets) {
	m.targets.Store(&snapshot{keyspaces, time.Now()})
}

// Run acts until ctx ends, and then waits for the actions under way to tidy up.
func (m *Mitigator) Run(ctx context.Context) {
	ticker := time.NewTicker(planEvery)
	defer ticker.Stop()
	for ctx.Err() == nil {
		p := m.plan.Load()
		planCtx, cancel := context.WithCancel(ctx)
		for ctx.Err() == nil && m.plan.Load() == p {
			select {
			case <-ctx.Done():
			case now := <-ticker.C:
				m.planAll(planCtx, p, now)
			}
		}
		cancel()
		m.jobs.Wait()
		p.close()
	}
}

func (m *Mitigator) planAll(ctx context.Context, p *plan, now time.Time) {
	snapshot := m.targets.Load()
	if snapshot == nil || now.Sub(snapshot.at) > staleTargets {
		return
	}
	m.writes.forgetOld(now)
	for _, targets := range snapshot.keyspaces {
		for _, r := range p.rules {
			if r.Server != "" && r.Server != targets.Keyspace {
				continue
			}
			s := r.scopes[targets.Keyspace]
			if s == nil {
				s = &scope{
					Mitigator: m, rule: r, keyspace: targets.Keyspace, keys: map[string]*managedKey{},
					indexes: m.finderFor(ctx, r, targets.Keyspace), attachBy: now.Add(findServers),
				}
				r.scopes[targets.Keyspace] = s
			}
			s.planOnce(ctx, targets, now, len(snapshot.keyspaces) == 1 || r.Server != "")
		}
	}
	m.checkServers(p, snapshot.keyspaces, now)
}

// checkServers tells, once, of the rules that name a server which is not watched.
func (m *Mitigator) checkServers(p *plan, keyspaces []*report.Targets, now time.Time) {
	if p.began.IsZero() || len(keyspaces) == 0 {
		p.began = now
	}
	if p.serversChecked || now.Sub(p.began) < findServers || m.opts.OnAlarm == nil {
		return
	}
	p.serversChecked = true
	var names []string
	for _, targets := range keyspaces {
		names = append(names, targets.Keyspace)
	}
	for _, r := range p.rules {
		if len(r.scopes) == 0 {
			m.opts.OnAlarm(r.Match.String(), fmt.Sprintf("it does nothing, as its server %s is not watched; name one of: %s", r.Server, strings.Join(names, ", ")))
		}
	}
}

// start runs a job, unless too many are running.
func (m *Mitigator) start(job func()) bool {
	if m.running.Load() >= maxJobs {
		return false
	}
	m.running.Add(1)
	m.jobs.Go(func() {
		defer m.running.Add(-1)
		job()
	})
	return true
}

func (m *Mitigator) record(action report.Mitigation) {
	action.At = time.Now().UTC()
	m.mu.Lock()
	m.totals[report.MitigationTotal{Action: action.Action, Result: action.Result}] += action.Count
	m.recent = append(m.recent[max(len(m.recent)+1-maxRecent, 0):], action)
	m.mu.Unlock()
	if m.opts.OnAction != nil {
		m.opts.OnAction(action)
	}
}

// Report returns what has been done, with keys unmasked. A nil Mitigator is one that is off.
func (m *Mitigator) Report() report.MitigationReport {
	snapshot := report.MitigationReport{Mode: string(Off), Recent: []report.Mitigation{}, Rules: []report.RuleStatus{}}
	var totals map[report.MitigationTotal]uint64
	if m != nil {
		for _, r := range m.plan.Load().rules {
			snapshot.Rules = append(snapshot.Rules, r.status())
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		snapshot.Mode, snapshot.ReloadFailed, totals = string(m.opts.Mode), m.reloadFailed, m.totals
		snapshot.Recent = append(snapshot.Recent, m.recent...)
	}
	for _, action := range report.Actions() {
		for _, result := range report.Results() {
			total := report.MitigationTotal{Action: action, Result: result}
			total.Count = totals[total]
			snapshot.Totals = append(snapshot.Totals, total)
		}
	}
	return snapshot
}

func (r *rule) status() report.RuleStatus {
	r.mu.Lock()
	defer r.mu.Unlock()
	held := []report.StoppedAction{}
	for _, h := range r.holds {
		if time.Now().Before(h.until) {
			held = append(held, h.StoppedAction)
		}
	}
	return report.RuleStatus{
		Rule: r.Match.String(), Misrouted: r.test.misrouted.Load(), Held: held, BreakerOpen: r.origin != nil && r.origin.BreakerOpen(),
		Stopped: append([]report.StoppedAction{}, r.stopped...),
	}
}
