package capture

import (
	"bytes"
	"slices"
	"time"

	"github.com/drover/drover/collector"
)

const (
	// Bytes that the peer has acknowledged will not be sent again, and are waited for only as long as
	// packets can be out of order. Others may take a few retransmissions.
	reorderWait    = 100 * time.Millisecond
	retransmitWait = 3 * time.Second

	maxHeldOfFlow   = 1 << 20
	maxHeldSegments = 1024
	// farSequence is a distance in sequence numbers that no window spans. It shows another connection.
	farSequence = 1 << 27
	segmentCost = 128
)

// flow puts a connection's segments in the order in which they were sent, each reply after the
// request bytes that it acknowledges, and tells its conversation of them and of the gaps between them.
type flow struct {
	conversation
	key    flowKey
	sides  [2]side
	seenAt collector.Time
	// copyOf reads the segments, if the addresses are those of its connection on the other side of NAT.
	copyOf *flow
	// heldBytes counts its segments that wait.
	heldBytes      int
	closed, listed bool
	// compared counts its first segments, which are compared with those of other flows.
	compared uint8
}

// side is one direction of a flow.
type side struct {
	// next is the sequence number that is due, and acked the highest that the peer has acknowledged.
	next, acked uint32
	// started is true once next is known, and seen once one of its own segments has been captured.
	started, seen, finished bool
	// held is sorted by sequence number.
	held []*segment
}

// after reports whether sequence number a comes after b.
func after(a, b uint32) bool { return int32(a-b) > 0 }

func far(a, b uint32) bool { return a-b+farSequence > 2*farSequence }

func newFlow(t *tracker, key flowKey) *flow {
	return &flow{key: key, conversation: newConversation(t, key.client)}
}

func newConversation(t *tracker, from endpoint) conversation {
	client := from.addrPort().AppendTo(nil)
	return conversation{t: t, client: client, conn: collector.ConnID(client)}
}

func (f *flow) waits() bool { return f.heldBytes > 0 || f.queue != nil }

func (f *flow) take(s *segment) {
	own, peer := &f.sides[s.direction], &f.sides[1-s.direction]
	size := len(s.payload) + s.cut
	switch {
	case s.syn:
		f.shakeHands(s)
		s.seq++
	case s.rst:
		f.close(false)
	case size > 0 && own.started && (far(s.seq, own.next) || f.closed && !after(own.next, s.seq) && !own.finished):
		f.restart()
	}
	if f.seenAt = s.time; f.closed {
		return
	}
	if !own.started {
		own.next, own.acked, own.started = s.seq, s.seq, true
		f.join(s.direction == toServer && s.time.Sub(f.t.completeFrom) >= quietFor)
	}
	s.hasAck = s.hasAck && (!peer.started || !far(s.ack, peer.next))
	if own.seen = true; s.hasAck && !peer.started {
		peer.next, peer.acked, peer.started = s.ack, s.ack, true
	} else if s.hasAck && after(s.ack, peer.acked) {
		peer.acked = s.ack
	}
	if size == 0 && !s.fin {
		return
	}
	if f.heldBytes == 0 && f.isDue(s) {
		f.deliver(s)
		return
	}
	f.hold(s)
	f.release()
	for f.heldBytes > 0 && (f.heldBytes > maxHeldOfFlow || len(own.held) > maxHeldSegments || f.t.held > f.t.mayHold) {
		f.giveUp()
	}
}

func (f *flow) shakeHands(s *segment) {
	own := &f.sides[s.direction]
	if distance := int32(own.next - s.seq); own.started && !f.closed && distance > 0 && distance < farSequence {
		return // a retransmission
	}
	if own.started || f.closed {
		f.restart()
	}
	own.next, own.acked, own.started = s.seq+1, s.seq+1, true
	if !f.joined {
		f.begin()
	}
}

