// Package detector turns events into verdicts about a cache.
//
// It does no I/O and reads no clock: everything runs on event time, so a replay gives the
// verdicts of the live run. Its memory is fixed whatever the traffic.
package detector

import (
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/sketch"
)

// instant is a point in event time.
type instant = collector.Time

// series counts something over the last minute of event time.
type series = sketch.Series[instant]

// Detector holds all that is known of one cache. It is not safe for concurrent use.
type Detector struct {
	config Config
	clock

	keys      keyTable
	tracked   trackedKeys
	patterns  patternSet
	top       topKeys
	bandwidth topKeys // empty until a capture shows a size
	hashes    hashTable
	gaps      gapHistory
	suspects  suspectQueue
	markers   markerIndex
	hosts     hostNames
	incidents incidentLog
	sources   sourceList
	log       queryLog
	history   cacheHistory
	avalanche avalancheState
	// avalancheEnd is when the last loss of the cache was over, and lastNode where a key was last lost.
	losses       uint64
	avalancheEnd instant
	lastNode     string

	// ranked holds the top keys as last reported, until the next batch.
	ranked []TopKey

	// batch is the one being observed; it holds the events' keys and clients.
	batch  *collector.Batch
	source *source
	// captured is true if it comes from a capture.
	captured bool
	// sampledAt is when a node was last seen only in windows.
	sampledAt instant
	// sampledIn is true if one was within the report's window.
	sampledIn sketch.Rolling[bool]
	looks     []collector.Look
	// scriptRead is the hash of the key that a script has just read in a window.
	scriptRead uint64

	commands, unparsed, events uint64
	dropped                    Dropped
	// lostAt is when events were last lost. A fill may have been among them.
	lostAt instant
	// warmth keeps the reads in warm from being optimised away.
	warmth uint64
}

// New returns a detector that has seen nothing.
func New(config Config) *Detector {
	d := &Detector{config: config, keys: newKeyTable(config.Keyspaces), top: newTopKeys()}
	d.patterns.init(&d.config, &d.now)
	d.tracked.init(&d.config)
	return d
}

// Observe takes in a batch. It keeps no reference to it.
func (d *Detector) Observe(batch *collector.Batch) {
	d.batch, d.ranked = batch, nil
	d.commands += batch.Commands
	d.unparsed += batch.Unparsed
	d.events += uint64(len(batch.Events))
	d.dropped.Events += batch.Dropped
	if before, now := d.sources.stateOf(batch.Node).WriteCalls, batch.State; before != nil && now != nil && now.WriteCalls != nil {
		d.history.writeCalls.Add(d.now, *now.WriteCalls-min(*before, *now.WriteCalls))
	}
	var interrupted bool
	d.source, interrupted = d.sources.update(batch)
	if d.captured = d.source.state.Capture; d.captured {
		d.noteGaps(batch)
	}
	if (interrupted || batch.Dropped > 0 && !d.captured) && !d.source.state.Log && !d.source.state.BesideCapture {
		d.loseEvents()
	}
	d.log.present = d.log.present || d.source.state.Log
	if len(batch.Statements) > 0 || d.source.state.Log && batch.IDSpace != 0 {
		d.log.idSpace = batch.IDSpace
	}
	if d.source.state.Sampled {
		d.noteSampling()
	}

	d.growKeys()
	d.observeEvents(batch.Events)
	if len(batch.Statements) > 0 {
		d.observeStatements(batch)
	}
	// A log has no say in the time of a cache that is watched beside it.
	if batch.Until > d.now && (!d.source.state.Log || d.sources.onlyLogs()) {
		d.follow(batch.Until, nil)
	}
	d.batch = nil
}

// warm reads the memory that events will need, in a loop so short that the cache misses overlap.
func (d *Detector) warm(events []collector.Event) {
	if d.keys.pairs == nil {
		return
	}
	top, sum := *d.top.Window(), uint64(0)
	for i := range events {
		pair := &d.keys.pairs[d.keys.pairOf(events[i].Hash)]
		sum += pair[0].hash + pair[1].hash + uint64(top.Warm(events[i].Hash))
	}
	d.warmth = sum
}

func (d *Detector) observeEvents(events []collector.Event) {
	d.warm(events)
	for i := range events {
		e := &events[i]
		if e.Time >= d.now && e.Time < d.nextTick {
			d.now, d.doubted = e.Time, 0
		} else if e.Op != collector.OpTTL {
			d.follow(e.Time, events[i+1:])
		}
		d.observe(e)
	}
}

