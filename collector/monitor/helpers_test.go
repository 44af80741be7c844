package monitor_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/monitor"
)

type record struct {
	collector.Event
	Key, Client string
}

// result is all that a Reader handed over.
type result struct {
	Events                      []record
	Commands, Unparsed, Dropped uint64
	State                       collector.SourceState
}

func (r *result) sink(b *collector.Batch) *collector.Batch {
	for i := range b.Events {
		e := &b.Events[i]
		r.Events = append(r.Events, record{*e, string(b.Key(e)), string(b.Client(e))})
	}
	r.Commands += b.Commands
	r.Unparsed += b.Unparsed
	r.Dropped += b.Dropped
	if b.State != nil {
		r.State = *b.State
	}
	return b
}

// summary lists the events as "op key", with the outcome, and a star if only notified.
func (r *result) summary() string {
	ops := strings.Fields("read probe inspect set add update expire delete expired evicted flush")
	var lines []string
	for _, e := range r.Events {
		line := ops[e.Op] + " " + e.Key + []string{"", " hit", " miss"}[e.Outcome]
		if e.Flags&collector.Notified != 0 {
			line += "*"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, ", ")
}

func readFrom(t *testing.T, in io.Reader, o monitor.Options) *result {
	t.Helper()
	var r result
	if err := monitor.NewReader(in, o).Run(t.Context(), r.sink); err != nil {
		t.Fatal(err)
	}
	return &r
}

func read(t *testing.T, text string) *result {
	t.Helper()
	return readFrom(t, strings.NewReader(text), monitor.Options{})
}

func same[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(collector.Event{})); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

// samples returns the files in testdata that match a pattern.
func samples(t testing.TB, pattern string) map[string]string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join("..", "..", "testdata", pattern))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no %s: %v", pattern, err)
	}
	files := map[string]string{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		files[filepath.Base(path)] = string(data)
	}
	return files
}

func sample(t testing.TB, path string) string { return samples(t, path)[filepath.Base(path)] }

// quote writes an argument as MONITOR does.
func quote(arg string) string {
	out := []byte{'"'}
	for _, c := range []byte(arg) {
		switch {
		case strings.IndexByte("\"\\\n\r\t\a\b", c) >= 0:
			out = append(out, strconv.Quote(string(c))[1:3]...)
		case c < ' ' || c > '~':
			out = fmt.Appendf(out, `\x%02x`, c)
		default:
			out = append(out, c)
		}
	}
	return string(out) + `"`
}

const epoch = 1_800_000_000

func lineAt(second int, client string, args ...string) string {
	var line strings.Builder
	fmt.Fprintf(&line, "+%d.000000 [0 %s]", epoch+second, client)
	for _, arg := range args {
		line.WriteString(" " + quote(arg))
	}
	return line.String() + "\r\n"
}

func line(args ...string) string { return lineAt(0, "10.0.0.1:1", args...) }

func at(second int) collector.Time { return collector.Time(epoch+second) * 1e9 }

func message(channel, payload string) string {
	return fmt.Sprintf(">4\r\n$8\r\npmessage\r\n$1\r\n*\r\n$%d\r\n%s\r\n$%d\r\n%s\r\n", len(channel), channel, len(payload), payload)
}

func event(name, key string) string { return message("__keyevent@0__:"+name, key) }

func miss(key string) string { return event("keymiss", key) }

// repeater gives its data over and over, for as long as again says so.
type repeater struct {
	data, rest []byte
	again      func() bool
}

func (r *repeater) Read(p []byte) (int, error) {
	if len(r.rest) == 0 {
		if !r.again() {
			return 0, io.EOF
		}
		r.rest = r.data
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

// chunked gives its text at most size bytes at a time.
type chunked struct {
	io.Reader
	size int
}

func (c chunked) Read(p []byte) (int, error) { return c.Reader.Read(p[:min(len(p), c.size)]) }
