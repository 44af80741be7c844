package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/drover/drover/internal/bench/strain"
	"github.com/drover/drover/internal/bench/trace"
)

const (
	maxTinyWall  = 50 * time.Millisecond
	maxRSSGrowth = 1.25
	maxCPUGrowth = 13
	fewKeys      = 1_000_000
	manyKeys     = 10_000_000
)

// route is how a file reaches a program.
type route int

const (
	byName route = iota
	gzipped
	piped
)

// drover returns a shell script that analyzes the file $0 with the binary $1. The CPU time of a
// pipeline is that of all its programs.
func (r route) drover() string {
	if r == piped {
		return `cat "$0" | "$1" analyze --format json -`
	}
	return `exec "$1" analyze --format json "$0"`
}

func (r route) mawk() string {
	const count = `mawk '{c[$5]++}'`
	return [...]string{byName: `exec ` + count + ` "$0"`, gzipped: `gzip -dc "$0" | ` + count, piped: `cat "$0" | ` + count}[r]
}

type input struct {
	trace.Workload
	route route
}

func (in input) save(dir string) (path string, _ error) {
	path = filepath.Join(dir, in.Name+".txt")
	if in.route != gzipped {
		return path, writeFile(path, in.Write)
	}
	return path + ".gz", writeFile(path+".gz", func(w io.Writer) error {
		packed := gzip.NewWriter(w)
		return errors.Join(in.Write(packed), packed.Close())
	})
}

func singleKeyInputs() []input {
	inputs := []input{{trace.Standard().Workload("gzip"), gzipped}, {trace.Standard().Workload("stdin"), piped}}
	for _, w := range trace.SingleKey() {
		inputs = append(inputs, input{Workload: w})
	}
	return inputs
}

func tiny() input {
	file := trace.Standard()
	file.Lines = 100
	return input{Workload: file.Workload("tiny")}
}

func writeInputs(dir string) error {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	get, mget := trace.Gets()
	others := []input{{Workload: standard()}, {Workload: get}, {Workload: mget}, {Workload: trace.Distinct(fewKeys)}, tiny()}
	for _, in := range append(others, singleKeyInputs()...) {
		if in.route == piped {
			continue // the standard file again
		}
		if _, err := in.save(dir); err != nil {
			return err
		}
	}
	return nil
}

func benchInputs(ctx context.Context, ws *workspace) (targets []target, _ error) {
	if err := strain.Build(ctx, ws.drover); err != nil {
		return nil, err
	}
	var peak int64
	for _, in := range singleKeyInputs() {
		r, err := ws.race(ctx, in)
		if err != nil {
			return nil, err
		}
		targets, peak = append(targets, r.atLeast(1)), max(peak, r.drover.peakRSS)
	}
	single, multi := trace.Gets()
	get, getErr := ws.race(ctx, input{Workload: single})
	mget, mgetErr := ws.race(ctx, input{Workload: multi})
	small, smallErr := ws.race(ctx, tiny())
	if err := cmp.Or(getErr, mgetErr, smallErr); err != nil {
		return nil, err
	}
	perKey, wall := mget.drover.medianCPU().Seconds()/get.drover.medianCPU().Seconds(), median(small.drover.wall)
	return append(targets,
		get.atLeast(1),
		target{fmt.Sprintf("a key of an MGET takes %.2f of a GET's CPU time (at most 1)", perKey), perKey <= 1},
		target{fmt.Sprintf("100 lines take %v of wall time (under %v)", wall.Round(100*time.Microsecond), maxTinyWall), wall < maxTinyWall},
		rssTarget(peak),
	), nil
}

func benchScale(ctx context.Context, ws *workspace) ([]target, error) {
	if err := strain.Build(ctx, ws.drover); err != nil {
		return nil, err
	}
	var few, many samples
	sizes := []struct {
		keys int
		took *samples
		path string
	}{{keys: fewKeys, took: &few}, {keys: manyKeys, took: &many}}
	for i, size := range sizes {
		path, err := input{Workload: trace.Distinct(size.keys)}.save(filepath.Dir(ws.standard))
		if err != nil {
			return nil, err
		}
		sizes[i].path = path
	}
	for range ws.runs {
		for _, size := range sizes {
			report, err := size.took.measure(ctx, ws.drover, "analyze", "--format", "json", size.path)
			if err := cmp.Or(err, checkAllRead(report, size.keys)); err != nil {
				return nil, err
			}
		}
	}
	inherited, err := inheritedRSS(ctx)
	for _, size := range sizes {
		fmt.Printf("  %8d keys  %s\n", size.keys, size.took.describe(inherited))
		err = errors.Join(err, os.Remove(size.path))
	}
	memory, cpu := float64(many.peakRSS)/float64(few.peakRSS), many.medianCPU().Seconds()/few.medianCPU().Seconds()
	return []target{
		{fmt.Sprintf("peak RSS grows %.2f times (at most %v)", memory, maxRSSGrowth), memory <= maxRSSGrowth},
		rssTarget(many.peakRSS),
		{fmt.Sprintf("CPU time grows %.1f times (at most %v)", cpu, maxCPUGrowth), cpu <= maxCPUGrowth},
	}, err
}
