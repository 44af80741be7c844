package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/drover/drover/internal/app"
)

type runCommand struct {
	addrFlags
	interfaceFlags
	sharedFlags
	Mitigate app.MitigationMode `enum:"off,dry-run,on" default:"off" help:"Act on the mitigation rules of --config.file: off writes nothing, dry-run logs what it would do, on writes to Redis."`
	kafkaFlags
	Group          string `name:"kafka.group" default:"drover" placeholder:"NAME" help:"Consumer group. Its members share out the caches of the events topic."`
	IncidentsTopic string `name:"kafka.incidents-topic" placeholder:"TOPIC" help:"Topic that gets each incident as JSON, when it opens and when it closes."`
	serviceFlags   `set:"listen_address=127.0.0.1:10073"`
	pageFlags
	storageFlags
	logFlags
}

func (*runCommand) Help() string {
	return `Serves a live page at /, and /metrics, /api/v1/report, /api/v1/incidents, /-/healthy and /-/ready. Logs each incident.
With no flag it watches 127.0.0.1:6379, and changes nothing there. SIGHUP reloads the mitigation rules.

Examples:

	drover run --redis.addr cache.internal:6379 --redis.enable-notifications
	DROVER_REDIS_ADDR=rediss://drover:PASSWORD@cache.internal:6380 drover run --web.listen-address :10073
	drover run --redis.addr cache.internal:6379 --query-log /var/log/postgresql
	drover run --capture.interface eth0 --capture.port 6379
	drover run --kafka.brokers kafka.internal:9092 --kafka.events-topic drover-events
	drover run --config.file drover.yml --config.check
	drover run --config.file drover.yml --mitigate dry-run`
}

func (c *runCommand) Validate() error { return c.needInterface(c.Interface) }

func (c *runCommand) Run(ctx context.Context) error {
	outliveReaders()
	addrs, err := c.addrs(c.hasLogs() || c.Interface != "" || c.EventsTopic != "" || c.LogsTopic != "")
	if err != nil {
		return err
	}
	kafka := c.kafkaOptions()
	kafka.Group, kafka.IncidentsTopic = c.Group, c.IncidentsTopic
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	logger, flush := c.logger()
	defer flush()
	settings, err := c.settings(logger, c.ConfigCheck || !c.StorageOff) // with a history, the kept secret comes with its folder
	if err != nil {
		return err
	}
	settings.CaptureInterface = c.Interface
	web := c.webOptions()
	web.ExternalURL = c.ExternalURL
	return c.checked(app.Run(ctx, app.RunOptions{
		Settings: settings, Addrs: addrs, CheckOnly: c.ConfigCheck, Mitigate: c.Mitigate, Reload: hangups,
		Web: web, Cache: string(c.Cache), Kafka: kafka, Storage: c.storageOptions(),
	}))
}
