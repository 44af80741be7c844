package demo

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	_ "embed"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/monitor"
	"github.com/drover/drover/internal/shop"
)

//go:generate go run ./record round.resp.gz

//go:embed round.resp.gz
var recording []byte

// replayStep is the shortest pause, so that lines go out in batches.
const replayStep = 20 * time.Millisecond

var timestamp = regexp.MustCompile(`^\+(\d+)\.(\d{6}) `)

// Replay stands in for a Stage where there is no Redis. As a collector.Source it parses the bytes
// that Round plays.
type Replay struct {
	r *io.PipeReader
	w *io.PipeWriter
}

// NewReplay returns a replay of the embedded recording.
func NewReplay() *Replay {
	r, w := io.Pipe()
	return &Replay{r: r, w: w}
}

// Describe implements collector.Source.
func (*Replay) Describe() collector.Description { return collector.Description{} }

// Run implements collector.Source.
func (p *Replay) Run(ctx context.Context, sink collector.Sink) error {
	const node = "recording"
	defer p.r.Close()
	defer context.AfterFunc(ctx, func() { _ = p.w.Close() })()
	attached := collector.NewBatch()
	attached.Node = node
	attached.State = &collector.SourceState{Live: true, Up: true, Commands: true, Misses: true, Evictions: true}
	sink(attached)
	reader := monitor.NewReader(p.r, monitor.Options{Node: node, Live: true})
	reader.SetMisses(true)
	return reader.Run(ctx, sink)
}

// Round plays the recording once, at its own pace and with its times moved to now.
func (p *Replay) Round(ctx context.Context) error {
	unpacked, err := gzip.NewReader(bytes.NewReader(recording))
	if err != nil {
		return err
	}
	lines, out := bufio.NewScanner(unpacked), bufio.NewWriter(p.w)
	start, first := time.Now(), int64(0)
	for lines.Scan() {
		line := lines.Bytes()
		if m := timestamp.FindSubmatch(line); m != nil {
			micros, err := strconv.ParseInt(string(m[1])+string(m[2]), 10, 64)
			if err != nil {
				return err
			}
			if first == 0 {
				first = micros
			}
			at := start.Add(time.Duration(micros-first) * time.Microsecond)
			if wait := time.Until(at); wait > 0 {
				if err := out.Flush(); err != nil {
					return err
				}
				if err := shop.Sleep(ctx, max(wait, replayStep)); err != nil {
					return err
				}
			}
			fmt.Fprintf(out, "+%d.%06d ", at.Unix(), at.Nanosecond()/1000)
			line = line[len(m[0]):]
		}
		fmt.Fprintf(out, "%s\r\n", line)
	}
	if err := lines.Err(); err != nil {
		return err
	}
	return out.Flush()
}