// restart takes the addresses for a new connection.
func (f *flow) restart() {
	f.close(false)
	f.conversation = newConversation(f.t, f.key.client)
	f.sides, f.closed, f.compared = [2]side{}, false, 0
}

// isDue reports whether all that came before s, in both directions, has been delivered. A direction
// that is never captured is not waited for.
func (f *flow) isDue(s *segment) bool {
	peer := &f.sides[1-s.direction]
	return !after(s.seq, f.sides[s.direction].next) && (!s.hasAck || !after(s.ack, peer.next) || !peer.seen)
}

func (f *flow) deliver(s *segment) {
	own, peer := &f.sides[s.direction], &f.sides[1-s.direction]
	if s.hasAck && !peer.seen && after(s.ack, peer.next) {
		if peer.next = s.ack; s.direction == toServer {
			f.lackReplies()
		}
	}
	repeated, size := int(own.next-s.seq), len(s.payload)+s.cut
	if repeated < size {
		data := s.payload[min(repeated, len(s.payload)):]
		if len(data) > 0 {
			f.read(s, data, own.next)
		}
		if cut := size - repeated - len(data); cut > 0 && !f.skip(s.direction, cut) {
			f.t.cutAt = sightingAt(s.time)
		}
		own.next = s.seq + uint32(size)
	}
	if s.fin && repeated <= size && !own.finished {
		own.next, own.finished = own.next+1, true
		if peer.finished && f.heldBytes == 0 {
			f.close(true)
		}
	}
}

func (f *flow) hold(s *segment) {
	own := &f.sides[s.direction]
	held := *s
	held.payload = bytes.Clone(s.payload)
	at := len(own.held)
	for at > 0 && after(own.held[at-1].seq, s.seq) {
		at--
	}
	own.held = slices.Insert(own.held, at, &held)
	f.account(len(s.payload) + segmentCost)
}

func (f *flow) account(bytes int) {
	f.heldBytes += bytes
	f.t.held += bytes
}

// release delivers the segments that have become due.
func (f *flow) release() {
	for turn, idle := toServer, 0; idle < 2; {
		own := &f.sides[turn]
		if len(own.held) == 0 || !f.isDue(own.held[0]) {
			turn, idle = 1-turn, idle+1
			continue
		}
		s := own.held[0]
		if own.held[0], own.held = nil, own.held[1:]; len(own.held) == 0 {
			own.held = nil
		}
		f.account(-len(s.payload) - segmentCost)
		f.deliver(s)
		idle = 0
	}
}

// hole returns the missing bytes that hold the flow up: their side, where they end, and since when.
func (f *flow) hole() (d direction, end uint32, since collector.Time) {
	requests, replies := f.sides[toServer].held, f.sides[toClient].held
	if len(requests) == 0 || len(replies) > 0 && after(requests[0].ack, replies[0].seq) {
		d = toClient
	}
	first := f.sides[d].held[0]
	if after(first.seq, f.sides[d].next) {
		return d, first.seq, first.time
	}
	return 1 - d, first.ack, first.time
}

// giveUp takes the first hole for lost.
func (f *flow) giveUp() {
	d, end, _ := f.hole()
	lost := &f.sides[d]
	if len(lost.held) > 0 && after(end, lost.held[0].seq) && after(lost.held[0].seq, lost.next) {
		end = lost.held[0].seq
	}
	f.t.state.Gaps++
	f.skip(d, int(end-lost.next))
	lost.next = end
	f.release()
}

func (f *flow) review(now collector.Time) {
	for f.heldBytes > 0 {
		d, end, since := f.hole()
		if waited := now.Sub(since).Abs(); waited < reorderWait || waited < retransmitWait && after(end, f.sides[d].acked) {
			return
		}
		f.giveUp()
	}
	f.conversation.review(now)
}

// close hands over all that waits. It is orderly if both sides have said all that they had to.
func (f *flow) close(orderly bool) {
	for f.heldBytes > 0 {
		f.giveUp()
	}
	f.end(orderly)
	f.closed = true
}
