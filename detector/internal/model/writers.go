package model

import (
	"time"

	"github.com/zeebo/xxh3"

	"github.com/drover/drover/collector"
)

// In a cache, whoever misses loads the value and stores it soon. Results that are polled for, the state of a client and
// sets of tags miss and are written too, but by somebody else, much later, or along with another key.

const (
	// An origin does not answer within instant. Commands within together of each other on one connection are one piece of work.
	instant, together = time.Millisecond, 5 * time.Millisecond
	// A result has up to fewPollers connections waiting for it, or up to pooledPollers that each ask pollsEach times.
	fewPollers, pooledPollers, pollsEach = 3, 12, 3
	// One write in deliveryShare shows that a pattern's values come from elsewhere, as a quick result looks like a fill.
	deliveryShare = 3
	// Sets of tags have at most readsPerListing reads for each member that is added, those of their TTL included.
	readsPerListing = 4
	// writesMemory is the number of writes after which older evidence counts half.
	writesMemory = 1 << 12

	askerSlots, workSlots = 1 << 12, 1 << 8
)

// writers is the evidence of who writes a pattern's keys.
type writers struct {
	// stores counts its writes, and answers those that followed a miss or were part of a run.
	stores, answers uint32
	// fills came soon, from a client that asks. deliveries came from one that does not, and afterthoughts long after the first miss.
	fills, deliveries, afterthoughts uint32
	// listings added to a set or a hash along with the value of another pattern's key. askedListings did so after a miss, which
	// a cache does too, unless the miss was of a set that was being emptied: drains counts those.
	listings, askedListings, drains uint32
	// creations are new keys that the pattern's own readers have stored unasked, as at a login. creator stored the last new key.
	creations, creator uint32
	// reads is the pattern's total when stores was last halved.
	reads uint64
}

// counts lists the evidence that fades. It is stored in this order, so add only at the end.
func (w *writers) counts() []*uint32 {
	return []*uint32{&w.stores, &w.answers, &w.fills, &w.deliveries, &w.afterthoughts, &w.listings, &w.askedListings, &w.drains}
}

func (w *writers) count(p *Pattern) {
	if w.stores++; w.stores == writesMemory {
		for _, n := range w.counts() {
			*n /= 2
		}
		w.reads += (p.total.Reads - w.reads) / 2
	}
}

// areDelivered reports whether the writes come from others than those who miss.
func (w *writers) areDelivered() bool {
	return w.deliveries >= many && deliveryShare*w.deliveries >= w.answers
}

// comeUnasked reports whether the writes have other reasons than the misses.
func (w *writers) comeUnasked(p *Pattern, flushed bool) bool {
	// The origin of a cache that is known may only have been down.
	belated := !p.usage.proven && w.afterthoughts >= fewest && 2*w.afterthoughts >= w.answers
	listings := w.listings + min(w.askedListings, w.drains)
	listed := listings >= fewest && 2*listings >= w.stores && p.total.Reads-w.reads <= readsPerListing*uint64(w.stores)
	// A cache that is written through looks like sessions, until a flush makes it fill its misses.
	created := flushed && w.creations >= several && w.fills < fewest && !p.usage.proven
	return belated || listed || created
}

// showCache reports whether the writes are clearly fills that pay off. Where misses are not seen, the reads before each pass for hits.
func (w *writers) showCache(p *Pattern, seesMisses bool) bool {
	hits := p.usage.hits
	if !seesMisses {
		hits /= outweighs
	}
	return w.fills >= 2*many && 2*w.fills > w.answers && hits >= uint64(w.fills)
}

// clientIndex remembers, as far as there is room, who has asked for which pattern's new keys, and what each connection last stored.
type clientIndex struct {
	askers [askerSlots]uint32
	work   [workSlots]work
}

// work is a connection's latest value, and the adds that no value has claimed yet.
type work struct {
	conn            uint32
	valueAt, addAt  Time
	valueIn, addsIn Handle[Pattern]
	adds, askedAdds uint32
}

// asker returns the slot for a connection or a host in a pattern, and what it holds once that has asked.
func (x *clientIndex) asker(p *Pattern, client uint32) (slot *uint32, tag uint32) {
	const golden, halfBits = 0x9e3779b97f4a7c15, 32
	mixed := (uint64(client)<<halfBits | uint64(p.ID)) * golden
	return &x.askers[mixed>>halfBits%askerSlots], client ^ uint32(p.ID) | 1
}

func (m *Model) hostID(e *collector.Event) uint32 { return uint32(xxh3.HashString(m.hostOf(e))) }

// noteAsker is for the first read of a new key.
func (m *Model) noteAsker(p *Pattern, e *collector.Event) {
	if e.Flags&collector.Notified != 0 || !e.Op.IsRead() {
		return
	}
	if slot, tag := m.clients.asker(p, e.Conn); *slot != tag || e.Outcome == collector.Miss {
		*slot = tag
		slot, tag = m.clients.asker(p, m.hostID(e))
		*slot = tag
	}
}

