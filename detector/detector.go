// Package detector turns events into verdicts about a cache.
//
// It does no I/O and reads no clock: everything runs on event time, so a replay gives the
// verdicts of the live run. Its memory is fixed whatever the traffic.
package detector

import (
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/internal/avalanche"
	"github.com/drover/drover/detector/internal/eventtime"
	"github.com/drover/drover/detector/internal/hotkey"
	"github.com/drover/drover/detector/internal/incident"
	"github.com/drover/drover/detector/internal/judge"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/detector/internal/penetration"
	"github.com/drover/drover/detector/internal/sqlmatch"
	"github.com/drover/drover/detector/internal/stampede"
	"github.com/drover/drover/detector/internal/stored"
	"github.com/drover/drover/detector/internal/wave"
	"github.com/drover/drover/detector/internal/whatif"
)

// kinds lists what the judges find, in the order of report.Kinds.
var kinds = []judge.Kind{hotkey.Kind, stampede.Kind, wave.Kind, penetration.Kind, avalanche.Kind}

// Detector holds all that is known of one cache. It is not safe for concurrent use.
type Detector struct {
	model     *model.Model
	incidents *incident.Log
	sql       *sqlmatch.Log
	stored    *stored.Sample
	judges    []judge.Judge
	hotKeys   *hotkey.Judge
	scans     *penetration.Judge
	waves     *wave.Judge
	whatIf    *whatif.Replay
	// unrecalled waits for the first time.
	unrecalled func() *Memory
}

// New returns a detector that has seen nothing.
func New(config Config) *Detector {
	d := &Detector{unrecalled: config.Recall}
	d.model = model.New(model.Config{
		Thresholds: config.Thresholds, Patterns: config.Patterns, Window: config.Window, Keyspace: config.Keyspace, Keyspaces: config.Keyspaces,
	}, (*ticks)(d))
	d.whatIf = whatif.New(d.model)
	d.incidents = incident.NewLog(d.model, config.Cache, config.OnIncident)
	d.sql = sqlmatch.New(d.model, d.incidents, config.MutedQueries, d.logsOf(config.Siblings))
	d.stored = stored.New(d.model)

	base := judge.Base{Model: d.model, Incidents: d.incidents}
	avalanches := avalanche.New(base)
	d.waves = wave.New(base, d.stored, avalanches.TakesReloads)
	stampedes := stampede.New(base)
	d.hotKeys, d.scans = hotkey.New(base), penetration.New(base)
	d.judges = []judge.Judge{d.hotKeys, stampedes, d.scans, d.waves, avalanches}
	return d
}

// logsOf turns a list of the cache's detectors into one of their logs. Without one, d is alone.
func (d *Detector) logsOf(siblings func() []*Detector) func() []*sqlmatch.Log {
	var logs []*sqlmatch.Log
	return func() []*sqlmatch.Log {
		if logs = logs[:0]; siblings == nil {
			logs = append(logs, d.sql)
			return logs
		}
		for _, sibling := range siblings() {
			logs = append(logs, sibling.sql)
		}
		return logs
	}
}

// Observe takes in a batch. It keeps no reference to it.
func (d *Detector) Observe(batch *collector.Batch) {
	if d.unrecalled != nil {
		d.recall(batch)
	}
	d.model.Observe(batch)
	d.sql.Observe(batch)
	d.model.PassTime(batch.Until)
	d.stored.Observe(batch)
}

// Finish judges what is pending at the end of the input, and ends every incident.
func (d *Detector) Finish() {
	d.stored.Count()
	d.model.Finish()
}

// Now returns the event time.
func (d *Detector) Now() time.Time { return d.model.Now.UTC() }

// NextProbes returns up to limit popular keys whose deadline or size is unknown, busiest first. The caller
// asks the server for those, and passes the answers in as OpTTL events.
func (d *Detector) NextProbes(limit int) []collector.KeyRef { return d.model.NextProbes(limit) }

// NextSampleRequests returns the MONITOR windows that would settle a verdict on a node that is sampled.
func (d *Detector) NextSampleRequests() []collector.SampleRequest {
	return d.model.TakeSampleRequests()
}

// ticks is a Detector as its clock drives it.
type ticks Detector

// Tick does the work for the step that ends at the given time.
func (d *ticks) Tick(at eventtime.Time) {
	m := d.model
	d.sql.Review(at)
	m.ReviewLoads()
	m.ReviewPatterns(at, func(p *model.Pattern) (busy bool) {
		d.sql.ReviewPattern(p, at)
		for _, j := range d.judges {
			busy = j.ReviewPattern(p, at) || busy
		}
		return busy
	})
	for _, j := range d.judges {
		j.Review(at)
	}
	if m.Every(time.Second, at) {
		m.ReviewKeys(at, func(t *model.TrackedKey) (busy bool) {
			for _, j := range d.judges {
				busy = j.ReviewKey(t, at) || busy
			}
			return busy
		})
	}
	d.incidents.Review(at)
	d.whatIf.Review(at)
	if m.Tidy(at); m.Ending {
		d.sql.ReviewAttributions()
	}
}

// Idle reports whether ticks have nothing to do until the next event.
func (d *ticks) Idle() bool {
	return d.model.Idle() && !d.sql.Busy() && !d.incidents.Busy() && !slices.ContainsFunc(d.judges, judge.Judge.Busy)
}

// ForgetTimes drops all that was measured against the old clock.
func (d *ticks) ForgetTimes() {
	d.model.ForgetTimes()
	d.sql.ForgetTimes()
	d.whatIf.Restart()
	d.stored.ForgetTimes()
	for _, j := range d.judges {
		j.ForgetTimes()
	}
}
