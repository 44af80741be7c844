package whatif

import (
	"math"
	"math/bits"
)

// pauses learns for how long a pattern's keys can go unread before the server evicts them. A longer TTL cannot keep a key beyond that.
// It needs no word of evictions: they show as loads of keys that should have been there.
type pauses struct {
	// reads counts those that came before the key's deadline, by the pause before them, and lost the ones that missed.
	reads, lost [pauseSteps]uint32
	// longest is the pause that half the keys outlast, or zero if none is known.
	longest millis
}

// There are two steps to each doubling of a pause.
const pauseSteps = 2*32 + 2

func stepOf(pause millis) int {
	n := bits.Len32(uint32(pause))
	return 2*n + int(uint64(pause)<<2>>n&1)
}

// outlasted reports whether a key has been idle for so long that it would have been evicted.
func (p *pauses) outlasted(k *key, now millis) bool {
	return p.longest != 0 && now.minus(k.used) > p.longest
}

// review works out longest, and lets old counts fade.
func (p *pauses) review() {
	const fewest, enough, most = 8, 1 << 12, 0.5
	// A write that follows a read for another reason does so after any pause, and mostly after short ones.
	var reads, lost, shareBefore float64
	p.longest = 0
	for step := range p.reads {
		if p.reads[step] >= fewest && p.longest == 0 {
			share := float64(p.lost[step]) / float64(p.reads[step])
			if share > most && lost < most*reads {
				middle := float64(step) - (share-most)/(share-min(shareBefore, most))
				p.longest = millis(math.Exp2((middle+most)/2 - 1))
			}
			shareBefore = share
		}
		reads, lost = reads+float64(p.reads[step]), lost+float64(p.lost[step])
		if p.reads[step] > enough {
			p.reads[step], p.lost[step] = p.reads[step]/2, p.lost[step]/2
		}
	}
}
