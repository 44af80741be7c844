package capture

import (
	"cmp"
	"encoding/binary"
	"time"

	"github.com/drover/drover/collector"
)

// A host that forwards a packet shows it on each interface. Copies with the same addresses look like
// retransmissions, and need no care. NAT changes addresses and ports, but not the sequence numbers,
// which both ends of a connection chose at random. So two flows that carry the very same segment are
// one connection, and from then on one of them passes its segments to the other.
const (
	maxRecent = 4096
	// copyWithin leaves room for a copy that comes by way of a traffic mirror.
	copyWithin = time.Second
	// markedBytes is less than any full segment, so that one which is split on its way is still known.
	markedBytes = 512
	// Copies begin together, so only a flow's first segments need be compared.
	comparedSegments = 8
)

// recentSegment is a segment with data, or the server's half of a handshake, that may be seen again.
type recentSegment struct {
	mark, via uint64
	time      collector.Time
	flow      *flow
	// first is true if the flow had read nothing before.
	first bool
}

func mix(hash, word uint64) uint64 { return (hash ^ hash>>32 ^ word) * 0x9e3779b97f4a7c15 }

// mark is a hash of what NAT leaves alone.
func (s *segment) mark() uint64 {
	head := s.payload[:min(len(s.payload), markedBytes)]
	mark := mix(mix(uint64(len(head))<<1|uint64(s.direction), uint64(s.seq)<<32|uint64(s.ack)), s.stamp)
	if len(head) >= 8 {
		mark = mix(mark, binary.LittleEndian.Uint64(head[len(head)-8:]))
	}
	return mark
}

// reader returns the flow that reads s, which came with f's addresses.
func (t *tracker) reader(f *flow, s *segment) *flow {
	if f.copyOf != nil {
		if original := f.original(); original.covers(s) {
			f.seenAt = s.time
			return original
		}
		f.copyOf = nil // NAT has given the addresses to another connection
	}
	if len(s.payload) == 0 && (!s.syn || !s.hasAck) {
		return f
	}
	if f.compared < comparedSegments {
		if f.compared++; !f.fromStart && !s.syn {
			t.compareAllUntil = s.time.Add(copyWithin) // this may be a new view of an old flow
		}
	} else if s.time > t.compareAllUntil {
		return f
	}
	t.firstStamps[s.direction] = cmp.Or(t.firstStamps[s.direction], s.stamp)
	t.stampsVary = t.stampsVary || s.stamp != t.firstStamps[s.direction]
	mark := s.mark()
	last := &t.recent[(mark>>32)*uint64(len(t.recent))>>32]
	if last.mark == mark && last.flow != nil && s.time.Sub(last.time).Abs() <= copyWithin {
		original := last.flow.original()
		if original == f {
			return f
		}
		if original.covers(s) && last.isCopied(f, s) {
			f.yieldTo(original, s)
			return original
		}
	}
	last.mark, last.via, last.time, last.flow, last.first = mark, s.via, s.time, f, f.at == 0
	return f
}

// isCopied reports whether s, which has r's mark and f's addresses, is r again. The mark would do for
// real systems, but a tool that makes traffic may give all its connections the same numbers.
func (r *recentSegment) isCopied(f *flow, s *segment) bool {
	if !f.t.state.Live && r.via == s.via && r.flow.key.client != f.key.client {
		return false // a packet does not pass one place both before and after NAT
	}
	// With no stamp to go by, a copy must show at the first chance, and before the answer does.
	return f.t.isTelling(s) || (r.first || f.at == 0) && r.flow.original().sides[1-s.direction].next == s.ack
}

// isTelling reports whether s's stamp sets it apart, unlike a constant or a count that starts anew with each connection.
func (t *tracker) isTelling(s *segment) bool {
	return s.stamp > 0xff && t.stampsVary
}

func (f *flow) original() *flow {
	for f.copyOf != nil {
		f = f.copyOf
	}
	return f
}

// covers reports whether s can belong to the connection that f follows, or has followed to its end.
func (f *flow) covers(s *segment) bool {
	own, peer := &f.sides[s.direction], &f.sides[1-s.direction]
	switch {
	case s.syn && !s.hasAck, own.started && far(s.seq, own.next), s.hasAck && peer.started && far(s.ack, peer.next):
		return false
	case f.closed:
		return len(s.payload) == 0 || after(own.next, s.seq)
	}
	return true
}

// yieldTo makes f a copy of the flow that has had s already.
func (f *flow) yieldTo(original *flow, s *segment) {
	f.restart()
	f.copyOf, f.seenAt = original, s.time
	if s.direction == toClient { // a reply gets the client's true address last, as a request has it first
		original.client, original.conn = f.client, f.conn
	}
}
