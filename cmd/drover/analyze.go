package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/drover/drover/internal/app"
	"github.com/drover/drover/internal/render"
	"github.com/drover/drover/report"
)

type analyzeCommand struct {
	Inputs   []string         `arg:"" optional:"" name:"input" help:"A recording (MONITOR output, pcap, pcapng or from --save; plain or compressed), - for standard input, or a Redis URL."`
	Format   string           `enum:"text,json,markdown,html" default:"text" help:"Format of the report: text, json, markdown or html."`
	Duration time.Duration    `default:"30s" help:"How long to watch a URL; 0 means until Ctrl-C."`
	Save     string           `placeholder:"FILE" help:"Also write what is read as a recording, masked as --keys says and free of values."`
	Compare  []string         `sep:"none" placeholder:"FILE" help:"Say for each pattern how loads and origin time differ from this earlier recording. Repeat it if that run has several files."`
	FailOn   *report.Severity `enum:"warning,critical" placeholder:"SEVERITY" help:"Exit with status 3 if there is an incident, new or standing, of at least this severity: warning or critical."`
	sharedFlags
	logFlags `set:"log_level=warn"`
}

func (*analyzeCommand) Help() string {
	return `All inputs go into one report. Without --fail-on, the exit status is 0 whether or not there are incidents.

Examples:

	drover analyze monitor.log monitor.log.1.gz
	redis-cli monitor | drover analyze -
	drover analyze redis.pcap --capture.port 6380
	tcpdump -i any -U -w - tcp port 6379 | drover analyze -
	drover analyze redis://cache.internal:6379 --duration 1m --format json
	drover analyze redis://cache.internal:6379 --save tonight.drover
	drover analyze monitor.log --query-log /var/log/postgresql
	drover analyze monitor.log --format html > post-mortem.html
	drover analyze --query-log mysql-slow.log
	drover analyze redis://127.0.0.1:6379 --duration 5m --fail-on critical
	drover analyze after.drover --compare before.drover`
}

func (c *analyzeCommand) Validate() error {
	if len(c.Inputs) == 0 && !c.hasLogs() {
		return errors.New("nothing to analyze; give a recording, a Redis URL or --query-log")
	}
	if c.Duration < 0 {
		return errors.New("--duration cannot be negative")
	}
	return nil
}

func (c *analyzeCommand) Run(ctx context.Context) error {
	logger, flush := c.logger()
	settings, err := c.settings(logger, false)
	if err != nil {
		flush()
		return err
	}
	options := app.AnalyzeOptions{Settings: settings, Inputs: c.Inputs, Duration: c.Duration, Save: c.Save, Compare: c.Compare}
	if term.IsTerminal(int(os.Stderr.Fd())) {
		options.Progress = os.Stderr
	}
	r, err := app.Analyze(ctx, options)
	if flush(); r == nil {
		return err
	}
	if err = errors.Join(err, c.write(r)); c.FailOn == nil {
		return err
	}
	doubt, verdict := app.Gate(r, *c.FailOn)
	if doubt != "" {
		fmt.Fprintln(os.Stderr, "drover:", doubt)
	}
	if err != nil && verdict != nil { // the failure decides the status
		return fmt.Errorf("%w\n%s", err, verdict.Error())
	}
	return cmp.Or(err, verdict)
}

func (c *analyzeCommand) write(r *app.Report) error {
	switch c.Format {
	case "json":
		return render.JSON(os.Stdout, r)
	case "markdown":
		return render.Markdown(os.Stdout, r)
	case "html":
		return render.HTML(os.Stdout, r)
	default:
		return render.Text(os.Stdout, r)
	}
}
