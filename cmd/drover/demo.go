package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/drover/drover/internal/app"
	"github.com/drover/drover/internal/mask"
)

type demoCommand struct {
	ListenAddress string    `name:"web.listen-address" default:"127.0.0.1:10073" help:"Address to serve HTTP on."`
	Keys          mask.Mode `enum:"masked,full,patterns" default:"masked" help:"How keys show: masked, full or patterns."`
	pageFlags
	secretFlags
}

func (*demoCommand) Help() string {
	return `Starts a small shop on a private Redis, makes four things go wrong, and tells what drover finds. Without redis-server on PATH it plays a recording of the same shop. It touches no other Redis.

Examples:

	drover demo
	drover demo --web.listen-address 127.0.0.1:8080`
}

func (c *demoCommand) Run(ctx context.Context) error {
	outliveReaders()
	secret, err := c.secret(slog.New(slog.DiscardHandler), true) // the demo leaves nothing behind
	if err != nil {
		return err
	}
	return app.Demo(ctx, app.DemoOptions{
		Web: app.WebOptions{ListenAddress: c.ListenAddress, ExternalURL: c.ExternalURL}, Keys: c.Keys, Secret: secret, Out: os.Stdout,
	})
}
