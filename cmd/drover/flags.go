package main

import (
	"log/slog"
	"os"

	"github.com/drover/drover/internal/app"
	"github.com/drover/drover/internal/mask"
)

type logFlags struct {
	LogLevel  string `name:"log.level" enum:"debug,info,warn,error" default:"${log_level=info}" help:"Least severe messages to log: ${enum}."`
	LogFormat string `name:"log.format" enum:"logfmt,json" default:"logfmt" help:"Format of the log: ${enum}."`
}

func (f logFlags) logger() (logger *slog.Logger, flush func()) {
	levels := map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}
	return app.NewLogger(os.Stderr, levels[f.LogLevel], f.LogFormat)
}

// sharedFlags mean the same to every command that watches a cache.
type sharedFlags struct {
	EnableNotifications bool      `name:"redis.enable-notifications" help:"Add the keyspace notification flags that show misses to those already set on the server."`
	ConfigFile          string    `name:"config.file" placeholder:"FILE" help:"YAML file of thresholds, named patterns and null markers."`
	Keys                mask.Mode `enum:"masked,full,patterns" default:"masked" help:"How keys show: masked hides tokens and e-mail addresses, full shows them whole, patterns shows no single key."`
}

func (f sharedFlags) settings(logger *slog.Logger) app.Settings {
	return app.Settings{ConfigFile: f.ConfigFile, Keys: f.Keys, Redis: app.RedisOptions{EnableNotifications: f.EnableNotifications}, Logger: logger}
}
