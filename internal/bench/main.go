// Command bench measures drover against its speed and memory targets, and exits non-zero when
// one is missed. Run it inside the module: go run ./internal/bench [name...]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

type benchmark struct {
	name, about string
	run         func(context.Context, *workspace) ([]target, error)
}

func benchmarks() []benchmark {
	return []benchmark{
		{"analyze", "drover analyze beside mawk on the standard MONITOR file", benchAnalyze},
		{"inputs", "drover analyze beside mawk on other traffic, on gzip, on standard input and on a tiny file", benchInputs},
		{"scale", "memory and CPU from 1 to 10 million distinct keys in thousands of shapes", benchScale},
		{"socket", "drover run on the fastest MONITOR stream that one Redis can send", benchSocket},
		{"querylog", "drover analyze beside pgBadger and pt-query-digest on database logs", benchQueryLog},
		{"kafka", "drover forward and drover run on either side of a broker", benchKafka},
		{"outputs", "a scrape, the JSON, the page and the reports, tiny and at full load, and an idle run", benchOutputs},
		{"verdicts", "precision and recall on simulated scenarios, half of them healthy", benchVerdicts},
		{"cost", "what drover costs a saturated Redis, by default settings with notifications", benchCost},
		{"capture", "drover analyze on packets, and a live capture of a saturated Redis beside MONITOR", benchCapture},
		{"sampled", "what drover still finds on a saturated Redis", benchSampled},
	}
}

// target is a promise, and whether a benchmark found it kept.
type target struct {
	text string
	met  bool
}

// workspace is what the benchmarks share.
type workspace struct {
	drover    string // the binary under test
	standard  string // where the standard file goes
	runs      int
	seed      uint64 // of the first simulated scenario
	scenarios int
	span      time.Duration // of one run of cost, capture or socket
	stampedes int
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	write := flag.String("write", "", "only write the MONITOR files into `directory`, for profiling")
	runs := flag.Int("runs", 5, "how often to run each program")
	seed := flag.Uint64("seed", 0, "the first scenario of verdicts")
	scenarios := flag.Int("scenarios", 1000, "how many scenarios verdicts runs")
	span := flag.Duration("span", 3*time.Second, "how long each run of cost, capture and socket is measured")
	stampedes := flag.Int("stampedes", 20, "how many stampedes sampled stages, 15 s apart")
	flag.Usage = usage
	flag.Parse()
	if *write != "" {
		return writeInputs(*write)
	}
	if *runs < 1 || *scenarios < 1 || *stampedes < 1 || *span <= 0 {
		return errors.New("-runs, -scenarios, -stampedes and -span must be above zero")
	}
	chosen, err := choose(flag.Args())
	if err != nil {
		return err
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "drover-bench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	ws := &workspace{
		drover: filepath.Join(dir, "drover"), standard: filepath.Join(dir, "standard.txt"),
		runs: *runs, seed: *seed, scenarios: *scenarios, span: *span, stampedes: *stampedes,
	}

	var missed []error
	for _, b := range chosen {
		fmt.Printf("%s: %s\n", b.name, b.about)
		targets, err := b.run(ctx, ws)
		if err != nil {
			return fmt.Errorf("%s: %w", b.name, err)
		}
		for _, t := range targets {
			verdict := "met"
			if !t.met {
				verdict = "MISSED"
				missed = append(missed, fmt.Errorf("%s missed its target: %s", b.name, t.text))
			}
			fmt.Printf("  %-7s %s\n", verdict, t.text)
		}
	}
	return errors.Join(missed...)
}

func usage() {
	fmt.Fprintln(os.Stderr, "Usage: go run ./internal/bench [flags] [name...]\n\nBenchmarks (all by default):")
	for _, b := range benchmarks() {
		fmt.Fprintf(os.Stderr, "  %-10s %s\n", b.name, b.about)
	}
	fmt.Fprintln(os.Stderr, "\nFlags:")
	flag.PrintDefaults()
}

func choose(names []string) ([]benchmark, error) {
	all := benchmarks()
	if len(names) == 0 {
		return all, nil
	}
	var chosen []benchmark
	for _, name := range names {
		i := slices.IndexFunc(all, func(b benchmark) bool { return b.name == name })
		if i < 0 {
			return nil, fmt.Errorf("no benchmark is named %q; -help lists them", name)
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}
