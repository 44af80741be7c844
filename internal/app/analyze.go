package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/logfile"
	"github.com/drover/drover/collector/wire"
	"github.com/drover/drover/internal/config"
	"github.com/drover/drover/report"
)

// AnalyzeOptions are the flags and arguments of drover analyze.
type AnalyzeOptions struct {
	Settings
	// Inputs are paths, "-" for standard input, or Redis URLs.
	Inputs []string
	// Duration is how long URLs are watched; zero means until ctx is cancelled.
	Duration time.Duration
	// Progress, if set, is a terminal on which to show how far the work has got.
	Progress io.Writer
	// Save, if set, is the file to which what is read is written as a recording.
	Save string
	// Compare holds the files of an earlier run, if the report is to be compared with one.
	Compare []string
}

// Report is what Analyze finds.
type Report = report.Report

// Analyze returns one masked report on all inputs: files in the order of their times, then servers, with the
// query logs beside both. Cancelling ctx ends a pipe or a server's stream, and the report
// covers what came until then. If only saving or comparing fails, it returns both the report and the error.
func Analyze(ctx context.Context, o AnalyzeOptions) (*Report, error) {
	if err := o.checkEarlier(); err != nil {
		return nil, err
	}
	r, err := analyze(ctx, o)
	if r != nil && len(o.Compare) > 0 {
		err = errors.Join(err, o.addComparison(ctx, r))
	}
	return r, err
}

func analyze(ctx context.Context, o AnalyzeOptions) (*Report, error) {
	file, err := config.Load(o.ConfigFile)
	if err != nil {
		return nil, err
	}
	paths, urls, err := splitInputs(o.Inputs)
	if err != nil {
		return nil, err
	}
	o.Redis.FailFast = true
	servers, _, err := o.redisSources(ctx, urls, file, false)
	if err != nil {
		return nil, err
	}
	recordings, err := o.recordings(ctx, paths, file)
	if err != nil {
		return nil, err
	}

	p := newPipeline(detectorConfig(file), o.Keys, o.Secret)
	if o.Save != "" {
		// With Rehash, the recording gives this very report again.
		options := o.sealing(p.out.masker, wire.Options{Rehash: true})
		if p.saver, err = newSaver(o.Save, slices.Concat(paths, o.Compare, o.Logs.Distinct()), options); err != nil {
			return nil, err
		}
	}
	if len(paths) > 0 || len(servers) == 0 {
		recordings.OnKeyspaces = p.expectKeyspaces
		recordings.ShowProgress = func(line func() string) func() { return showProgress(o.Progress, line) }
		err = recordings.Run(ctx, func(b *collector.Batch) { p.observe(b) })
		o.Logs.Patterns = slices.DeleteFunc(o.Logs.Distinct(), logfile.ReadsOnce)
	}
	if err == nil && len(servers) > 0 && ctx.Err() == nil {
		err = o.watch(ctx, p, servers)
	}
	var notSaved error
	if p.saver != nil {
		notSaved = p.saver.close(err == nil)
	}
	if err != nil {
		return nil, errors.Join(err, notSaved)
	}
	return p.finish(), notSaved
}

func (o AnalyzeOptions) watch(ctx context.Context, p *pipeline, servers []collector.Source) error {
	logs, err := o.Logs.Sources(o.Logger)
	if err != nil {
		return err
	}
	limit := ""
	if o.Duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, o.Duration)
		defer cancel()
		limit = " of " + o.Duration.String()
	}
	p.announce(servers)
	p.publish()
	start := time.Now()
	defer showProgress(o.Progress, func() string {
		r := p.out.latest.Load()
		var incidents uint64
		for _, total := range r.Totals {
			incidents += total.Incidents
		}
		return fmt.Sprintf("Watching, %s%s; commands: %d, incidents: %d. Ctrl-C reports now.",
			time.Since(start).Truncate(time.Second), limit, r.Commands, incidents)
	})()
	if err := p.watch(ctx, append(servers, logs...)); err != nil {
		return err
	}
	for _, s := range p.publish().Sources {
		if !s.Up && s.Problem == notYetConnected {
			return fmt.Errorf("%s had not answered when the watch ended; check the address, or give a longer --duration", s.Name)
		}
	}
	return nil
}

func splitInputs(inputs []string) (paths, urls []string, _ error) {
	for _, in := range inputs {
		switch {
		case strings.Contains(in, "://"):
			urls = append(urls, in)
		case slices.Contains(paths, in): // it would count double
		case isAddress(in):
			return nil, nil, fmt.Errorf("there is no file %s; to watch a server, put redis:// before its address", in)
		default:
			paths = append(paths, in)
		}
	}
	return paths, urls, nil
}

func isAddress(in string) bool {
	_, port, _ := net.SplitHostPort(in[strings.LastIndexByte(in, '@')+1:])
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return false
	}
	_, err := os.Stat(in)
	return errors.Is(err, os.ErrNotExist)
}
