package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/capture"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report/units"
)

// listenFor is how long a capture is tried. It is long enough for the capture to report its state.
const listenFor = 2500 * time.Millisecond

// CaptureTrial is what a short capture showed.
type CaptureTrial struct {
	name     string
	err      error
	state    collector.SourceState
	commands uint64
}

// TryCapture opens an interface, listens for a moment and closes it.
func TryCapture(ctx context.Context, iface string, o capture.Options) CaptureTrial {
	source, err := capture.NewLive(iface, o)
	if err != nil {
		return CaptureTrial{name: iface, err: err}
	}
	defer source.Close()
	ctx, cancel := context.WithTimeout(ctx, listenFor)
	defer cancel()
	t := CaptureTrial{name: source.Name()}
	err = source.Run(ctx, func(b *collector.Batch) *collector.Batch {
		if t.commands += b.Commands; b.State != nil {
			t.state = *b.State
		}
		b.Reset()
		return b
	})
	if ctx.Err() == nil {
		t.err = err
	}
	return t
}

// Section judges the trial, beside the sections of the servers that add to the capture.
func (t CaptureTrial) Section(servers []Section) Section {
	s := Section{Name: t.name, Description: "packet capture", Sees: t.commands > 0}
	if t.err != nil {
		s.Checks = []Check{{Name: "capture", Status: Failed, Finding: sentence(t.err.Error())}}
		return s
	}
	state := t.state
	state.Evictions = len(servers) > 0 && !slices.ContainsFunc(servers, func(s Section) bool { return !s.addsEvictions })
	s.BlindSpots = detector.BlindSpotsOf(t.name, state)
	s.Checks = []Check{{Name: "capture", Finding: "The interface can be opened."}, t.traffic()}
	if state.PacketsDropped > 0 {
		s.Checks = append(s.Checks, Check{Name: "drops", Status: Gap,
			Finding: "The kernel dropped " + units.Counted(state.PacketsDropped, "packet") + ". Give drover a core of its own."})
	}
	return s
}

func (t CaptureTrial) traffic() Check {
	c := Check{Name: "traffic", Finding: fmt.Sprintf("%s in %s.", units.Counted(t.commands, "command"), units.Seconds(listenFor.Seconds()))}
	switch {
	case t.state.Flaw != "":
		c.Status, c.Finding = Gap, c.Finding+" "+t.state.Flaw+" "+t.state.Remedy
	case t.state.Encrypted:
		c.Status, c.Finding = Gap, c.Finding+" There are TLS connections, which a capture cannot read. Watch with --redis.addr alone."
	case t.commands == 0:
		c.Status, c.Finding = Gap, c.Finding+" Check --capture.port, and that clients reach Redis by TCP on this interface; the interface any stands for all."
	}
	return c
}
