package model

import (
	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/internal/fate"
)

// seenAs is how much of a command a source has shown.
type seenAs uint8

const (
	inStream  seenAs = iota // as one of all commands, or as a notification
	withReply               // in a capture, which also tells how it came out
	inSample                // in a window, among others that go unseen
	noTraffic               // as no traffic of a key: one of drover's own writes or probes, or the loss of all keys
	notAtAll                // as one of its own commands that tells nothing
)

// sampleHeat is the most heat that one sample gives, so that three make a key worth tracking.
const sampleHeat = 6

// observe hands an event to what its operation calls for. It is the only switch over the operations.
func (m *Model) observe(e *collector.Event) {
	k, p, seen, heat := m.keys.find(e.Hash), m.patterns.vacant, inStream, e.Weight
	if k != nil {
		p = m.patterns.all[k.pattern]
	}
	// Most events are plain reads of a key that is known, in a pattern that is in use.
	if !p.active || k.seenAt <= p.validFrom || e.Flags&(collector.Own|collector.Sampled) != 0 || m.sight.replies {
		if k, p, seen = m.prepare(k, p, e); seen == notAtAll {
			return
		} else if seen == inSample {
			heat = min(heat, sampleHeat)
		}
	}

	fills := p.total.Fills
	switch e.Op {
	case collector.OpRead, collector.OpProbe, collector.OpInspect:
		if seen == inStream { // spared a call
			m.read(k, p, e)
		} else {
			m.onRead(k, p, e, seen)
		}
	case collector.OpSet, collector.OpAdd:
		m.onChange(k, p, e, seen)
		m.onStore(k, p, e, seen)
	case collector.OpUpdate:
		m.onChange(k, p, e, seen)
		m.onUpdate(k, p, e, seen)
	case collector.OpExpire:
		m.onExpire(k, p, e, seen)
	case collector.OpDelete:
		m.onChange(k, p, e, seen)
		m.onDelete(k, p, e, seen)
	case collector.OpExpired, collector.OpEvicted:
		m.serverRemoved(k, p, e)
		heat = 0
	case collector.OpLoad:
		m.reportedLoad(k, p, e)
		heat = 0
	case collector.OpTTL:
		m.learnTTL(e)
		m.Watch.SawOther(e)
		return
	case collector.OpStored:
		m.Watch.SawOther(e)
		return
	case collector.OpFlush, collector.OpRestart:
		m.loseCache(e)
		m.Watch.SawOther(e)
		return
	}

	if seen == noTraffic {
		return
	}
	if m.Watch.wants(p, e.Hash) {
		m.Watch.SawKey(k, p, e, p.total.Fills != fills)
	}
	if k.touch(m.Now, heat); heat == 0 {
		return
	}
	if k.tracked != 0 {
		m.tracked.at(k).count(e, m.Now)
		return
	}
	m.ranking.commands.count(e.Hash, e.Weight, e.DB, m.batch.Key(e))
	if k.heat >= m.tracked.bar {
		m.track(k, e, forHeat)
	}
}

// prepare works out how an event was seen. If that is traffic, it gives the key its state and its pattern where it
// lacks either, and has the pattern reviewed at the next tick.
func (m *Model) prepare(k *Key, p *Pattern, e *collector.Event) (*Key, *Pattern, seenAs) {
	switch own := e.Flags&collector.Own != 0; {
	case !e.Op.Known(), own && e.Op.IsKeyTraffic() && (p == m.patterns.vacant || !e.Op.IsWrite()):
		return k, p, notAtAll
	case own || !e.Op.IsKeyTraffic():
		return k, p, noTraffic
	case k == nil:
		k = m.admit(e.Hash)
	}
	if k.seenAt <= p.validFrom {
		p = m.classify(k, e)
	}
	m.patterns.activate(p)
	switch {
	case m.sight.replies:
		m.countReply(p, e)
		return k, p, withReply
	case e.Flags&collector.Sampled != 0:
		m.beginSample(k, p, e)
		return k, p, inSample
	}
	return k, p, inStream
}

// changedNothing reports whether a reply has shown that the command failed or was refused.
func changedNothing(e *collector.Event) bool {
	return e.Flags&(collector.Failed|collector.Refused) != 0
}

func (m *Model) onRead(k *Key, p *Pattern, e *collector.Event, seen seenAs) {
	switch {
	case seen == inSample:
		m.readSample(k, p, e)
	case changedNothing(e):
		p.total.Reads += uint64(e.Weight)
	case e.Part != 0 || e.Flags&collector.PartMissing != 0:
		m.readField(k, p, e)
	default:
		m.read(k, p, e)
	}
}

// onChange runs before any write that may change a key's value.
func (m *Model) onChange(k *Key, p *Pattern, e *collector.Event, seen seenAs) {
	if k.waiting > 0 && seen != noTraffic && !changedNothing(e) {
		m.noteBump(k, p, e)
	}
}

func (m *Model) onStore(k *Key, p *Pattern, e *collector.Event, seen seenAs) {
	m.noteWriter(k, p, e)
	if class := m.classOfStore(k, p, e); class != e.Class { // the batch may yet be saved
		m.reclassed = *e
		e, m.reclassed.Class = &m.reclassed, class
	}
	switch {
	case seen == noTraffic:
		m.storeOwn(k, p, e)
	case seen == inSample:
		m.writeSample(k, p, e)
	case seen == withReply && e.Op == collector.OpAdd:
		m.writeField(k, p, e)
	default:
		m.write(k, p, e)
	}
}

func (m *Model) onUpdate(k *Key, p *Pattern, e *collector.Event, seen seenAs) {
	switch {
	case seen == noTraffic:
	case seen != withReply:
		m.update(k, p, e)
	case changedNothing(e):
		p.total.Writes += uint64(e.Weight)
	case e.Flags&collector.Scripted != 0:
		m.script(k, p, e)
	default:
		m.fields.noteLoss(e.Hash, Deleted, m.Now) // it may be an HDEL
		m.update(k, p, e)
	}
}

func (m *Model) onExpire(k *Key, p *Pattern, e *collector.Event, seen seenAs) {
	switch {
	case k.Absent(), seen == withReply && changedNothing(e):
	case seen == noTraffic:
		m.setDeadline(k, p, e.TTL)
	default:
		m.setTTL(k, p, e)
	}
}

func (m *Model) onDelete(k *Key, p *Pattern, e *collector.Event, seen seenAs) {
	m.noteDrain(k, p, e)
	switch {
	case seen == noTraffic:
		k.setFate(fate.Invalidated)
		m.vanish(k, p, Deleted)
	case seen == withReply && changedNothing(e):
		p.total.Writes += uint64(e.Weight)
	case seen == inSample:
		m.endUnprovenRun(k)
		m.remove(k, p, e)
	default:
		m.remove(k, p, e)
	}
}
