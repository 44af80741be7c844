package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/internal/bench/sqllog"
	"github.com/drover/drover/internal/bench/strain"
)

const (
	minTimesPeer   = 50
	maxQueryLogRSS = 64 * mebibyte
	maxTinyLogCPU  = 50 * time.Millisecond
	tinyLogBytes   = 20e3
	comparedBytes  = 10e6
	largeLogBytes  = 1e9
)

// logContest is a kind of log, and the program that people read it with today.
type logContest struct {
	name   string
	format sqllog.Format
	peer   []string       // its command, without the file; nil where drover is timed alone
	count  *regexp.Regexp // finds the number of statements in its output
}

func logContests() []logContest {
	// Without --no-version-check, pt-query-digest calls its maker's server.
	digest := func(kind string) []string {
		return []string{"pt-query-digest", "--no-version-check", "--progress", "time,3600", "--output", "json", "--type", kind}
	}
	digestCount := regexp.MustCompile(`(?s)"global".*?"query_count"\s*:\s*(\d+)`)
	return []logContest{
		{
			"PostgreSQL stderr", sqllog.Postgres(),
			[]string{"pgbadger", "--quiet", "--format", "stderr", "--prefix", sqllog.PostgresPrefix, "--extension", "text", "--outfile", "-"},
			regexp.MustCompile(`Number of queries: ([\d,]+)`),
		},
		{name: "PostgreSQL syslog", format: sqllog.PostgresSyslog()},
		{name: "PostgreSQL csvlog", format: sqllog.PostgresCSV()},
		{name: "PostgreSQL jsonlog", format: sqllog.PostgresJSON()},
		{"MySQL general", sqllog.MySQLGeneral(), digest("genlog"), digestCount},
		{"MySQL slow", sqllog.MySQLSlow(), digest("slowlog"), digestCount},
	}
}

func benchQueryLog(ctx context.Context, ws *workspace) ([]target, error) {
	for _, c := range logContests() {
		if c.peer == nil {
			continue
		}
		if _, err := exec.LookPath(c.peer[0]); err != nil {
			return nil, fmt.Errorf("install the peers with scripts/install-tools.sh bench: %w", err)
		}
	}
	if err := strain.Build(ctx, ws.drover); err != nil {
		return nil, err
	}
	path := filepath.Join(filepath.Dir(ws.drover), "query.log")
	var targets []target
	for _, c := range logContests() {
		fmt.Printf("  %s; medians of %d runs\n", c.name, ws.runs)
		trials := []func(context.Context, *workspace, string) (target, error){c.readTiny, c.compare, c.readLarge}
		if c.peer == nil {
			trials = slices.Delete(trials, 1, 2)
		}
		for _, trial := range trials {
			t, err := trial(ctx, ws, path)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			targets = append(targets, t)
		}
	}
	return targets, os.Remove(path)
}

func (c logContest) readTiny(ctx context.Context, ws *workspace, path string) (target, error) {
	statements, err := c.write(path, tinyLogBytes)
	if err != nil {
		return target{}, err
	}
	var drover samples
	for range ws.runs {
		if err := analyzeLog(ctx, &drover, ws.drover, path, statements); err != nil {
			return target{}, err
		}
	}
	text := fmt.Sprintf("%s: %d statements take %.0f ms of CPU (under %v)", c.name, statements, drover.medianCPU().Seconds()*1000, maxTinyLogCPU)
	return target{text, drover.medianCPU() < maxTinyLogCPU}, nil
}

func (c logContest) compare(ctx context.Context, ws *workspace, path string) (target, error) {
	statements, err := c.write(path, comparedBytes)
	if err != nil {
		return target{}, err
	}
	var drover, peer samples
	for range ws.runs {
		if err := analyzeLog(ctx, &drover, ws.drover, path, statements); err != nil {
			return target{}, err
		}
		if err := c.runPeer(ctx, &peer, path, statements); err != nil {
			return target{}, err
		}
	}
	if err := printRate(ctx, "drover on 10 MB", &drover, comparedBytes); err != nil {
		return target{}, err
	}
	if err := printRate(ctx, c.peer[0], &peer, comparedBytes); err != nil {
		return target{}, err
	}
	times := peer.medianCPU().Seconds() / drover.medianCPU().Seconds()
	text := fmt.Sprintf("%s: %.0f times %s's bytes per CPU-second (at least %d)", c.name, times, c.peer[0], minTimesPeer)
	return target{text, times >= minTimesPeer}, nil
}

func (c logContest) readLarge(ctx context.Context, ws *workspace, path string) (target, error) {
	statements, err := c.write(path, largeLogBytes)
	if err != nil {
		return target{}, err
	}
	var drover samples
	if err := analyzeLog(ctx, &drover, ws.drover, path, statements); err != nil {
		return target{}, err
	}
	text := fmt.Sprintf("%s: peak RSS on 1 GB is %.1f MiB (at most %d)", c.name, float64(drover.peakRSS)/mebibyte, maxQueryLogRSS/mebibyte)
	return target{text, drover.peakRSS <= maxQueryLogRSS}, printRate(ctx, "drover on 1 GB", &drover, largeLogBytes)
}

func (c logContest) write(path string, size int64) (statements int, err error) {
	f, err := os.Create(path)
	if err != nil {
		return 0, err
	}
	statements, err = c.format.Write(f, size)
	return statements, errors.Join(err, f.Close())
}

// runPeer fails unless the peer read every statement too: otherwise the two did different work.
func (c logContest) runPeer(ctx context.Context, s *samples, path string, statements int) error {
	out, err := s.measure(ctx, c.peer[0], slices.Concat(c.peer[1:], []string{path})...)
	if err != nil {
		return err
	}
	match := c.count.FindSubmatch(out)
	if match == nil {
		return fmt.Errorf("%s's output has no count of statements", c.peer[0])
	}
	if got := strings.ReplaceAll(string(match[1]), ",", ""); got != strconv.Itoa(statements) {
		return fmt.Errorf("of %d statements, %s reports %s", statements, c.peer[0], got)
	}
	return nil
}

// analyzeLog keeps a run that skipped work from passing as a fast one.
func analyzeLog(ctx context.Context, s *samples, drover, path string, statements int) error {
	report, err := s.measure(ctx, drover, "analyze", "--format", "json", "--query-log", path)
	if err != nil {
		return err
	}
	var got struct{ Statements, Unparsed int }
	if err := json.Unmarshal(report, &got); err != nil {
		return fmt.Errorf("read analyze's report: %w", err)
	}
	if got.Statements != statements || got.Unparsed != 0 {
		return fmt.Errorf("of %d statements, analyze reports %d, and %d unparsed", statements, got.Statements, got.Unparsed)
	}
	return nil
}

func printRate(ctx context.Context, name string, s *samples, size float64) error {
	inherited, err := inheritedRSS(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("    %-16s %6.1f MB per CPU-second; %s\n", name, size/1e6/s.medianCPU().Seconds(), s.describe(inherited))
	return nil
}
