package monitor_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
	"github.com/drover/drover/collector/monitor"
)

func TestLabels(t *testing.T) {
	get := func(key string) string { return line("GET", key) }
	for _, c := range []struct{ name, stream, want string }{
		{"hits only after the first miss", get("a") + miss("b") + get("b") + get("a"), "read a, read b miss, read a hit"},
		{"repeated key", miss("x") + miss("x") + line("MGET", "x", "y", "x"), "read x miss, read y hit, read x miss"},
		{"SET GET", miss("k") + line("SET", "k", "v", "GET") + line("GETSET", "k", "v") + line("SET", "k", "v"), "set k miss, set k hit, set k"},
		{"GETEX", miss("k") + line("GETEX", "k", "EX", "5"), "read k miss, expire k"},
		{
			"DELEX with a condition",
			strings.Repeat(miss("l")+line("DELEX", "l", "IFEQ", "v"), 4) + line("DELEX", "l") + get("a"),
			strings.Repeat("inspect l miss, delete l, ", 4) + "delete l, read a hit",
		},
		{"silent command", miss("k") + get("k") + line("OBJECT", "FREQ", "k"), "read k miss, inspect k"},
		{"XREAD looks twice", miss("s") + miss("s") + line("XREAD", "STREAMS", "s", "0"), "read s miss"},
		{"one stray miss", miss("x") + miss("a") + get("a") + get("b"), "read a miss, read x miss*, read b hit"},
		{"other database", message("__keyevent@1__:keymiss", "a") + get("a"), "read a hit, read a miss*"},
		{"miss at the end", get("a") + miss("b"), "read a, read b miss*"},
		{"unknown command", miss("a") + line("X.GET", "a") + get("b"), "read a miss*, read b hit"},
		{"writes come from commands", event("set", "a") + line("SET", "a", "v") + event("del", "a") + line("DEL", "a"), "set a, delete a"},
		{"eviction", get("a") + event("evicted", "b") + get("c"), "read a, evicted b*, read c"},
		{"K alone", message("__keyspace@0__:a:b", "keymiss") + get("a:b"), "read a:b miss"},
		{"K and E", strings.Repeat(message("__keyspace@0__:a", "keymiss")+miss("a"), 2) + line("MGET", "a", "a"), "read a miss, read a miss"},
		{"plain capture appended", miss("a") + get("a") + "OK\n" + get("a"), "read a miss, read a"},
		{
			"misses after their commands, then order again",
			miss("z") + get("z") + get("a") + miss("a") + get("b") + get("c") + lineAt(11, "h:1", "PING") + lineAt(11, "h:1", "GET", "d"),
			"read z miss, read a hit, read b hit, read a miss*, read c, read d hit",
		},
	} {
		t.Run(c.name, func(t *testing.T) { same(t, c.want, read(t, c.stream).summary()) })
	}
}

func TestTimestamps(t *testing.T) {
	var stream string
	for _, fraction := range []string{"000001", "987654", "5", "1234560", "123456789012"} {
		stream += fmt.Sprintf("%d.%s [0 REPLICATION:0] \"GET\" \"k\"\n", epoch, fraction)
	}
	var got []time.Duration
	for _, e := range read(t, stream+"7.25 [0 h:1] \"GET\" \"k\"\n").Events {
		got = append(got, e.Time.Sub(at(0)))
	}
	same(t, []time.Duration{1e3, 987654e3, 5e8, 123456e3, 123456789, 7.25e9 - epoch*1e9}, got)
}

func TestUnreadableLinesAreCountedAndPassed(t *testing.T) {
	bad := []string{
		"garbage", `1.0 [0 h:1] "GET" "cut`, `1.0 [0 h:1] "GET" "a" b`, `1.0 [x h:1] "GET" "a"`, `1.0 [0 h:1] "GET" "\q"`,
		`1.0 [0 h:1] "MGET" "a" "b`, "1800000000.00", "*4", "$999", strings.Repeat("x", 200_000),
	}
	stream := line("GET", "k")
	for _, text := range bad {
		stream += text + "\n" + line("GET", "k")
	}
	stream = strings.NewReplacer("+", "", "\r", "").Replace(stream)
	var warnings []uint64
	got := readFrom(t, strings.NewReader(stream), monitor.Options{OnUnparsed: func(line uint64) { warnings = append(warnings, line) }})
	same(t, []uint64{2}, warnings)
	same(t, uint64(len(bad)), got.Unparsed)
	same(t, strings.Repeat("read k, ", len(bad))+"read k", got.summary())
}