// Finish judges what is pending at the end of the input, and ends every incident.
func (d *Detector) Finish() {
	d.ranked = nil
	// Nothing can bear out a last leap, so it is believed if it is short.
	if leap := d.doubted.Sub(d.now); leap > 0 && leap <= maxSilence {
		d.advance(d.doubted)
	}
	d.judgePending()
}

func (d *Detector) judgePending() {
	d.ending = true
	d.tick(d.nextTick)
	d.reviewClaims()
	d.ending = false
}

func (d *Detector) observe(e *collector.Event) {
	if e.Op >= collector.OpTTL {
		if e.Op == collector.OpTTL {
			d.learnTTL(e)
		} else if e.Flags&collector.Failed == 0 {
			d.loseCache(e)
		}
		return
	}
	if e.Flags&collector.Own != 0 {
		d.observeOwn(e)
		return
	}
	k := d.keys.find(e.Hash)
	if k == nil {
		k = d.admit(e.Hash)
	}
	p := d.patterns.all[k.pattern]
	if k.seenAt <= p.validFrom {
		p = d.classify(k, e)
	}
	if !p.active {
		d.patterns.activate(p)
	}

	heat := e.Weight
	switch op := e.Op; {
	case d.captured && op < collector.OpExpired:
		d.observeReply(k, p, e)
	case e.Flags&collector.Sampled != 0:
		d.observeSample(k, p, e)
		heat = min(heat, sampleHeat)
	case op.IsRead():
		d.read(k, p, e)
	case op == collector.OpSet, op == collector.OpAdd:
		d.write(k, p, e)
	case op == collector.OpUpdate:
		d.update(k, p, e)
	case op == collector.OpExpire:
		d.setTTL(k, p, e)
	case op == collector.OpDelete:
		d.remove(k, p, e)
	default:
		d.serverRemoved(k, p, e)
		heat = 0
	}
	if k.touch(d.now, heat); heat == 0 {
		return
	}
	if k.tracked != 0 {
		d.tracked.at(k).count(e)
		return
	}
	d.top.count(e.Hash, e.Weight, e.DB, d.batch.Key(e))
	if k.heat >= d.tracked.bar {
		d.track(k, e, forHeat)
	}
}

// tick does the work that depends on time passing. at is the end of the step that has passed.
func (d *Detector) tick(at instant) {
	d.history.commands.Add(at, uint64(d.sources.commandRate()))
	d.reviewLog()
	d.settleSuspects()
	d.reviewBursts()
	d.patterns.eachActive(func(p *pattern) (busy bool) {
		d.record(p, at)
		if d.sampling() {
			d.lookAtSurge(p, at)
		}
		if d.log.present && (at%instant(time.Second/2) == 0 || d.ending) {
			d.reviewLink(p)
		}
		scanning, reloading := d.reviewScan(p, at), d.reviewWave(p, at)
		return scanning || reloading
	})
	d.reviewAvalanche(at)
	if at%instant(time.Second) == 0 || d.ending {
		d.reviewTracked(at)
		d.reviewCharts()
		d.patterns.makeRoom()
	}
	if window := d.config.Window; window > 0 && at.Sub(d.rotatedAt) >= window {
		d.windowStart, d.rotatedAt = d.rotatedAt, at
		d.rankTracked()
		d.top.rotate()
		d.sampledIn.Rotate(false)
		if d.bandwidth.started() {
			d.bandwidth.rotate()
		}
		d.patterns.rotate()
	}
}

// idle reports whether ticks have nothing to do until the next event.
func (d *Detector) idle() bool {
	return len(d.patterns.active) == 0 && d.tracked.live == 0 && d.suspects.len() == 0 && d.avalanche.at == 0 && d.log.idle() &&
		len(d.incidents.settling) == 0
}

// loseEvents keeps a gap in the events from looking like misses that were never filled.
func (d *Detector) loseEvents() {
	d.lostAt = d.now
	d.forgetSuspects()
}

// sampling reports whether some node is now seen only in windows.
func (d *Detector) sampling() bool { return d.sampledAt != 0 && d.now.Sub(d.sampledAt) < 2*time.Second }

func (d *Detector) noteSampling() {
	d.sampledAt = d.now
	for i := range d.sampledIn.All() {
		d.sampledIn.All()[i] = true
	}
}
