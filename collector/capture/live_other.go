//go:build !linux

package capture

import (
	"context"
	"errors"
	"fmt"

	"github.com/drover/drover/collector"
)

// Live reads a network interface, which only Linux can do.
type Live struct{}

// NewLive returns an error that says what to do instead.
func NewLive(iface string, opts Options) (*Live, error) {
	return nil, fmt.Errorf("live capture needs Linux's AF_PACKET; %s", useTcpdump(iface, opts.withDefaultPort().Ports[0]))
}

// Name is empty.
func (*Live) Name() string { return "" }

// Run fails.
func (*Live) Run(context.Context, collector.Sink) error { return errors.ErrUnsupported }

// Close does nothing.
func (*Live) Close() {}
