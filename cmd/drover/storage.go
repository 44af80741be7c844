package main

import (
	"errors"
	"time"

	"github.com/prometheus/common/model"

	"github.com/drover/drover/internal/app"
	"github.com/drover/drover/internal/history"
)

// storageFlags say where and for how long run keeps its history.
type storageFlags struct {
	StoragePath string    `name:"storage.path" placeholder:"FOLDER" help:"Folder for the history and what was learned. Default: one for each listen address, in drover/history under the state home."`
	Retention   retention `name:"storage.retention" default:"14d" placeholder:"TIME" help:"How long the history is kept."`
	MaxSize     fileSize  `name:"storage.max-size" default:"512mb" placeholder:"SIZE" help:"Limit on the history's file. Old warnings go first."`
	StorageOff  bool      `name:"storage.off" help:"Store nothing: the history lasts until drover stops."`
}

func (f storageFlags) storageOptions() app.StorageOptions {
	return app.StorageOptions{Enabled: !f.StorageOff, Path: f.StoragePath, Retention: time.Duration(f.Retention), MaxBytes: int64(f.MaxSize)}
}

// retention is written as in Prometheus or in Go.
type retention time.Duration

func (r *retention) UnmarshalText(text []byte) error {
	d, err := time.ParseDuration(string(text))
	if days, notDays := model.ParseDuration(string(text)); notDays == nil {
		d, err = time.Duration(days), nil
	}
	if err != nil || d < time.Second {
		return errors.New("write a time of a second or more, such as 36h or 30d; to store nothing, give --storage.off")
	}
	*r = retention(d)
	return nil
}

type fileSize byteSize

func (s *fileSize) UnmarshalText(text []byte) error {
	if (*byteSize)(s).UnmarshalText(text) != nil || *s < history.LeastMaxBytes {
		return errors.New("write a size from 1mb to 1024gb, such as 512mb")
	}
	return nil
}
