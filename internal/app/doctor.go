package app

import (
	"context"
	"errors"
	"slices"

	"github.com/drover/drover/collector/capture"
	"github.com/drover/drover/collector/live"
	"github.com/drover/drover/collector/livecapture"
	"github.com/drover/drover/internal/config"
	"github.com/drover/drover/internal/doctor"
)

// Doctor checks all that Run would use with the same settings, and changes nothing.
func Doctor(ctx context.Context, s Settings, addrs []string) (*doctor.Report, error) {
	c, err := config.Load(s.ConfigFile)
	if err != nil {
		return nil, err
	}
	if err := s.checkCapture(); err != nil {
		return nil, err
	}
	s.Redis.BesideCapture = s.CaptureInterface != ""
	nodes, err := live.Discover(ctx, addrs, s.Redis)
	if err != nil {
		return nil, err
	}
	sections, err := s.examineRedis(ctx, addrs, nodes)
	if err != nil {
		return nil, err
	}
	report := &doctor.Report{Sections: append(sections, doctor.QueryLogs(ctx, s.Logs.Distinct(), s.Logs.Zone)...)}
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

func (s Settings) examineRedis(ctx context.Context, addrs []string, nodes []*live.Source) ([]doctor.Section, error) {
	if s.CaptureInterface == "" {
		return doctor.Redis(ctx, nodes), nil
	}
	ports := s.CapturePorts
	if len(ports) == 0 {
		ports = livecapture.PortsOf(nodes)
	}
	// The capture goes first, so that no question to a server passes for traffic.
	trial := doctor.TryCapture(ctx, s.CaptureInterface, capture.Options{Ports: ports})
	servers := doctor.Redis(ctx, nodes)
	keyspaces, err := live.Keyspaces(ctx, addrs, s.Redis)
	// An address that cannot be reached may yet belong to another's keyspace.
	if err == nil && len(keyspaces) > 1 && !slices.ContainsFunc(servers, doctor.Section.HasFailed) {
		err = livecapture.SeparateError(keyspaces[0].Name, keyspaces[1].Name)
	}
	return append([]doctor.Section{trial.Section(servers)}, servers...), err
}
