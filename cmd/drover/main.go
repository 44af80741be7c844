// Command drover watches a Redis cache from outside, and says what is hitting the database and why.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/prometheus/common/version"
	"github.com/redis/go-redis/v9/logging"

	"github.com/drover/drover/internal/app"
	"github.com/drover/drover/internal/mask"
)

const (
	exitFailure   = 1
	exitUsage     = 2
	exitIncidents = 3
)

// These are low because the heap is mostly tables without pointers, which cost a collection next to nothing.
// run fills more tables than the other commands, and has time to spare.
const gcPercent, runGCPercent = 20, 15

const description = `drover watches a Redis cache from outside, and says what is hitting the database and why: hot keys, stampedes, synchronized expiry, penetration and avalanches.

Examples:

	drover demo
	drover doctor cache.internal:6379
	drover run --redis.addr cache.internal:6379
	drover analyze redis://cache.internal:6379 --duration 30s
	drover analyze monitor.log.gz`

// cli lists the commands. A command's Run method may ask for a context.Context, which a signal ends.
type cli struct {
	Demo    demoCommand    `cmd:"" help:"See drover at work on a small shop, with no set-up."`
	Doctor  doctorCommand  `cmd:"" help:"Check what drover would see and cost, and how to close each gap."`
	Analyze analyzeCommand `cmd:"" help:"Report on recordings, or on a short look at a server."`
	Run     runCommand     `cmd:"" help:"Watch Redis, and serve metrics and a report."`
	Forward forwardCommand `cmd:"" help:"Send what is seen of a cache to Kafka, for a drover run elsewhere."`

	Version kong.VersionFlag `env:"-" help:"Show the version."`
}

func main() { os.Exit(execute(os.Args[1:])) }

func execute(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the program at once

	if _, isSet := os.LookupEnv("GOGC"); !isSet {
		if debug.SetGCPercent(gcPercent); len(args) > 0 && args[0] == "run" {
			debug.SetGCPercent(runGCPercent)
		}
	}
	logging.Disable() // go-redis would write to standard error what drover logs itself
	stampVersion()
	if len(args) == 0 || len(args) == 1 && args[0] == "help" {
		args = []string{"--help"}
	}

	command, err := newParser(ctx, new(cli)).Parse(args)
	if err != nil {
		help := "drover --help"
		if parseErr, ok := errors.AsType[*kong.ParseError](err); ok && parseErr.Context.Selected() != nil {
			help = "drover " + parseErr.Context.Selected().Name + " --help"
		}
		printError(fmt.Errorf("%w\nSee %s", err, help), args)
		return exitUsage
	}
	if err := command.Run(); err != nil {
		if printError(err, args); errors.Is(err, app.ErrIncidents) {
			return exitIncidents
		}
		return exitFailure
	}
	return 0
}

// outliveReaders is for the commands that keep running. Go would end the program at a write to a
// standard output or error that has lost its reader.
func outliveReaders() { signal.Ignore(syscall.SIGPIPE) }

func newParser(ctx context.Context, commands *cli) *kong.Kong {
	return kong.Must(commands,
		kong.Name("drover"), kong.Description(description), kong.DefaultEnvars("DROVER"),
		kong.Vars{"version": version.Print("drover")}, kong.BindTo(ctx, (*context.Context)(nil)),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, WrapUpperBound: 110}), kong.PostBuild(groupFlags))
}

func printError(err error, args []string) {
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "DROVER_") {
			args = append(args, value)
		}
	}
	prefix := "drover: "
	for line := range strings.SplitSeq(withoutPasswords(err.Error(), args), "\n") {
		fmt.Fprintln(os.Stderr, prefix+mask.Printable(line))
		prefix = ""
	}
}
