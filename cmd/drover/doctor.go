package main

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/alecthomas/kong"

	"github.com/drover/drover/internal/app"
)

type doctorCommand struct {
	Servers []string `arg:"" optional:"" name:"addr" sep:"none" help:"Servers to check, as with --redis.addr."`
	Addrs   []string `name:"redis.addr" sep:"none" placeholder:"ADDR" help:"Server to check: host:port, or a redis://, rediss:// or unix:// URL. Repeat it for several. Default: 127.0.0.1:6379, or none with --query-log or --capture.interface."`
	redisFlags
	interfaceFlags
	portFlags
	queryLogFlags
	ConfigFile string `name:"config.file" placeholder:"FILE" help:"YAML file to check. Each mitigation rule is tried against its origin."`
}

func (*doctorCommand) Help() string {
	return `Give it the --redis.*, --capture.* and --query-log flags that you would give to run. It checks every node of a cluster or Sentinel and the end of each log, and changes nothing. With --config.file it asks each mitigation rule's origin for a cached id, and prints the least ACL. The exit status is 1 if drover would see nothing, or a rule would fail.

Examples:

	drover doctor cache.internal:6379
	drover doctor --capture.interface eth0
	drover doctor cache.internal:6379 --query-log /var/log/postgresql
	drover doctor cache.internal:6379 --config.file drover.yml
	drover doctor --redis.addr cache.internal:6380 --redis.tls-ca-file ca.pem --redis.user drover --redis.password-file password`
}

func (c *doctorCommand) Validate() error { return c.needInterface(c.Interface) }

func (c *doctorCommand) Run(ctx context.Context, parsed *kong.Context) error {
	// Arguments take the place of the default and the variable, and add to the flag.
	lists := c.Servers
	if len(lists) == 0 || slices.ContainsFunc(parsed.Path, func(p *kong.Path) bool { return p.Flag != nil && p.Flag.Name == "redis.addr" }) {
		lists = append(lists, c.Addrs...)
	}
	addrs, err := addrFlags{lists}.addrs(c.hasLogs() || c.Interface != "")
	if err != nil {
		return err
	}
	report, err := app.Doctor(ctx, app.Settings{
		ConfigFile: c.ConfigFile, Redis: c.redisOptions(), Logs: c.logOptions(), CaptureInterface: c.Interface, CapturePorts: c.Ports.numbers,
	}, addrs)
	if err != nil {
		return err
	}
	if err := report.WriteText(os.Stdout); err != nil {
		return err
	}
	if report.SeesNothing() {
		return errors.New("nothing would be seen; mend what is marked FAIL or GAP")
	}
	if len(report.BrokenRules()) > 0 {
		return errors.New("a mitigation rule would fail; mend what is marked FAIL")
	}
	return nil
}
