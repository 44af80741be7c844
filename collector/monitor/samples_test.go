package monitor_test

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
	"github.com/drover/drover/collector/monitor"
)

// text is a string in expected.json, which gives bytes that are not UTF-8 in hex.
type text string

func (s *text) UnmarshalJSON(data []byte) error {
	var raw struct{ Hex string }
	if json.Unmarshal(data, &raw) != nil {
		return json.Unmarshal(data, (*string)(s))
	}
	decoded, err := hex.DecodeString(raw.Hex)
	*s = text(decoded)
	return err
}

type expected struct {
	Lines    uint64
	Commands []struct {
		DB     uint32
		Client string
		Args   []text
	}
	Events []struct {
		DB    uint32
		Event string
		Key   text
	}
}

func expectedOf(t *testing.T, dir string) (e expected) {
	t.Helper()
	if err := json.Unmarshal([]byte(sample(t, dir+"/expected.json")), &e); err != nil {
		t.Fatal(err)
	}
	return e
}

func TestMonitorSamplesReadAsSent(t *testing.T) {
	sent := expectedOf(t, "monitor")
	var want result
	batch, translator := collector.NewBatch(), command.NewTranslator(nil)
	for _, c := range sent.Commands {
		translator.Origin = command.Origin{DB: c.DB, Client: []byte(c.Client)}
		if c.Client == "lua" {
			translator.Client, translator.Flags = []byte("ipv4"), collector.Scripted
		}
		translator.Begin(command.Lookup([]byte(c.Args[0])))
		for _, arg := range c.Args[1:] {
			translator.Push(command.Whole([]byte(arg)))
		}
		translator.End(batch)
	}
	want.sink(batch)

	files := samples(t, "monitor/*.cli.txt")
	for name, data := range samples(t, "monitor/*[0-9].resp") {
		files[name] = data
	}
	same(t, 6, len(files))
	for name, data := range files {
		t.Run(name, func(t *testing.T) {
			got := read(t, data)
			same(t, sent.Lines, got.Commands)
			same(t, 0, got.Unparsed)
			same(t, true, got.State.Up && got.State.Commands && !got.State.Misses && got.State.Remedy != "")
			for i := range got.Events {
				e := &got.Events[i]
				same(t, collector.ConnID([]byte(e.Client)), e.Conn)
				same(t, collector.HashKey(e.DB, []byte(e.Key)), e.Hash)
				if e.TTL > 1000*time.Hour { // sent as a date
					same(t, 4102444800e9, e.Time.Add(e.TTL))
					e.TTL = want.Events[i].TTL
				}
				e.Time, e.Conn, e.Client = 0, 0, map[string]string{"127.": "ipv4", "[::1": "ipv6", "unix": "unix"}[e.Client[:4]]
			}
			same(t, want.Events, got.Events)
		})
	}
}

func TestReplicaSamples(t *testing.T) {
	for _, data := range samples(t, "monitor/*.replica.resp") {
		got := read(t, data)
		same(t, "set e, set f, expire f, set l1, set l2, delete e, read onreplica", got.summary())
		same(t, time.Minute, got.Events[1].TTL.Round(time.Second))
		same(t, 0, got.Unparsed)
	}
}

func TestKeyspaceSamplesReadAsSent(t *testing.T) {
	ops := map[string]collector.Op{
		"keymiss": collector.OpRead, "set": collector.OpSet, "hset": collector.OpAdd, "expire": collector.OpExpire,
		"del": collector.OpDelete, "expired": collector.OpExpired, "evicted": collector.OpEvicted,
	}
	want := &result{State: collector.SourceState{Up: true, Misses: true, Evictions: true}}
	for _, sent := range expectedOf(t, "keyspace").Events {
		if op, ok := ops[sent.Event]; ok {
			e := collector.Event{Op: op, DB: sent.DB, Hash: collector.HashKey(sent.DB, []byte(sent.Key)), Weight: 1, Flags: collector.Notified}
			if op == collector.OpRead {
				e.Outcome = collector.Miss
			}
			want.Events = append(want.Events, record{Event: e, Key: string(sent.Key)})
		}
	}
	for _, data := range samples(t, "keyspace/*[0-9].resp[23].resp") {
		same(t, want, read(t, data))
	}
}

