package stampede

import (
	"math"
	"time"

	"github.com/drover/drover/detector/internal/model"
)

const (
	// Writes from fewer than leastWriters connections that had not read the key are one job.
	leastWriters = 3
	// A key must have been left alone for calmFactor times as long as its writes took. Otherwise they are the application's usual ones.
	calmFactor = 5
	// Only reads cause loads, so there can be no more than the reads in paceFactor times their span, or in leastPace.
	paceFactor, leastPace = 1.5, 2 * time.Second
	// A busy key gets bunches of ordinary writes by chance, so fills must exceed the pattern's usual writes by usualSigmas standard
	// deviations, and usualMargin.
	usualSigmas, usualMargin = 5, 3
)

// looksLikeStampede judges the writes to a key that was not seen to be absent: there are no
// notifications, or the library keeps the expiry inside the value.
func looksLikeStampede(r *model.Run, p *model.Pattern) bool {
	k, loads := &r.Before, float64(r.Loads)
	if r.Overrun || r.Loads < uint64(p.Thresholds.StampedeLoads) || p.ReadModifyWrite() {
		return false
	}
	writers, keptPace := r.Connections.AtLeast(), float64(r.LaterReads) <= readsPerFill*loads || r.Lock.Seen
	if 2*r.WritesByNonReaders > r.Loads && writers < leastWriters {
		return false
	}
	// One connection is a job, unless it is also the one that reads, and the key may have missed.
	if writers == 1 && (k.Presence() == model.Present || k.Readers() > 1) {
		return false
	}
	// A key that was long read and never written, and then written by its readers, all at once.
	span, reads := r.Span(), float64(k.Waiting())
	if r.Waited() >= calmFactor*span && reads >= readsPerFill*loads && k.Presence() != model.Gone {
		return loads <= reads/max(r.Waited(), time.Millisecond).Seconds()*max(paceFactor*span.Seconds(), leastPace.Seconds())
	}
	// A key whose fills came as fast as its reads, and then stopped while the reads went on.
	if k.Presence() == model.Gone {
		usual := (loads + float64(r.LaterReads)) * p.WriteShare()
		// Its fills mirror the reads since it went, however short its TTL is.
		mirrored := r.Over && span <= time.Duration(paceFactor*float64(r.Waited())) && paceFactor*loads >= reads
		return keptPace && (mirrored || r.First.Sub(k.WrittenAt()) >= calmFactor*span) && loads >= usual+usualSigmas*math.Sqrt(usual)+usualMargin
	}
	return k.Presence() == model.Unknown && keptPace && !p.OftenRewritten()
}
