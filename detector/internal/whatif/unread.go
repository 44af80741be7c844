package whatif

import (
	"github.com/drover/drover/collector"
	"github.com/drover/drover/report"
)

// values counts some of a pattern's values, and their memory: over time for those that have ended, and else as it is now.
type values struct{ all, unread, memory, unreadMemory float64 }

func (v *values) add(k *key, memory float64) {
	if v.all, v.memory = v.all+float64(k.weight), v.memory+memory; !k.is(wasRead) {
		v.unread, v.unreadMemory = v.unread+float64(k.weight), v.unreadMemory+memory
	}
}

// followed reports whether its value is data whose write was seen.
func (k *key) followed() bool { return k.is(isData) && !k.is(inherited) }

func (s *study) countValue(k *key, lived millis) {
	tallies := s.tallies.All()
	for i := range tallies {
		tallies[i].values.add(k, k.bytes()*float64(max(lived, 1)))
	}
}

// writes counts those of the sample's keys: the ones that store data, and the ones that also ask, as a pop or a SET NX does.
type writes struct{ plain, asking uint64 }

func (w *writes) add(e *collector.Event, data bool) {
	switch {
	case e.Op == collector.OpUpdate, e.Op.Stores() && e.Flags&collector.IfAbsent != 0:
		w.asking++
	case e.Op.Stores() && data && e.Flags&collector.Notified == 0:
		w.plain++
	}
}

// unread goes by the values that have ended. That takes all commands, and a TTL's time. Without those it still knows a pattern
// whose writes are often seen, and its reads never.
func (s *study) unread(p *report.PatternStats, at watch) report.Unread {
	const fewestEnded, fewestWrites = 10, 100
	ended, held := s.tallies.Window().values, s.stock.values
	switch {
	case p.Total.Reads == 0 && s.writes.asking > 0:
	case p.Total.Reads == 0 && s.writes.plain >= fewestWrites && p.Stored != nil && p.TTL.Max > 0:
		return report.Unread{Share: 1, Bytes: p.Stored.Bytes}
	case at.view.partial:
	case ended.all >= fewestEnded && ended.unread > 0:
		bytes := s.stock.held * ended.unreadMemory / max(ended.memory, 1)
		return report.Unread{Share: ended.unread / ended.all, Bytes: whole(at.scale * min(bytes, s.stock.held-(held.memory-held.unreadMemory)))}
	case p.Total.Reads == 0 && s.writes.plain >= fewestWrites && held.unread > 0:
		return report.Unread{Share: held.unread / held.all, Bytes: whole(at.scale * held.unreadMemory)}
	}
	return report.Unread{}
}
