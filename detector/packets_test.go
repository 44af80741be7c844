package detector_test

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

type event = collector.Event

var (
	captureState = collector.SourceState{Up: true, Live: true, Capture: true, Commands: true, Misses: true}

	getHit  = event{Op: collector.OpRead, Outcome: collector.Hit, Size: 200}
	getMiss = event{Op: collector.OpRead, Outcome: collector.Miss}
	setRow  = event{Op: collector.OpSet, Size: 200, TTL: time.Hour}
	script  = event{Op: collector.OpUpdate, Flags: collector.Scripted}
)

func fieldHit(part int) event {
	return event{Op: collector.OpRead, Outcome: collector.Hit, Size: 200, Part: uint16(part)}
}

func fieldMiss(part int) event {
	return event{Op: collector.OpRead, Outcome: collector.Miss, Flags: collector.PartMissing, Part: uint16(part)}
}

func setField(part int) event { return event{Op: collector.OpAdd, Size: 200, Part: uint16(part)} }

func with(e event, flags collector.Flags, outcome collector.Outcome) event {
	e.Flags, e.Outcome = e.Flags|flags, outcome
	return e
}

// packets is what a capture has decoded, written in any order.
type packets struct {
	all []packet
	// lost, if set, picks the requests that fall in a gap.
	lost   func() bool
	window time.Duration
}

type packet struct {
	at     time.Duration
	client int
	key    string
	event
}

func (c *packets) add(at time.Duration, client int, key string, e event) {
	c.all = append(c.all, packet{at, client, key, e})
}

func (c *packets) steady(from, to time.Duration, perSecond float64, key string, e event) {
	every(from, to, perSecond, func(at time.Duration, i int) { c.add(at, i, key, e) })
}

// catalogue adds a healthy cache of 100 products: loaded in the first second, then read.
func (c *packets) catalogue(until time.Duration, miss, fill, hit event) {
	every(0, second, 100, func(at time.Duration, i int) {
		c.add(at, i, fmt.Sprint("product:", i), miss)
		c.add(at+5*milli, i, fmt.Sprint("product:", i), fill)
	})
	every(second+10*milli, until, 200, func(at time.Duration, i int) { c.add(at, i, fmt.Sprint("product:", i*7%100), hit) })
}

// herd adds 60 misses from 5 s on, each with its fill 200 ms later.
func (c *packets) herd(key string, miss event, fill func(i int) event) {
	every(5*second, 5200*milli, 300, func(at time.Duration, i int) {
		c.add(at, i, key, miss)
		c.add(at+200*milli, i, key, fill(i))
	})
}

func (c *packets) detector() *detector.Detector {
	slices.SortStableFunc(c.all, func(a, b packet) int { return cmp.Compare(a.at, b.at) })
	d, b := detector.New(detector.Config{Thresholds: detector.DefaultThresholds(), Window: c.window}), collector.NewBatch()
	for part := range slices.Chunk(c.all, 20) {
		b.Reset()
		b.Node, b.State = "eth0", &captureState
		for _, p := range part {
			if c.lost != nil && c.lost() {
				b.Dropped++
				continue
			}
			client := fmt.Appendf(nil, "10.0.0.%d:%d", 1+p.client%6, 40000+p.client%24)
			e := b.Add([]byte(p.key), client)
			e.Time, e.Hash, e.Conn = collector.TimeOf(epoch.Add(p.at)), collector.HashKey(0, []byte(p.key)), collector.ConnID(client)
			e.Op, e.Outcome, e.Flags, e.Part, e.Size, e.TTL = p.Op, p.Outcome, p.Flags, p.Part, p.Size, p.TTL
			b.Commands++
		}
		d.Observe(b)
	}
	return d
}

func (c *packets) play() *report.Report {
	d := c.detector()
	d.Finish()
	return d.Report()
}
