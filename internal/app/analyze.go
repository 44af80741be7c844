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

// Analyze returns one masked report on all inputs: files in turn, then servers together. Cancelling
// ctx ends a pipe or a server's stream, and the report covers what came until then.
func Analyze(ctx context.Context, o AnalyzeOptions) (*detector.Report, error) {
	file, err := config.Load(o.ConfigFile)
	if err != nil {
		return nil, err
	}
	paths, urls, err := splitInputs(o.Inputs)
	if err != nil {
		return nil, err
	}
	servers, err := o.servers(urls, file, true)
	if err != nil {
		return nil, err
	}
	if paths, err = oldestFirst(ctx, paths); err != nil {
		return nil, err
	}

	p := newPipeline(detectorConfig(file), o.Keys)
	recordings := recordings{pipeline: p, nullMarkers: file.NullMarkers, logger: o.Logger, progress: o.Progress}
	if err := recordings.read(ctx, paths); err != nil {
		return nil, err
	}
	if len(servers) > 0 && ctx.Err() == nil {
		if err := o.watch(ctx, p, servers); err != nil {
			return nil, err
		}
	}
	return p.finish(), nil
}

func (o AnalyzeOptions) watch(ctx context.Context, p *pipeline, servers []collector.Source) error {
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
	if err := p.watch(ctx, servers); err != nil {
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
