package capture

import (
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/collector"
)

// shopping is a connection from a client with the given last byte, whose numbers start at first.
func shopping(client byte, first uint32) []segment {
	c := newTalk(true)
	c.exchange(encode("SELECT 2"), "+OK\r\n")
	for range 3 {
		c.exchange(encode("GET a; GET b"), "$1\r\nx\r\n$-1\r\n")
		c.pause(100 * time.Millisecond)
	}
	for _, d := range []direction{toServer, toClient} {
		c.add(d, "").fin = true
		c.next[d]++
	}
	return changed(c.segments, func(s *segment) {
		s.client.addr[15], s.seq, s.ack, s.stamp = client, s.seq+first, s.ack+first, uint64(s.time)
	})
}

func changed(segments []segment, change func(*segment)) []segment {
	segments = slices.Clone(segments)
	for i := range segments {
		change(&segments[i])
	}
	return segments
}

func dnat(s *segment)      { s.server.addr[15], s.via = 200, s.via+1 }
func snat(s *segment)      { s.client, s.via = endpoint{[16]byte{15: 100}, 61000}, s.via+1 }
func bridged(s *segment)   { s.via++ }
func unstamped(s *segment) { s.stamp = 0 }

// forwarded shows each segment before and after each hop, in the order in which it passes them.
func forwarded(segments []segment, hops ...func(*segment)) (all []segment) {
	for _, s := range segments {
		path := []segment{s}
		for _, hop := range hops {
			hop(&s)
			path = append(path, s)
		}
		if s.direction == toClient {
			slices.Reverse(path)
		}
		all = append(all, path...)
	}
	return all
}

func byTime(captures ...[]segment) []segment {
	all := slices.Concat(captures...)
	slices.SortStableFunc(all, func(a, b segment) int { return int(a.time.Sub(b.time)) })
	return all
}

func expectSame(t *testing.T, name string, got, want *heard) {
	t.Helper()
	if got.String() != want.String() || got.commands != want.commands || !slices.Equal(got.clients, want.clients) || got.state.Gaps+got.dropped > 0 {
		t.Errorf("%s: %d commands from %v, with %d gaps: %v\nwant %d from %v: %v", name, got.commands, got.clients, got.state.Gaps, got, want.commands, want.clients, want)
	}
}

func TestCopiesCountOnce(t *testing.T) {
	clean := shopping(1, 0)
	for name, hops := range map[string][]func(*segment){
		"bridge": {bridged}, "DNAT": {dnat, bridged}, "SNAT": {bridged, snat}, "one after the other": {dnat, snat},
		"both at once": {func(s *segment) { dnat(s); snat(s) }},
	} {
		copies, each := forwarded(clean, hops...), len(hops)+1
		for start := range len(clean) - 4 {
			expectSame(t, name, hear(t, copies[start*each:]), hear(t, clean[start:]))
			expectSame(t, name+", with no stamps", hear(t, changed(copies[start*each:], unstamped)), hear(t, clean[start:]))
			// The capture may begin between two copies.
			if got, want := hear(t, copies[start*each+1:]), hear(t, clean[start:]); got.String() != want.String() {
				t.Errorf("%s, from within packet %d: %v\nwant %v", name, start, got, want)
			}
		}
		// Any one copy may be lost.
		for lost := range copies {
			if got, want := hear(t, slices.Delete(slices.Clone(copies), lost, lost+1)), hear(t, clean); got.String() != want.String() {
				t.Errorf("%s, without copy %d: %v\nwant %v", name, lost, got, want)
			}
		}
	}
	late := changed(clean, func(s *segment) { dnat(s); s.time = s.time.Add(500 * time.Millisecond) })
	expectSame(t, "after the connection's end", hear(t, byTime(clean, late)), hear(t, clean))
}

func TestASecondViewOfAnOldConnection(t *testing.T) {
	c := newTalk(true)
	for range 20 {
		c.exchange(encode("GET a"), "$-1\r\n")
		c.pause(2 * time.Second)
	}
	clean := changed(c.segments, func(s *segment) { s.stamp = uint64(s.time) })
	for start := 20; start < 24; start++ {
		if h := hear(t, slices.Concat(clean[:start], forwarded(clean[start:], dnat))); h.commands < 20 || h.commands > 21 {
			t.Errorf("from packet %d on: %d commands, want 20, or the first copy too", start, h.commands)
		}
	}
}

func TestConnectionsWithTheSameBytesStayApart(t *testing.T) {
	one := shopping(1, 0)
	for name, other := range map[string][]segment{
		"other numbers":               changed(shopping(2, 1), bridged),
		"the same numbers, one place": shopping(2, 0),
		"other timestamps":            changed(shopping(2, 0), func(s *segment) { s.via, s.stamp = 1, 1 }),
		"much later":                  changed(shopping(2, 0), func(s *segment) { s.via, s.time = 1, s.time.Add(2*time.Second) }),
	} {
		if h := hear(t, byTime(one, other)); h.commands != 14 || len(h.events) != 12 || len(h.hosts()) != 2 {
			t.Errorf("%s: %d commands from %v: %v", name, h.commands, h.hosts(), h)
		}
	}
}

func TestMadeUpConnectionsWithTheSameNumbersStayApart(t *testing.T) {
	var count uint64
	for stamps, stamp := range map[string]func(*segment){
		"no": unstamped, "constant": func(s *segment) { s.stamp = 0x1234 }, "counted": func(s *segment) { count++; s.stamp = count },
	} {
		one := changed(shopping(1, 0), stamp)
		for name, change := range map[string]func(*segment){"another client": snat, "another server": dnat} {
			other := changed(one, func(s *segment) { change(s); s.time = s.time.Add(time.Millisecond) })
			if h := hear(t, byTime(one, other)); h.commands != 14 || len(h.events) != 12 {
				t.Errorf("%s, with %s stamps: %d commands: %v", name, stamps, h.commands, h)
			}
		}
	}
}

func TestNATGivesItsPortToAnotherClient(t *testing.T) {
	first := shopping(1, 0)
	second := changed(shopping(2, 1<<30), func(s *segment) { s.time = s.time.Add(time.Second) })
	for name, clean := range map[string][]segment{
		"in full": slices.Concat(first, second), "with no end or start": slices.Concat(first[:len(first)-2], second[2:]),
	} {
		expectSame(t, name, hear(t, forwarded(clean, snat)), hear(t, clean))
	}
}

func TestACaptureAmongManyFollowsAsManyConnections(t *testing.T) {
	tracker := newTracker(Options{Among: 100}, false, collector.Discard)
	for port := range uint16(maxFlows) {
		tracker.take(&segment{flowKey: flowKey{client: endpoint{port: port}}, time: 1, syn: true})
	}
	if len(tracker.flows) != maxFlows {
		t.Errorf("%d connections are followed, want %d", len(tracker.flows), maxFlows)
	}
}
