package app

import (
	"context"
	"errors"

	"github.com/drover/drover/collector/live"
	"github.com/drover/drover/internal/config"
	"github.com/drover/drover/internal/doctor"
)

// Doctor checks all that Run would use with the same settings, and changes nothing.
func Doctor(ctx context.Context, s Settings, addrs []string) (*doctor.Report, error) {
	if _, err := config.Load(s.ConfigFile); err != nil {
		return nil, err
	}
	nodes, err := live.Discover(ctx, addrs, s.Redis)
	if err != nil {
		return nil, err
	}
	report := &doctor.Report{Sections: append(doctor.Redis(ctx, nodes), doctor.QueryLogs(ctx, s.Logs.patterns(), s.Logs.Zone)...)}
	if ctx.Err() != nil {
		return nil, errors.New("interrupted before the checks were done")
	}
	return report, nil
}
