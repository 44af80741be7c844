package capture

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/collector"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// talk builds the segments of one connection.
type talk struct {
	segments []segment
	key      flowKey
	now      collector.Time
	next     [2]uint32
}

func newTalk(handshake bool) *talk {
	c := &talk{now: collector.TimeOf(time.Unix(1_800_000_000, 0)), next: [2]uint32{1<<32 - 50, 7000}}
	c.key.client.port, c.key.server.port = 5000, DefaultPort
	if handshake {
		c.add(toServer, "").syn = true
		c.segments[0].hasAck = false
		c.next[toServer]++
		c.add(toClient, "").syn = true
		c.next[toClient]++
	}
	return c
}

func (c *talk) add(d direction, text string) *segment {
	c.now = c.now.Add(20 * time.Microsecond)
	c.segments = append(c.segments, segment{
		time: c.now, flowKey: c.key, direction: d, seq: c.next[d], ack: c.next[1-d], hasAck: true, payload: []byte(text),
	})
	c.next[d] += uint32(len(text))
	return &c.segments[len(c.segments)-1]
}

// send adds text in segments of at most size bytes.
func (c *talk) send(d direction, text string, size int) {
	for ; text != ""; text = text[min(size, len(text)):] {
		c.add(d, text[:min(size, len(text))])
	}
}

func (c *talk) exchange(request, reply string) {
	c.send(toServer, request, 1448)
	c.send(toClient, reply, 1448)
}

func (c *talk) pause(d time.Duration) { c.now = c.now.Add(d) }

// encode spells commands, which semicolons part, as a library does.
func encode(commands string) string {
	var out strings.Builder
	for command := range strings.SplitSeq(commands, ";") {
		args := strings.Fields(command)
		fmt.Fprintf(&out, "*%d\r\n", len(args))
		for _, arg := range args {
			out.WriteString(bulk(arg))
		}
	}
	return out.String()
}

func bulk(text string) string { return fmt.Sprintf("$%d\r\n%s\r\n", len(text), text) }

// heard is what a tracker has made of segments.
type heard struct {
	events, clients             []string
	commands, dropped, unparsed uint64
	state                       collector.SourceState
	err                         error
}

func (h *heard) String() string { return strings.Join(h.events, "; ") }

// hosts lists the clients' addresses without their ports.
func (h *heard) hosts() (hosts []string) {
	for _, client := range h.clients {
		hosts = append(hosts, netip.MustParseAddrPort(client).Addr().String())
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

func (h *heard) sink(b *collector.Batch) *collector.Batch {
	ops := []string{"read", "probe", "inspect", "set", "add", "update", "expire", "delete", "", "", "", "flush"}
	for i := range b.Events {
		e := &b.Events[i]
		text := ops[e.Op] + " " + string(b.Key(e)) + []string{"", " hit", " miss"}[e.Outcome]
		for _, mark := range []struct {
			holds bool
			text  string
		}{
			{e.DB != 0, fmt.Sprint("db", e.DB)}, {e.Op.IsRead() && e.Size > 0, fmt.Sprint(e.Size, "B")},
			{e.Flags&collector.Refused != 0, "refused"}, {e.Flags&collector.Failed != 0, "failed"},
			{e.Flags&collector.PartMissing != 0, "field"}, {e.Flags&collector.Scripted != 0, "script"},
			{e.Class == collector.ClassNull, "null"}, {e.Class == collector.ClassCommon && strings.HasPrefix(string(b.Key(e)), "list"), "common"},
			{e.Hash != collector.HashKey(e.DB, b.Key(e)), "WRONG HASH"},
		} {
			if mark.holds {
				text += " " + mark.text
			}
		}
		h.events, h.clients = append(h.events, text), append(h.clients, string(b.Client(e)))
	}
	if h.commands, h.dropped, h.unparsed = h.commands+b.Commands, h.dropped+b.Dropped, h.unparsed+b.Unparsed; b.State != nil {
		h.state = *b.State
	}
	b.Reset()
	return b
}

func hear(t testing.TB, segments []segment) *heard {
	t.Helper()
	h := &heard{}
	tracker := newTracker(Options{Ports: []uint16{DefaultPort}}, false, h.sink)
	for _, s := range segments {
		tracker.take(&s)
	}
	if h.err = tracker.finish(); tracker.queued != 0 || tracker.held != 0 {
		t.Errorf("%d queued and %d held bytes are still counted at the end", tracker.queued, tracker.held)
	}
	return h
}