func TestCombinedSamples(t *testing.T) {
	for _, data := range samples(t, "keyspace/*.monitor-and-psubscribe.*") {
		got := read(t, data)
		same(t, "read c:1 miss, set c:1, read c:1 hit, read c:2 miss, read c:1 hit, read c:3 miss, read c:4 miss, "+
			"read c:5 miss, read c:6 miss, expired c:1*, read c:1 miss", got.summary())
		same(t, collector.SourceState{Up: true, Commands: true, Misses: true, Evictions: true}, got.State)
		same(t, got.Events[10].Time, got.Events[9].Time)
		same(t, 0, got.Unparsed)
	}
}

func TestFilesWithoutTraffic(t *testing.T) {
	for _, data := range []string{"", "OK\n", "a,b\n1,2\n", sample(t, "monitor/expected.json"), sample(t, "monitor/redis-8.8.0.hotkeys-get.resp")} {
		err := monitor.NewReader(strings.NewReader(data), monitor.Options{}).Run(t.Context(), new(result).sink)
		if !errors.Is(err, monitor.ErrNoTraffic) {
			t.Errorf("%.20q: %v", data, err)
		}
	}
}

func TestCarriageReturnsAloneAreNamed(t *testing.T) {
	for _, path := range []string{"monitor/redis-8.8.0.cli.txt", "monitor/redis-8.8.0.resp", "keyspace/redis-8.8.0.resp2.resp"} {
		data := strings.NewReplacer("\r\n", "\r", "\n", "\r").Replace(sample(t, path))
		if err := monitor.NewReader(strings.NewReader(data), monitor.Options{}).Run(t.Context(), new(result).sink); !errors.Is(err, monitor.ErrCarriageReturns) {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := sample(t, "monitor/redis-8.8.0.cli.txt")
	want := read(t, clean)
	for name, data := range map[string]string{
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"CRLF twice":      strings.ReplaceAll(clean[3:], "\n", "\r\r\n"),
		"blank lines":     strings.ReplaceAll(clean, "\n", "\n \n\n"),
		"padded":          strings.ReplaceAll(clean, "\n", "  \n\t"),
		"no OK":           strings.TrimPrefix(clean, "OK\n"),
		"no last newline": strings.TrimSuffix(clean, "\n"),
		"BOM":             "\ufeff" + clean,
		"prompt":          "$ redis-cli -a x monitor\nWarning: Using a password with '-a' may not be safe.\n" + clean + "^C\nme@web:~$ ",
		"other prompt":    "me@web:~$ ./capture.sh\n" + clean,
		"cli prompt":      "127.0.0.1:6379> Monitor\n" + clean,
	} {
		t.Run(name, func(t *testing.T) { same(t, want, read(t, data)) })
	}

	twice := read(t, clean+clean) // in which more values are common
	same(t, 2*len(want.Events), len(twice.Events))
	want.Events, want.Commands = slices.Concat(want.Events, twice.Events[len(want.Events):]), 2*want.Commands
	cut := strings.TrimSuffix(clean, "\n")
	for _, data := range []string{clean + clean, cut + clean, cut + clean[3:], clean + "\ufeff$ redis-cli monitor\n" + clean} {
		same(t, want, read(t, data))
	}
}

func FuzzChunkingChangesNothing(f *testing.F) {
	for _, pattern := range []string{"monitor/redis-8*.resp", "monitor/redis-8*.txt", "keyspace/redis-8*"} {
		for _, data := range samples(f, pattern) {
			f.Add(data, uint8(0))
			f.Add(data, uint8(36))
		}
	}
	f.Add(miss("k")+line("SET", "k", `{"a":"b c ","d":"\é"}`, "GET", "EX", "5")+line("ZUNIONSTORE", "d", "2", "a", "b"), uint8(2))
	f.Fuzz(func(t *testing.T, data string, size uint8) {
		data += strings.Repeat("\n", 300) // short cuts need input beyond the line, which small reads deny them
		var want, got result
		wantErr := monitor.NewReader(strings.NewReader(data), monitor.Options{}).Run(t.Context(), want.sink)
		err := monitor.NewReader(chunked{strings.NewReader(data), int(size) + 1}, monitor.Options{}).Run(t.Context(), got.sink)
		same(t, true, errors.Is(err, wantErr))
		same(t, want, got)
		if err := monitor.NewReader(strings.NewReader(data), monitor.Options{Live: true}).Run(t.Context(), got.sink); err != nil {
			t.Fatal(err)
		}
	})
}
