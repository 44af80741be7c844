package live

import (
	"cmp"
	"context"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/live/safety"
	"github.com/drover/drover/report"
)

// examinedLoad is the span over which an examination measures a node's load.
const examinedLoad = 400 * time.Millisecond

// Examination is what watching a node would be like, at its present load.
type Examination struct {
	Name string
	// State is what the source would report. If it is not Up, only its Problem and, if the node
	// answered, the Permissions are known.
	State collector.SourceState
	Survey
	RoundTrip time.Duration

	Permissions []Permission
	// Flags are the notification flags that are set or, unless FlagsKnown, that were seen to work.
	// WantedFlags adds those that drover needs, and WouldEnable is true if it would set them itself.
	Flags, WantedFlags      string
	FlagsKnown, WouldEnable bool
	// SetFlags is the command that sets WantedFlags.
	SetFlags string

	// Remedy is State.Remedy in parts.
	Remedy report.Remedy

	// Verdict is the guard's. Exposure is how long the node would go on sending notifications to a
	// reader that has stopped, or 0 if they would need no lease, or have none.
	Verdict  safety.Verdict
	Exposure time.Duration
	// NeedsLease is true if the node could not bear a subscriber's full buffer.
	NeedsLease bool
	// Budget is the share of a core that MONITOR may take; it is 0 if MONITOR is not wanted.
	Budget float64
}

// Examine finds out what Run would see, and changes nothing on the node.
func (s *Source) Examine(ctx context.Context) Examination {
	e := Examination{Name: s.Name()}
	c := &control{source: s}
	defer c.close()
	if err := c.examine(ctx, &e); err != nil {
		e.State = collector.SourceState{Live: true, BesideCapture: s.opts.BesideCapture, Problem: s.describe(err).Error()}
	}
	return e
}

func (c *control) examine(ctx context.Context, e *Examination) error {
	var surveyErr error
	// A node that allows neither stream has answered all the same, and can say what else it refuses.
	if e.Survey, surveyErr = c.survey(ctx); surveyErr != nil && (e.MonitorRefusal == nil || e.Subscribe || !isAccessError(surveyErr)) {
		return surveyErr
	}
	if e.Info.Mode == "sentinel" {
		return errSentinel
	}
	if e.Subscribe && e.lease.name == "" && e.LeaseRefusal == nil {
		var err error
		if e.lease, e.LeaseRefusal, err = c.findLease(ctx, &e.Survey); err != nil {
			return err
		}
	}
	if err := c.tryPermissions(ctx, e); err != nil || surveyErr != nil {
		return cmp.Or(surveyErr, err)
	}
	if err := c.measureLoad(ctx, e); err != nil {
		return err
	}
	e.predict(c.source)
	return nil
}

func (c *control) measureLoad(ctx context.Context, e *Examination) error {
	if !e.Info.Known {
		return nil
	}
	first, err := c.readInfo(ctx, Info{})
	if err != nil {
		return err
	}
	if !pause(ctx, examinedLoad) {
		return ctx.Err()
	}
	e.Info, err = c.readInfo(ctx, first)
	return err
}

// predict asks a session that never runs what it would report.
func (e *Examination) predict(source *Source) {
	s := newNode(source, func(b *collector.Batch) *collector.Batch { return b }).newSession(e.Survey)
	s.survey.flags = s.flags()
	flags := &s.survey.flags
	e.Flags, e.WantedFlags, e.FlagsKnown = flags.flags, flags.wanted(), flags.known
	e.SetFlags = flags.command(e.WantedFlags)
	if source.opts.EnableNotifications && e.Subscribe && (s.mayMonitor() || s.maySubscribe()) && flags.known && e.Flags != e.WantedFlags {
		if flags.setRefused = e.Refuses(configSet); !flags.setRefused {
			flags.flags, e.WouldEnable = e.WantedFlags, true
		}
	}
	s.judge(time.Now())
	s.attaches, s.continuous = 1, s.mayMonitor() && s.plan.Continuous(time.Now())
	s.sampled = s.mayMonitor() && !s.continuous
	_, lease := s.subscription()
	e.State, e.Remedy, e.Verdict, e.Exposure, e.NeedsLease = s.sight(), s.remedy(), s.verdict, leasesInFlight*lease, s.needsLease()
	e.State.RanksKeys = source.opts.HotKeys && !e.State.Commands && e.Info.Known && !e.Refuses("HOTKEYS")
	if e.State.MonitorOff != nil {
		e.State.MonitorOff.RanksKeys = e.State.RanksKeys
	}

	if !source.opts.NoMonitor {
		e.Budget = source.opts.Budget
	}
	if e.State.Commands {
		e.State.Cost = min(e.Info.MonitorCost(), 1)
	}
	if e.State.Sampled {
		e.State.Cost, e.State.Coverage = e.Budget, min(e.Budget/e.State.Cost, 0.99)
	}
}
