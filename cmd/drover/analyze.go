package main

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/drover/drover/internal/app"
	"github.com/drover/drover/internal/render"
)

type analyzeCommand struct {
	Inputs   []string      `arg:"" optional:"" name:"input" help:"A recording (MONITOR output, pcap, pcapng or from --save; plain or compressed), - for standard input, or a Redis URL."`
	Format   string        `enum:"text,json,markdown,html" default:"text" help:"Format of the report: text, json, markdown or html."`
	Duration time.Duration `default:"30s" help:"How long to watch a URL; 0 means until Ctrl-C."`
	Save     string        `placeholder:"FILE" help:"Also write what is read as a recording, masked as --keys says and free of values."`
	sharedFlags
	logFlags `set:"log_level=warn"`
}

func (*analyzeCommand) Help() string {
	return `All inputs go into one report. The exit status is 0 whether or not there are incidents.

Examples:

	drover analyze monitor.log monitor.log.1.gz
	redis-cli monitor | drover analyze -
	drover analyze redis.pcap --capture.port 6380
	tcpdump -i any -U -w - tcp port 6379 | drover analyze -
	drover analyze redis://cache.internal:6379 --duration 1m --format json
	drover analyze redis://cache.internal:6379 --save tonight.drover
	drover analyze monitor.log --query-log /var/log/postgresql
	drover analyze monitor.log --format html > post-mortem.html
	drover analyze --query-log mysql-slow.log`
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
	options := app.AnalyzeOptions{Settings: settings, Inputs: c.Inputs, Duration: c.Duration, Save: c.Save}
	if term.IsTerminal(int(os.Stderr.Fd())) {
		options.Progress = os.Stderr
	}
	report, err := app.Analyze(ctx, options)
	if flush(); report == nil {
		return err
	}
	return errors.Join(err, c.write(report))
}

func (c *analyzeCommand) write(report *app.Report) error {
	switch c.Format {
	case "json":
		return render.JSON(os.Stdout, report)
	case "markdown":
		return render.Markdown(os.Stdout, report)
	case "html":
		return render.HTML(os.Stdout, report)
	default:
		return render.Text(os.Stdout, report)
	}
}
