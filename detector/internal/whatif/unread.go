package whatif

import "github.com/drover/drover/report"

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

// unread goes by the values that have ended. Until some have, it speaks only of a pattern that has had no read at all.
func (s *study) unread(reads uint64, scale float64) report.Unread {
	const fewestEnded, fewestHeld = 10, 100
	ended, held := s.tallies.Window().values, s.stock.values
	switch {
	case ended.all >= fewestEnded && ended.unread > 0:
		bytes := s.stock.held * ended.unreadMemory / max(ended.memory, 1)
		return report.Unread{Share: ended.unread / ended.all, Bytes: whole(scale * min(bytes, s.stock.held-(held.memory-held.unreadMemory)))}
	case reads == 0 && held.unread >= fewestHeld:
		return report.Unread{Share: held.unread / held.all, Bytes: whole(scale * held.unreadMemory)}
	}
	return report.Unread{}
}
