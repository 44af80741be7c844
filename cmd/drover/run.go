package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"

	"github.com/drover/drover/internal/app"
)

const defaultAddr = "127.0.0.1:6379"

type runCommand struct {
	Addrs []string `name:"redis.addr" sep:"none" placeholder:"ADDR" help:"Server to watch: host:port, or a redis://, rediss:// or unix:// URL. Repeat it for several. Default: 127.0.0.1:6379, or none with --query-log."`
	sharedFlags
	Mitigate      app.MitigationMode `enum:"off,dry-run,on" default:"off" help:"Act on the mitigation rules of --config.file: off writes nothing, dry-run logs what it would do, on writes to Redis."`
	ConfigCheck   bool               `name:"config.check" help:"Check the flags and files, then exit without connecting."`
	ListenAddress string             `name:"web.listen-address" default:"127.0.0.1:10073" help:"Address to serve HTTP on."`
	WebConfigFile string             `name:"web.config.file" placeholder:"FILE" help:"Prometheus web configuration file, for TLS and authentication."`
	TelemetryPath string             `name:"web.telemetry-path" default:"/metrics" help:"Path of the metrics."`
	logFlags
}

func (*runCommand) Help() string {
	return `Serves /metrics, /api/v1/report, /-/healthy and /-/ready, and logs each incident.
SIGHUP reloads the mitigation rules.

Examples:

	drover run --redis.addr cache.internal:6379 --redis.enable-notifications
	DROVER_REDIS_ADDR=rediss://drover:PASSWORD@cache.internal:6380 drover run --web.listen-address :10073
	drover run --redis.addr cache.internal:6379 --query-log /var/log/postgresql
	drover run --config.file drover.yml --config.check
	drover run --config.file drover.yml --mitigate dry-run`
}

func (c *runCommand) Run(ctx context.Context) error {
	if _, isSet := os.LookupEnv("DROVER_REDIS_ADDR"); len(c.Addrs) == 0 && !isSet && !c.hasLogs() {
		c.Addrs = []string{defaultAddr}
	}
	var addrs []string
	for _, list := range c.Addrs {
		addrs = append(addrs, splitAddrs(list)...)
	}
	if len(addrs) == 0 && !c.hasLogs() {
		return errors.New("no server to watch; give --redis.addr or DROVER_REDIS_ADDR a value such as 127.0.0.1:6379")
	}
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	logger, flush := c.logger()
	defer flush()
	err := app.Run(ctx, app.RunOptions{
		Settings: c.settings(logger), Addrs: addrs, CheckOnly: c.ConfigCheck, Mitigate: c.Mitigate, Reload: hangups,
		Web: app.WebOptions{ListenAddress: c.ListenAddress, ConfigFile: c.WebConfigFile, TelemetryPath: c.TelemetryPath},
	})
	if err == nil && c.ConfigCheck {
		fmt.Println("The configuration is valid.")
	}
	return err
}

var nextURL = regexp.MustCompile(`[,\s]+(?:rediss?|unix)://`)

// splitAddrs reads a list of addresses, as a variable must hold it. A password or a path may hold a
// comma, so such a URL ends only where the next URL begins.
func splitAddrs(list string) []string {
	const separators = ", \t\r\n"
	list = strings.Trim(list, separators)
	if at := nextURL.FindStringIndex(list); at != nil {
		return append(splitAddrs(list[:at[0]]), splitAddrs(list[at[0]:])...)
	}
	if strings.ContainsAny(list, "@?=") || strings.HasPrefix(list, "unix:") || strings.HasPrefix(list, "/") {
		return []string{list}
	}
	return strings.FieldsFunc(list, func(r rune) bool { return strings.ContainsRune(separators, r) })
}