func TestValues(t *testing.T) {
	const custom = `{"status":"gone","since":"always"}`
	for value, class := range map[string]collector.Class{
		`{"id":1,"name":"ends in a space "} `:          collector.ClassData,
		`{"id":1,"name":"looks like" "EX" "9"`:         collector.ClassData,
		`{"id":1,"name":"상품 é x","more":"text"}`:       collector.ClassData,
		`{"value":null,"expires":1798874313898}`:       collector.ClassNull,
		`{"ct": 1798874232.5, "v": 2}|` + "\x80\x04N.": collector.ClassNull,
		custom:                                collector.ClassNull,
		strings.Repeat("\x00\xff\"", 100_000): collector.ClassData,
	} {
		stream := line("SET", "k", value, "EX", "60") + line("SETEX", "k", "60", value)
		got := readFrom(t, strings.NewReader(stream), monitor.Options{NullMarkers: []string{custom}})
		same(t, 2, len(got.Events))
		for _, e := range got.Events {
			if e.Class != class || e.TTL != time.Minute || int(e.Size) != len(value) || e.Client != "10.0.0.1:1" {
				t.Errorf("%.40q gave %+v", value, e)
			}
		}
	}
}

func TestValueSizesAtEveryAlignment(t *testing.T) {
	for _, unit := range []string{"v", "\xff", "a b", "\x00x\n", `{"a": "b", "c":1}`} {
		var stream string
		var want, got []int
		for n := range 200 {
			value := "{" + strings.Repeat("v", n) + strings.Repeat(unit, 200-n)
			stream, want = stream+line("MSET", "a", value, "b", value), append(want, len(value), len(value))
		}
		for _, e := range read(t, stream).Events {
			got = append(got, int(e.Size))
		}
		same(t, want, got)
	}
}

func TestLongKeysAreToldApart(t *testing.T) {
	for _, size := range []int{2000, 100_000} {
		a := strings.Repeat("\xff", size)
		got := read(t, miss(a)+line("MGET", a+"b", a))
		same(t, []collector.Outcome{collector.Hit, collector.Miss}, []collector.Outcome{got.Events[0].Outcome, got.Events[1].Outcome})
	}
}

func TestShortCutsChangeNothing(t *testing.T) {
	long := strings.Repeat("long key ", 40)[1:]
	var stream string
	for _, key := range []string{"a", "", "b\r\nc", strings.ReplaceAll(long, " ", "/"), strings.Repeat("k", 200) + long, strings.Repeat("k", 200) + `"`, strings.Repeat("k", 20_000)} {
		get := line("GET", key)
		stream += miss(key) + get + get + miss(key) + miss("stray") + get + line("HGET", key, "f") + event("expired", key) + miss(key) + get +
			message("__keyspace@0__:"+key, "keymiss") + miss(key) + get + message("__keyevent@3__:keymiss", key) + get
	}
	stream += "damage\n" + strings.Repeat(line("PING"), 10)
	var lines [2]uint64
	want := readFrom(t, iotest.OneByteReader(strings.NewReader(stream)), monitor.Options{OnUnparsed: func(n uint64) { lines[0] = n }})
	same(t, want, readFrom(t, strings.NewReader(stream), monitor.Options{OnUnparsed: func(n uint64) { lines[1] = n }}))
	damaged := uint64(strings.Count(stream, "\n") - 10)
	same(t, [2]uint64{damaged, damaged}, lines)
}

func TestVeryManyArguments(t *testing.T) {
	const n = 100_000
	mset, mget := []string{"MSET"}, []string{"MGET"}
	var misses strings.Builder
	for i := range n {
		key := "k\n" + strconv.Itoa(i)
		mset, mget = append(mset, key, `{"a":1}`), append(mget, key)
		if i%2 == 1 {
			misses.WriteString(miss(key))
		}
	}
	got := read(t, line(mset...)+misses.String()+line(mget...)+line(append([]string{"HSET", "h"}, mset[1:]...)...))
	same(t, 2*n+1, len(got.Events))
	for i, key := range mget[1:] {
		if set, get := got.Events[i], got.Events[n+i]; set.Key != key || set.Size != 7 || get.Key != key || (get.Outcome == collector.Miss) != (i%2 == 1) {
			t.Fatalf("key %d gave %+v and %+v", i, set, get)
		}
	}
	same(t, 7*n, got.Events[2*n].Size)
}

func TestHugeValueIsNotHeld(t *testing.T) {
	const megabytes = 32
	left := megabytes
	value := &repeater{data: []byte(strings.Repeat("v", 1<<20)), again: func() bool { left--; return left >= 0 }}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	got := readFrom(t, io.MultiReader(strings.NewReader(`1.0 [0 h:1] "SET" "k" "`), value, strings.NewReader(`" "EX" "1"`)), monitor.Options{})
	runtime.ReadMemStats(&after)
	same(t, megabytes<<20, got.Events[0].Size)
	if used := after.TotalAlloc - before.TotalAlloc; used > 1<<20 {
		t.Errorf("allocated %d bytes", used)
	}
}

