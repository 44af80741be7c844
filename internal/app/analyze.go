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
	"github.com/drover/drover/detector"
	"github.com/drover/drover/internal/config"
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
}

// Analyze returns one masked report on all inputs: files in turn, then servers together, with the
// query logs beside both. Cancelling ctx ends a pipe or a server's stream, and the report
// covers what came until then.
func Analyze(ctx context.Context, o AnalyzeOptions) (*detector.Report, error) {
	file, err := config.Load(o.ConfigFile)
	if err != nil {
		return nil, err
	}
	paths, urls, err := splitInputs(o.Inputs)
	if err != nil {
		return nil, err
	}
	if slices.Contains(paths, "-") && slices.Contains(o.Logs.Patterns, "-") {
		return nil, errors.New("standard input cannot be both a recording and a --query-log; give one of them as a file")
	}
	servers, err := o.servers(urls, file, true)
	if err != nil {
		return nil, err
	}
	if paths, err = oldestFirst(ctx, paths); err != nil {
		return nil, err
	}

	p := newPipeline(detectorConfig(file), o.Keys)
	if len(paths) > 0 || len(servers) == 0 {
		if err := o.replay(ctx, p, paths, file.NullMarkers); err != nil {
			return nil, err
		}
		o.Logs.Patterns = slices.DeleteFunc(o.Logs.patterns(), readsOnce)
	}
	if len(servers) > 0 && ctx.Err() == nil {
		if err := o.watch(ctx, p, servers); err != nil {
			return nil, err
		}
	}
	return p.finish(), nil
}

// replay reads the recordings and the logs, merged by time.
func (o AnalyzeOptions) replay(ctx context.Context, p *pipeline, paths, nullMarkers []string) error {
	logs, err := newLogMerge(ctx, o.Logs, p, o.Logger)
	if err != nil {
		return err
	}
	defer logs.close()
	recordings := recordings{observe: logs.observe, nullMarkers: nullMarkers, logger: o.Logger, progress: o.Progress}
	if err := recordings.read(ctx, paths); err != nil {
		return err
	}
	defer showProgress(o.Progress, func() string { return fmt.Sprintf("Reading, %d statements so far", logs.handed.Load()) })()
	return logs.finish()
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
		r := p.snapshot.Load()
		return fmt.Sprintf("Watching, %s%s; commands: %d, incidents: %d. Ctrl-C reports now.",
			time.Since(start).Truncate(time.Second), limit, r.Commands, len(r.Incidents))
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
