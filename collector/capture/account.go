package capture

import (
	"fmt"
	"strings"
	"time"

	"github.com/drover/drover/collector"
)

const (
	// lately is how long a live capture remembers a flaw, and patience how long it waits for traffic.
	lately   = 5 * time.Minute
	patience = 5 * time.Second

	snapRemedy      = "Capture whole packets: tcpdump -s 0."
	directionRemedy = `Capture both directions: filter on "port", not on "dst port" or "src port", where the replies pass too.`
)

// account is what a capture knows of its own worth.
type account struct {
	state            collector.SourceState
	startedAt, until collector.Time
	// requestBytes and replyBytes count the payload of each direction.
	commands, requestBytes, replyBytes uint64
	// These say when each was last seen: a script, TLS, a command lost to the snap length, and a
	// connection whose replies are not captured.
	scriptAt, encryptedAt, cutAt, oneWayAt sighting
}

type sighting struct {
	at   collector.Time
	seen bool
}

func sightingAt(at collector.Time) sighting { return sighting{at, true} }

func (a *account) currentState(now collector.Time, ports []uint16) *collector.SourceState {
	s := a.state
	recent := func(last sighting) bool { return last.seen && (!s.Live || now.Sub(last.at) < lately) }
	s.Scripts, s.Encrypted = recent(a.scriptAt), recent(a.encryptedAt)
	waited := s.Live && now.Sub(a.startedAt) >= patience
	s.Misses = a.replyBytes > 0 || !a.oneWayAt.seen
	switch {
	case waited && s.Packets == 0:
		s.Flaw, s.Remedy = "No packet has been seen on "+portList(ports)+".", "Check --capture.interface and --capture.port. A unix socket cannot be captured."
	case waited && a.requestBytes == 0 && a.replyBytes > 0:
		s.Flaw, s.Remedy = "Only replies have been captured.", directionRemedy
	case recent(a.cutAt):
		s.Flaw, s.Remedy = "The snap length has cut packets short, so commands and replies are missing.", snapRemedy
	case recent(a.oneWayAt):
		s.Flaw, s.Remedy = "Some connections' replies are not captured, so their hits look like their misses.", directionRemedy
	}
	if s.Live && s.Up {
		s.Coverage = float64(s.Packets+1) / float64(s.Packets+s.PacketsDropped+1)
		if s.Misses {
			s.MissCoverage = s.Coverage
		}
	}
	return &s
}

// requestsIn estimates how many requests were lost with so many bytes.
func (a *account) requestsIn(bytes int) uint64 {
	const smallest = uint64(len("*1\r\n$4\r\nPING\r\n"))
	usual := max(a.requestBytes/max(a.commands, 1), smallest)
	return max((uint64(bytes)+usual/2)/usual, 1)
}

// emptiness says why a file has given no command, if it has not. TLS is a blind spot rather than a mistake.
func (a *account) emptiness(ports []uint16) error {
	switch {
	case a.commands > 0 || a.encryptedAt.seen || a.state.Live:
		return nil
	case a.cutAt.seen:
		return fmt.Errorf("%w, because the snap length has cut the packets short. %s", ErrNoTraffic, snapRemedy)
	case a.requestBytes == 0 && a.replyBytes > 0:
		return fmt.Errorf("%w: only replies were captured on %s. %s", ErrNoTraffic, portList(ports), directionRemedy)
	}
	return fmt.Errorf("%w in the %d packets on %s; check --capture.port, or capture for longer", ErrNoTraffic, a.state.Packets, portList(ports))
}

func portList(ports []uint16) string {
	return "port " + strings.ReplaceAll(strings.Trim(fmt.Sprint(ports), "[]"), " ", " or ")
}