// noteWriter runs before a store changes its key.
func (m *Model) noteWriter(k *Key, p *Pattern, e *collector.Event) {
	if e.Flags&(collector.Notified|collector.Own) != 0 {
		return
	}
	w, waited := &p.usage.writers, m.Now.Sub(k.waitingSince)
	asked, run := k.presence != Present && k.waiting > 0, m.runOf(k)
	w.count(p)
	m.noteWork(k, p, e, run != nil || asked && waited >= instant && m.Now.Sub(k.seenAt) < p.FillTimeout())
	if run != nil {
		// The fills of a stampede come at the pace of its misses.
		if w.answers++; run.LaterReads+uint64(k.waiting) >= missesPerLoad*run.Loads && m.MayBeState(&run.Before, p, &run.Clients) {
			w.afterthoughts++
		}
	}
	if e.Conn == 0 { // a script whose call was not seen
		return
	}
	conn, tag := m.clients.asker(p, e.Conn)
	if k.seenAt == 0 { // a job that preloads keeps to a connection that does not read
		if w.creations < several && w.fills < fewest && (*conn == tag || e.Conn != w.creator) && !m.isStranger(p, e) {
			w.creations++
		}
		w.creator = e.Conn
	}
	if run != nil || !asked {
		return
	}
	if k.waiting == 1 && waited < together && k.readers.has(e.Conn) {
		if *conn = 0; waited >= instant || !k.isNew() { // it may only have looked before it wrote
			w.answers, w.fills = w.answers+1, w.fills+1
		}
		return
	}
	w.answers++
	switch isNew := k.isNew(); {
	case isNew && *conn != tag && (m.wasPolled(k, e) || m.isStranger(p, e)):
		w.deliveries++
	case waited < NoAnswer:
		w.fills++
	case isNew && k.waiting > fewReaders && (k.Absent() || m.Now.Sub(p.Losses.Last) > sameWrite):
		// Where misses are not seen, many such writes at once are the reloads of keys from before the watch.
		w.afterthoughts++
	}
}

// isNew reports whether the key has not been seen to hold anything.
func (k *Key) isNew() bool { return !k.has(wasCached) && k.writtenAt == 0 && k.Loss() == NeverSeen }

// wasPolled reports whether a few connections have asked for a key time and again, and the write does not follow from that.
func (m *Model) wasPolled(k *Key, e *collector.Event) bool {
	pollers := k.readers.AtLeast()
	few := pollers <= fewPollers || pollers <= pooledPollers && int(k.waiting) >= pollsEach*pollers
	// A worker may look just before it writes. An application that writes through another pool may look again too.
	looked, read := m.Now.Sub(k.seenAt) < together, k.readers.has(e.Conn)
	if m.sight.Sampled { // notifications do not say who missed
		read, few = looked, int(k.waiting) <= fewPollers+int(m.Now.Sub(k.waitingSince)/sameWrite)
	}
	return few && k.seenAt.Sub(k.waitingSince) >= together && looked == read
}

// isStranger reports whether a write is from a host that does not ask for the pattern's keys. Windows show too few askers to tell.
func (m *Model) isStranger(p *Pattern, e *collector.Event) bool {
	host, tag := m.clients.asker(p, m.hostID(e))
	return *host != tag && !m.sight.Sampled
}

// noteWork finds the adds that go along with a value, before it or after it.
func (m *Model) noteWork(k *Key, p *Pattern, e *collector.Event, asked bool) {
	w := &m.clients.work[e.Conn>>1%workSlots]
	if w.conn != e.Conn {
		*w = work{conn: e.Conn}
	}
	if e.Op == collector.OpSet {
		if of := m.Pattern(w.addsIn); of != nil && of != p && m.Now.Sub(w.addAt) < together && k.seenAt <= w.addAt {
			of.usage.writers.list(w)
		}
		w.valueAt, w.valueIn, w.adds, w.askedAdds = m.Now, p.ID, 0, 0
		return
	}
	if w.addsIn != p.ID || m.Now.Sub(w.addAt) >= together {
		w.adds, w.askedAdds = 0, 0
	}
	if w.addsIn, w.addAt = p.ID, m.Now; asked {
		w.askedAdds++
	} else if k.presence != Present || m.Now.Sub(k.writtenAt) >= instant { // or else it is more of one value
		w.adds++
	}
	if w.valueIn != p.ID && m.Now.Sub(w.valueAt) < together {
		p.usage.writers.list(w)
	}
}

func (w *writers) list(of *work) {
	w.listings, w.askedListings = w.listings+of.adds, w.askedListings+of.askedAdds
	of.adds, of.askedAdds = 0, 0
}

// noteDrain is for a delete. One that comes straight after its client's read shows that the read wanted no value.
func (m *Model) noteDrain(k *Key, p *Pattern, e *collector.Event) {
	if w := &p.usage.writers; m.justRead(k, e) && w.drains < writesMemory {
		w.drains++
	}
}

// justRead reports whether a command's connection has read its key a moment ago.
func (m *Model) justRead(k *Key, e *collector.Event) bool {
	return k.readers.has(e.Conn) && m.Now.Sub(k.seenAt) < together
}

// MayBeState reports whether a key that has long been missing may only be the state of a client, which is absent until it is set:
// it is asked for slowly, in a pattern where nothing has been seen to be loaded, and by one host unless its values come unasked.
func (m *Model) MayBeState(k *Key, p *Pattern, clients *Clients) bool {
	w, waited := &p.usage.writers, k.seenAt.Sub(k.waitingSince)
	slow := waited >= NoAnswer/2 && float64(k.waiting) < p.Thresholds.PopularRate*waited.Seconds()
	return slow && w.fills == 0 && !p.IsCache() && !m.LogProvesLoads(p) && (clients.Hosts() <= 1 || w.afterthoughts > 0)
}
