package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/live"
	"github.com/drover/drover/internal/demo"
	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/internal/mitigate"
	"github.com/drover/drover/internal/render"
	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/report"
)

const (
	demoBacklog = 64 // lines that may wait for the terminal; more are dropped
	readyPoll   = 10 * time.Millisecond
)

// DemoOptions are the flags of drover demo.
type DemoOptions struct {
	Web    WebOptions
	Keys   mask.Mode
	Secret string
	// Out takes the narration.
	Out io.Writer
}

// show is the traffic of a demo.
type show struct {
	about  string
	source collector.Source
	round  func(context.Context) error
	// remedy runs beside each round, and shows mitigation at work.
	remedy     func(ctx context.Context, say func(text string)) error
	mitigation MitigationOptions
}

// Demo runs the exporter on the shop, or on a recording of it where redis-server is missing,
// until ctx is cancelled.
func Demo(ctx context.Context, o DemoOptions) error {
	if err := stageDemo(ctx, o); ctx.Err() == nil {
		return err
	}
	return nil
}

func stageDemo(ctx context.Context, o DemoOptions) error {
	stage, err := demo.NewStage(ctx)
	if errors.Is(err, exec.ErrNotFound) {
		replay := demo.NewReplay()
		return present(ctx, o, show{
			about:  "There is no redis-server on PATH, so drover is watching a recording of a small shop.",
			source: replay, round: replay.Round, remedy: replay.Remedy,
		})
	}
	if err != nil {
		return err
	}
	defer stage.Close()
	rules, err := stage.Rules()
	if err != nil {
		return err
	}
	source, err := live.NewFleet([]string{stage.Addr()}, live.Options{FailFast: true})
	if err != nil {
		return err
	}
	return present(ctx, o, show{
		about:  "drover is watching a small shop on a private Redis at " + stage.Addr() + ".",
		source: source, round: stage.Round, remedy: stage.Remedy,
		mitigation: MitigationOptions{Mode: mitigate.On, Config: rules, Client: source.Client},
	})
}

func present(ctx context.Context, o DemoOptions, s show) error {
	lines := make(chan string, demoBacklog)
	say := func(who, text string) {
		select {
		case lines <- fmt.Sprintf("%s  %-6s  %s\n", time.Now().UTC().Format(time.TimeOnly), who, text):
		default:
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	e, err := Start(ctx, Options{
		Sources: []collector.Source{s.source}, Keys: o.Keys, Secret: o.Secret, Web: o.Web,
		Mitigation: s.mitigation,
		Sinks:      []Sink{&commentator{say: func(text string) { say("drover", text) }}},
	})
	if err != nil {
		return err
	}
	fmt.Fprintf(o.Out, "%s\n\n  Page     http://%[2]s/\n  Metrics  http://%[2]s/metrics\n  Report   http://%[2]s/api/v1/report\n\n"+
		"Four things will go wrong in the next 30 s. Times are in UTC. Ctrl-C stops the demo.\n\n", s.about, e.Addr())

	group.Go(e.Wait)
	group.Go(func() error {
		for !e.Ready() {
			if err := shop.Sleep(ctx, readyPoll); err != nil {
				return err
			}
		}
		narrate := func(text string) { say("shop", text) }
		for {
			group.Go(func() error { return demo.Narrate(ctx, narrate) })
			group.Go(func() error { return s.remedy(ctx, narrate) })
			if err := s.round(ctx); err != nil {
				return err
			}
		}
	})
	for {
		select {
		case line := <-lines:
			fmt.Fprint(o.Out, line)
		case <-ctx.Done():
			return group.Wait()
		}
	}
}

// commentator tells each incident as it begins and ends, and each finding when it is new.
type commentator struct {
	say    func(text string)
	listed []report.Finding
}

func (c *commentator) Incident(i report.Incident) {
	state := "found"
	if !i.Open() {
		state = "over"
	}
	c.say(fmt.Sprintf("%s %s: %s", render.KindName(i.Kind), state, render.Story(&i)))
}

func (c *commentator) Report(r *report.Report, _ time.Time, _ bool) {
	for _, f := range r.Findings {
		if !slices.ContainsFunc(c.listed, func(old report.Finding) bool { return old.Kind == f.Kind && old.Pattern == f.Pattern }) {
			c.say("finding: " + f.Text)
		}
	}
	c.listed = r.Findings
}
