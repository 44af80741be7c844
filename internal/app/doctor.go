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
	c, err := config.Load(s.ConfigFile)
	if err != nil {
		return nil, err
	}
	nodes, err := live.Discover(ctx, addrs, s.Redis)
	if err != nil {
		return nil, err
	}
	report := &doctor.Report{Sections: append(doctor.Redis(ctx, nodes), doctor.QueryLogs(ctx, s.Logs.patterns(), s.Logs.Zone)...)}
	if len(c.Mitigation.Rules) > 0 {
		keyspaces, err := live.Keyspaces(ctx, addrs, s.Redis)
		if err != nil {
			return nil, err
		}
		report.TryRules(ctx, c.Mitigation, keyspaces)
	}
	if ctx.Err() != nil {
		return nil, errors.New("interrupted before the checks were done")
	}
	return report, nil
}
