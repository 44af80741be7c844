package main

import (
	"context"
	"errors"

	"github.com/drover/drover/internal/app"
)

type forwardCommand struct {
	Inputs []string `arg:"" optional:"" name:"input" help:"Recordings to send in place of live sources, as for analyze. forward exits at their end."`
	addrFlags
	interfaceFlags
	sharedFlags
	kafkaFlags
	Name         string `name:"forwarder.name" placeholder:"NAME" help:"Name of this forwarder in reports and metrics. Default: the host's."`
	serviceFlags `set:"listen_address=127.0.0.1:10074"`
	logFlags
}

func (*forwardCommand) Help() string {
	return `It judges nothing: a drover run that reads the topic does. No cached value or SQL literal is sent, and keys are masked as --keys says. Serves /metrics, /-/healthy and /-/ready.

Examples:

	drover forward --redis.addr 127.0.0.1:6379 --cache.name shop --kafka.brokers kafka.internal:9092 --kafka.events-topic drover-events
	drover forward --capture.interface eth0 --cache.name shop --kafka.brokers kafka.internal:9092 --kafka.events-topic drover-events
	drover forward --query-log /var/log/postgresql --cache.name shop --kafka.secret-file secret --kafka.brokers kafka.internal:9092 --kafka.events-topic drover-events`
}

func (c *forwardCommand) Validate() error {
	if c.EventsTopic == "" {
		return errors.New("nowhere to forward to; give --kafka.brokers and --kafka.events-topic")
	}
	if len(c.Inputs) > 0 {
		return nil
	}
	return c.needInterface(c.Interface)
}

func (c *forwardCommand) Run(ctx context.Context) error {
	outliveReaders()
	addrs, err := c.addrs(c.hasLogs() || c.Interface != "" || c.LogsTopic != "" || len(c.Inputs) > 0)
	if err != nil {
		return err
	}
	logger, flush := c.logger()
	defer flush()
	settings, err := c.settings(logger, c.ConfigCheck)
	if err != nil {
		return err
	}
	settings.CaptureInterface = c.Interface
	return c.checked(app.Forward(ctx, app.ForwardOptions{
		Settings: settings, Inputs: c.Inputs, Addrs: addrs, Cache: string(c.Cache), Name: c.Name,
		Kafka: c.kafkaOptions(), Web: c.webOptions(), CheckOnly: c.ConfigCheck,
	}))
}