func TestAllocationsDoNotGrowWithInput(t *testing.T) {
	data := []byte(sample(t, "monitor/redis-8.8.0.resp") + sample(t, "keyspace/redis-8.8.0.resp3.resp") +
		sample(t, "keyspace/redis-8.8.0.monitor-and-psubscribe.resp2.resp") + "garbage\n")
	allocations := func(copies int) float64 {
		return testing.AllocsPerRun(3, func() {
			left := copies
			in := &repeater{data: data, again: func() bool { left--; return left >= 0 }}
			if err := monitor.NewReader(in, monitor.Options{}).Run(t.Context(), func(b *collector.Batch) *collector.Batch { return b }); err != nil {
				t.Fatal(err)
			}
		})
	}
	if few, many := allocations(20), allocations(200); many > few+2 {
		t.Errorf("%v allocations for 20 copies, %v for 200", few, many)
	}
}

func TestErrorsEndTheRunAndLoseNothing(t *testing.T) {
	broken := errors.New("broken")
	var got result
	in := io.MultiReader(strings.NewReader(line("GET", "a")+`1.0 [0 h:1] "SET" "k" "v"`), iotest.ErrReader(broken))
	same(t, true, errors.Is(monitor.NewReader(in, monitor.Options{}).Run(t.Context(), got.sink), broken))
	same(t, "read a", got.summary())

	ctx, cancel := context.WithCancel(t.Context())
	endless := &repeater{data: []byte(line("PING")), again: func() bool { cancel(); return true }}
	same(t, true, errors.Is(monitor.NewReader(endless, monitor.Options{}).Run(ctx, got.sink), context.Canceled))
}

// stalling gives one piece at a time, and times out on an empty one.
type stalling struct{ pieces []string }

func (s *stalling) Read(p []byte) (int, error) {
	if len(s.pieces) == 0 {
		return 0, io.EOF
	}
	piece := s.pieces[0]
	if s.pieces = s.pieces[1:]; piece == "" {
		return 0, os.ErrDeadlineExceeded
	}
	return copy(p, piece), nil
}

func TestLive(t *testing.T) {
	const own = "10.0.0.9:9"
	get, expired := line("GET", "a"), event("expired", "e")
	in := &stalling{[]string{
		"%2\r\n$6\r\nserver\r\n$5\r\nredis\r\n$7\r\nmodules\r\n*1\r\n:3\r\n_\r\n-ERR no\r\n" + miss("early") + "+OK\r\n",
		get[:20], "", get[20:] + miss("p") + lineAt(0, own, command.OwnPTTL, "p") + miss("a"), "",
		get + get + expired[:30], "", expired[30:] + "+RESET\r\n" + event("del", "d") + get[:20],
	}}
	var (
		reader   *monitor.Reader
		got      result
		replies  []string
		atStalls []int
	)
	reader = monitor.NewReader(in, monitor.Options{
		Live:      true,
		Clock:     func() collector.Time { return at(5) },
		OnTimeout: func() error { atStalls = append(atStalls, len(got.Events)); return nil },
		OnReply: func(p monitor.Reply) {
			replies = append(replies, fmt.Sprintf("%c%s%s", p.Type, p.Text, p.Items))
			reader.SetMonitoring(string(p.Text) == "OK")
		},
	})
	if err := reader.Run(t.Context(), got.sink); err != nil {
		t.Fatal(err)
	}
	same(t, []string{"%[server redis modules 3]", "_[]", "-ERR no[]", "+OK[]", "+RESET[]"}, replies)
	same(t, "read early miss*, read a hit, read a miss*, read a, read a hit, expired e*, delete d*", got.summary())
	same(t, []int{1, 3, 5}, atStalls)
	same(t, at(5), got.Events[5].Time)
	same(t, at(0), reader.LastTime())
	same(t, [2]uint64{3, 0}, [2]uint64{got.Commands, got.Unparsed})
}

func TestOwnCommandsAreToldBySpellingAlone(t *testing.T) {
	const rounds, shared = 50, "10.0.0.1:5000"
	text := strings.Repeat(lineAt(0, shared, "PTTL", "theirs")+lineAt(0, shared, command.OwnPTTL, "ours"), rounds)
	var got result
	if err := monitor.NewReader(strings.NewReader(text), monitor.Options{}).Run(t.Context(), got.sink); err != nil {
		t.Fatal(err)
	}
	same(t, [2]int{rounds, rounds}, [2]int{int(got.Commands), len(got.Events)})
	same(t, false, strings.Contains(got.summary(), "ours"))
}
