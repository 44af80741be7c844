package detector_test

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/monitor"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

const (
	second = time.Second
	milli  = time.Millisecond
	row    = `{"id":42,"name":"a product whose row is longer than any lock token could be"}`
)

var epoch = time.Date(2026, 5, 7, 12, 0, 7, 0, time.UTC)

// timeline is Redis traffic, written in any order, that a test plays to a detector.
type timeline struct {
	lines []line
	// log is the database's. Its clock is ahead by skew, and it arrives late by lateness.
	log            []logged
	skew, lateness time.Duration
	wholeSeconds   bool
	// skewUntil, if set, is when its clock is set right.
	skewUntil time.Duration
	// heavyEvery, if set, gives one statement in so many a weight of 2, as in a log that is sampled lightly.
	heavyEvery int
	// connections is the number that the clients share, if not 24.
	connections int
	// config is the default one unless the test changes it.
	config detector.Config
	// stopping, if set, is called at the end of the traffic.
	stopping func(*detector.Detector)
}

type line struct {
	at            time.Duration
	notice, reply string
}

func newTimeline() *timeline {
	return &timeline{config: detector.Config{Thresholds: detector.DefaultThresholds()}}
}

func notice(event, key string) string {
	channel := "__keyevent@0__:" + event
	return fmt.Sprintf("*4\r\n$8\r\npmessage\r\n$16\r\n__keyevent@*__:*\r\n$%d\r\n%s\r\n$%d\r\n%s\r\n", len(channel), channel, len(key), key)
}

// stranger is a client on a host of its own.
const stranger, strangersHost = -1, "10.0.0.66"

// send adds a command from one of six hosts, or from the stranger.
func (l *timeline) send(at time.Duration, client int, args ...string) {
	t := epoch.Add(at)
	var b strings.Builder
	address := fmt.Sprintf("10.0.0.%d:%d", 1+client%6, 40000+client%cmp.Or(l.connections, 24))
	if client == stranger {
		address = strangersHost + ":50000"
	}
	fmt.Fprintf(&b, "+%d.%06d [0 %s]", t.Unix(), t.Nanosecond()/1000, address)
	for _, arg := range args {
		fmt.Fprintf(&b, " %q", arg)
	}
	l.lines = append(l.lines, line{at: at, reply: b.String() + "\r\n"})
}

func (l *timeline) miss(at time.Duration, client int, key string) {
	l.send(at, client, "GET", key)
	l.lines[len(l.lines)-1].notice = notice("keymiss", key)
}

func (l *timeline) notify(at time.Duration, event, key string) {
	l.lines = append(l.lines, line{at: at, notice: notice(event, key)})
}

func (l *timeline) set(at time.Duration, client int, key string, ttl time.Duration) {
	l.send(at, client, "SET", key, row, "PX", fmt.Sprint(ttl.Milliseconds()))
}

// load adds a miss and its fill.
func (l *timeline) load(at time.Duration, client int, key string, took, ttl time.Duration) {
	l.miss(at, client, key)
	l.set(at+took, client, key, ttl)
}

// every calls do at the given rate, with the time and a running number.
func every(from, to time.Duration, perSecond float64, do func(at time.Duration, i int)) {
	for i := 0; ; i++ {
		at := from + time.Duration(float64(i)/perSecond*float64(second))
		if at >= to {
			return
		}
		do(at, i)
	}
}

func (l *timeline) hits(from, to time.Duration, perSecond float64, key string) {
	every(from, to, perSecond, func(at time.Duration, i int) { l.send(at, i, "GET", key) })
}

// catalogue adds a healthy cache of 100 products: loaded in the first second, then read.
func (l *timeline) catalogue(until time.Duration) {
	every(0, second, 100, func(at time.Duration, i int) { l.load(at, i, fmt.Sprint("product:", i), 5*milli, time.Hour) })
	every(second+10*milli, until, 200, func(at time.Duration, i int) { l.send(at, i, "GET", fmt.Sprint("product:", i*7%100)) })
}

// play returns the final report, with or without the notifications.
func (l *timeline) play(t *testing.T, notifications bool) *report.Report {
	t.Helper()
	slices.SortStableFunc(l.lines, func(a, b line) int { return cmp.Compare(a.at, b.at) })
	var stream bytes.Buffer
	for _, line := range l.lines {
		if notifications {
			stream.WriteString(line.notice)
		}
		stream.WriteString(line.reply)
	}
	if l.log != nil {
		return l.playWithLog(t, &stream)
	}
	return l.finish(observed(t, &stream, l.config))
}

func (l *timeline) finish(d *detector.Detector) *report.Report {
	if l.stopping != nil {
		l.stopping(d)
	}
	d.Finish()
	return d.Report()
}

func replay(t *testing.T, stream io.Reader, config detector.Config) *report.Report {
	t.Helper()
	return new(timeline).finish(observed(t, stream, config))
}

func observed(t *testing.T, stream io.Reader, config detector.Config) *detector.Detector {
	t.Helper()
	d := detector.New(config)
	err := monitor.NewReader(stream, monitor.Options{Node: "test"}).Run(context.Background(), func(b *collector.Batch) *collector.Batch {
		d.Observe(b)
		b.Reset()
		return b
	})
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// inBothViews checks the report with notifications and without.
func (l *timeline) inBothViews(t *testing.T, check func(t *testing.T, r *report.Report)) {
	t.Helper()
	t.Run("stream", func(t *testing.T) { check(t, l.play(t, true)) })
	t.Run("monitor", func(t *testing.T) { check(t, l.play(t, false)) })
}

func only(t *testing.T, r *report.Report, kind report.Kind) report.Incident {
	t.Helper()
	if len(r.Incidents) != 1 || r.Incidents[0].Kind != kind {
		t.Fatalf("want one %s, got %d: %+v", kind, len(r.Incidents), r.Incidents)
	}
	return r.Incidents[0]
}

func quiet(t *testing.T, r *report.Report) {
	t.Helper()
	if len(r.Incidents) > 0 {
		t.Errorf("want no incident, got %+v", r.Incidents)
	}
}

func near(t *testing.T, what string, got time.Time, want, tolerance time.Duration) {
	t.Helper()
	if got.Sub(epoch.Add(want)).Abs() > tolerance {
		t.Errorf("%s is at %v, want %v", what, got.Sub(epoch), want)
	}
}
