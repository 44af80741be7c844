package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"
	"github.com/zeebo/xxh3"

	"github.com/drover/drover/collector"
)

var update = flag.Bool("update", false, "write the golden file of the current version, if it has none")

var start = time.Date(2026, 5, 7, 15, 0, 0, 0, time.UTC)

// lines spells out all that a reader can learn from a batch, an event or a statement to a line.
func lines(b *collector.Batch) (out []string) {
	for i := range b.Events {
		e := &b.Events[i]
		if e.Op == collector.OpAdd || e.Op.IsRead() {
			e = new(*e)
			e.Part = 0 // it is keyed
		}
		out = append(out, fmt.Sprintf("%s %d op=%d db=%d %q hash=%x client=%q conn=%x ttl=%v size=%d weight=%d part=%d flags=%x outcome=%d class=%d",
			b.Node, e.Time, e.Op, e.DB, b.Key(e), e.Hash, b.Client(e), e.Conn, e.TTL, e.Size, e.Weight, e.Part, e.Flags, e.Outcome, e.Class))
		if e.Verb != 0 {
			out[len(out)-1] += " " + e.Command()
		}
	}
	for i := range b.Statements {
		s := &b.Statements[i]
		out = append(out, fmt.Sprintf("%s %d %+v took=%v conn=%d rows=%d weight=%d whole=%t literals=%d args=%t",
			b.Node, s.Time, *s.Query, s.Duration, s.Conn, s.Rows, s.Weight, s.WholeSeconds, len(b.Literals(s)), s.Args != 0))
	}
	return out
}

func addEvent(b *collector.Batch, at time.Duration, op collector.Op, db uint32, key, client string) *collector.Event {
	e := b.Add([]byte(key), []byte(client))
	e.Time, e.Op, e.DB = collector.TimeOf(start.Add(at)), op, db
	e.Hash, e.Conn = collector.HashKey(db, []byte(key)), collector.ConnID([]byte(client))
	return e
}

func addStatement(b *collector.Batch, at time.Duration, text string, literals ...uint64) *collector.Statement {
	s := b.AddStatement(literals)
	s.Time, s.Args = collector.TimeOf(start.Add(at)), 7
	s.Query = &collector.Query{Text: text, Hash: xxh3.HashString(text), Kind: collector.QueryLookup}
	return s
}

func randomBatch(r *rand.Rand, events, longestKey int) *collector.Batch {
	b := collector.NewBatch()
	b.Node = fmt.Sprint("node", r.IntN(3))
	for range events {
		key := make([]byte, r.IntN(longestKey))
		for i := range key {
			key[i] = byte(r.Uint32())
		}
		if r.IntN(2) == 0 {
			key = fmt.Append(nil, "product:", r.IntN(50))
		}
		e := addEvent(b, time.Duration(r.Int64N(1e9)), collector.Op(r.IntN(int(collector.OpLoad)+1)), r.Uint32N(2), string(key), fmt.Sprint("10.0.0.1:", r.IntN(9000)))
		if r.IntN(4) == 0 {
			e.TTL, e.Size, e.Weight, e.Part, e.Conn = time.Duration(r.Int64()), r.Uint32(), r.Uint32N(3), uint16(r.Uint32()), r.Uint32N(3)
			e.Flags, e.Outcome, e.Class = collector.Flags(r.Uint32())&^collector.Masked, collector.Outcome(r.IntN(3)), collector.Class(r.IntN(4))
			e.Verb = collector.Verb(r.IntN(30))
		}
	}
	for range r.IntN(5) {
		s := addStatement(b, time.Duration(r.Int64N(1e9)), fmt.Sprintf("SELECT * FROM t%d WHERE id = ?", r.IntN(3)), make([]uint64, r.IntN(200))...)
		s.Duration, s.Rows, s.Conn, s.WholeSeconds, s.Args = time.Duration(r.Uint32()), r.Int32N(3)-1, r.Uint32(), r.IntN(2) == 0, r.Uint64N(2)
	}
	b.Commands = r.Uint64N(1000)
	return b
}

// record returns the messages that hold batches.
func record(o Options, batches ...*collector.Batch) (messages [][]byte) {
	var c *Encoder
	closeMessage := func(last bool) {
		message, _ := c.Close(start, last)
		messages = append(messages, message)
	}
	o.OnFull = func() { closeMessage(false) }
	c = NewEncoder(o)
	for _, b := range batches {
		c.Add(b)
	}
	closeMessage(true)
	return messages
}

func replay(t testing.TB, data []byte, each func(*collector.Batch)) error {
	return NewReader(bytes.NewReader(data)).Run(t.Context(), func(b *collector.Batch) *collector.Batch {
		each(b)
		b.Reset()
		return b
	})
}

func TestEverythingComesBack(t *testing.T) {
	for seed, shape := range []struct{ batches, events, longestKey int }{{50, 300, 40}, {3, 5000, 30}, {2, 3000, 1500}, {5, 0, 1}} {
		r := rand.New(rand.NewPCG(uint64(seed), 0))
		var batches []*collector.Batch
		var want, got []string
		var commands uint64
		for range shape.batches {
			b := randomBatch(r, shape.events, shape.longestKey)
			batches, want, commands = append(batches, b), append(want, lines(b)...), commands+b.Commands
		}
		messages := record(Options{}, batches...)
		err := replay(t, bytes.Join(messages, nil), func(b *collector.Batch) { got, commands = append(got, lines(b)...), commands-b.Commands })
		if err != nil || commands != 0 || strings.Join(got, "\n") != strings.Join(want, "\n") {
			t.Errorf("%+v: error %v, %d commands missing, %d of %d lines or some that differ", shape, err, commands, len(got), len(want))
		}
		before := uint64(0)
		for i, message := range messages {
			m, err := NewDecoder().Open(message)
			if err != nil || m.Sequence != uint64(i+1) || m.Before != before {
				t.Fatalf("message %d of %d bytes: %+v, %v", i, len(message), m, err)
			}
			before += m.Count
		}
		if before != uint64(len(want)) {
			t.Errorf("the headers count %d events and statements of %d", before, len(want))
		}
	}
}

func TestEachMessageTellsEveryState(t *testing.T) {
	c := NewEncoder(Options{})
	c.Add(&collector.Batch{Node: "a", State: &collector.SourceState{Up: true, Coverage: 0.25}})
	c.Add(&collector.Batch{Node: "b", State: &collector.SourceState{Up: true}})
	c.Add(&collector.Batch{Node: "b", State: &collector.SourceState{Gone: true}})
	c.Close(start, false)
	second, _ := c.Close(start, true)
	states := map[string]collector.SourceState{}
	if err := replay(t, second, func(b *collector.Batch) { states[b.Node] = *b.State }); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(map[string]collector.SourceState{"a": {Up: true, Coverage: 0.25}}, states); diff != "" {
		t.Error(diff)
	}
}

func sampleOptions(secret string) Options {
	return Options{
		Cache: "shop", Sender: "cache-1", Keyspaces: 2, Secret: NewSecret(secret),
		Hide: func(dst, key []byte, _ collector.Time) ([]byte, bool) {
			return append(dst, bytes.ReplaceAll(key, []byte("hunter2"), []byte("XXX"))...), false
		},
		IDs: func(ids []uint64, key []byte) []uint64 {
			return append(ids, collector.HashLiteral(key[bytes.LastIndexByte(key, ':')+1:]))
		},
	}
}

func sample() []*collector.Batch {
	cache, log := collector.NewBatch(), collector.NewBatch()
	cache.Node, cache.Keyspace, cache.Commands, cache.Unparsed, cache.Dropped = "10.0.0.5:6379", "cluster", 4, 1, 2
	cache.Until = collector.TimeOf(start.Add(time.Second))
	cache.State = &collector.SourceState{ID: "f00d", Live: true, Up: true, Commands: true, Misses: true, Coverage: 0.5, Shard: "10.0.0.5:6379", Cluster: true}
	addEvent(cache, 0, collector.OpRead, 0, "sess:hunter2", "10.0.0.9:5000").Outcome = collector.Miss
	addEvent(cache, time.Millisecond, collector.OpRead, 3, "product:\xff42", "10.0.0.9:5000").Outcome = collector.Hit
	fill := addEvent(cache, 2*time.Millisecond, collector.OpSet, 0, "sess:hunter2", "10.0.0.8:5001")
	fill.TTL, fill.Size, fill.Flags, fill.Class, fill.Weight, fill.Part = time.Minute, 300, collector.IfAbsent, collector.ClassNull, 5, 9
	flush := addEvent(cache, 3*time.Millisecond, collector.OpFlush, 0, "", "")
	flush.Hash, flush.Conn = 0, 0
	common := addEvent(cache, 4*time.Millisecond, collector.OpSet, 0, "tags:7", "10.0.0.8:5001")
	common.Size, common.Class, common.Verb = 2, collector.ClassCommon, collector.VerbOf("setex")
	addEvent(cache, 5*time.Millisecond, collector.OpDelete, 0, "tags:7", "10.0.0.8:5001").Verb = collector.VerbOf("unlink")
	addEvent(cache, 6*time.Millisecond, collector.OpLoad, 0, "tags:7", "10.0.0.8:5001").TTL = 40 * time.Millisecond
	stored := addEvent(cache, 7*time.Millisecond, collector.OpStored, 0, "sess:hunter2", "")
	stored.TTL, stored.Size, stored.Outcome, stored.Conn = time.Hour, 368, collector.Hit, 0

	log.Node, log.State = "postgresql.log", &collector.SourceState{Up: true, Log: true}
	s := addStatement(log, 500*time.Microsecond, "SELECT * FROM sessions WHERE id = ?", collector.HashLiteral([]byte("hunter2")))
	s.Duration, s.Rows, s.Conn, s.WholeSeconds = time.Millisecond, 1, 77, true
	return []*collector.Batch{cache, log}
}

func TestSecretsStayBehindAndIDsStillMatch(t *testing.T) {
	plain := collector.HashLiteral([]byte("hunter2"))
	literalWith := func(secret string) (literal uint64) {
		message := record(sampleOptions(secret), sample()...)[0]
		m, err := NewDecoder().Open(message)
		if err != nil || bytes.Contains(m.allText, []byte("hunter2")) || bytes.Contains(m.allText, binary.LittleEndian.AppendUint64(nil, plain)) {
			t.Fatalf("the message holds the secret or its plain hash, or cannot be read: %v", err)
		}
		var ids []uint64
		_ = replay(t, message, func(b *collector.Batch) {
			if len(b.Statements) > 0 {
				literal = b.Literals(&b.Statements[0])[0]
				return
			}
			e := &b.Events[0]
			if ids = b.AppendIDs(nil, e); e.Flags != collector.Masked || e.Hash != collector.HashKey(0, []byte("sess:hunter2")) || b.Slot(e) != collector.Slot("sess:hunter2") ||
				b.KeySteps(e) != 1 {
				t.Errorf("the masked key lacks the real one's hash, slot or length: %+v", e)
			}
		})
		if len(ids) != 1 || ids[0] != literal {
			t.Errorf("the key's ids are %x, and the literal is %x", ids, literal)
		}
		return literal
	}
	one, again, other := literalWith("one"), literalWith("one"), literalWith("other")
	if drawn, drawnAgain := literalWith(""), literalWith(""); one != again || one == other || drawn == drawnAgain {
		t.Error("hashes must agree with a shared secret, and only then")
	}
	local := sample()[1]
	if NewSecret("one").Apply(local); local.Literals(&local.Statements[0])[0] != one {
		t.Error("a log that is read here does not match")
	}
}

func TestAGuessableKeyLeavesNoPlainHash(t *testing.T) {
	const key = "sess:hunter2"
	hashWith := func(secret string) (hash uint64) {
		o, batches := sampleOptions(secret), sample()
		o.Rehash, o.Hide = true, func(dst, _ []byte, _ collector.Time) ([]byte, bool) { return append(dst, "hidden"...), true }
		message := record(o, batches[0])[0]
		m, err := NewDecoder().Open(message)
		if err != nil || bytes.Contains(m.allText, binary.LittleEndian.AppendUint64(nil, collector.HashKey(0, []byte(key)))) {
			t.Fatalf("the message holds the plain hash, or cannot be read: %v", err)
		}
		_ = replay(t, message, func(b *collector.Batch) {
			for i := range b.Events {
				if e := &b.Events[i]; e.Hash != batches[0].Events[i].Hash || b.Slot(e) != 0 {
					t.Errorf("event %d has the slot %d and the hash %x, and left %x behind", i, b.Slot(e), e.Hash, batches[0].Events[i].Hash)
				}
			}
			if hash = b.Events[0].Hash; hash != b.Events[2].Hash || hash == b.Events[1].Hash {
				t.Errorf("the hashes no longer tell keys apart: %+v", b.Events)
			}
		})
		return hash
	}
	if one, again, other := hashWith("one"), hashWith("one"), hashWith("other"); one != again || one == other {
		t.Error("hashes must agree with a shared secret, and only then")
	}
}

func TestPartsAreKeyedAndStillCompare(t *testing.T) {
	b := collector.NewBatch()
	for _, part := range []uint16{7, 7, 8} {
		addEvent(b, 0, collector.OpAdd, 0, "friends:1", "").Part = part
	}
	addEvent(b, 0, collector.OpRead, 0, "friends:1", "").Part = 8
	var got []uint16
	_ = replay(t, record(sampleOptions("one"), b)[0], func(b *collector.Batch) {
		for _, e := range b.Events {
			got = append(got, e.Part)
		}
	})
	if len(got) != 4 || got[0] == 7 || got[0] != got[1] || got[0] == got[2] || got[2] != got[3] {
		t.Errorf("got %v", got)
	}
}

// The golden file of a version that has been released never changes, and is read for ever.
func TestGoldenFiles(t *testing.T) {
	for version := 1; version <= Version; version++ {
		path := fmt.Sprintf("testdata/v%d.drover", version)
		if _, err := os.Stat(path); err != nil && *update && version == Version {
			if err := os.WriteFile(path, record(sampleOptions("golden"), sample()...)[0], 0o644); err != nil {
				t.Fatal(err)
			}
		}
		golden, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		got := describe(t, golden)
		if *update {
			_ = os.WriteFile(path+".txt", []byte(got), 0o644)
		}
		want, _ := os.ReadFile(path + ".txt")
		if diff := cmp.Diff(string(want), got); diff != "" {
			t.Errorf("version %d reads differently:\n%s", version, diff)
		}
		if fresh := record(sampleOptions("golden"), sample()...)[0]; version == Version && describe(t, fresh) != got {
			t.Errorf("the encoder no longer writes what version %d holds", version)
		}
	}
}

func describe(t *testing.T, data []byte) string {
	var out strings.Builder
	r := NewReader(bytes.NewReader(data))
	r.OnHeader = func(h Header) {
		h.Instance = 0
		fmt.Fprintf(&out, "%+v\n", h)
	}
	if err := r.Run(t.Context(), func(b *collector.Batch) *collector.Batch {
		s := b.State
		fmt.Fprintf(&out, "%s in %q until %d: %d commands, %d unparsed, %d dropped; id=%s live=%t up=%t log=%t commands=%t misses=%t coverage=%g shard=%s cluster=%t\n%s\n",
			b.Node, b.Keyspace, b.Until, b.Commands, b.Unparsed, b.Dropped,
			s.ID, s.Live, s.Up, s.Log, s.Commands, s.Misses, s.Coverage, s.Shard, s.Cluster, strings.Join(lines(b), "\n"))
		for i := range b.Events {
			fmt.Fprintf(&out, "slot %d, ids %x\n", b.Slot(&b.Events[i]), b.AppendIDs(nil, &b.Events[i]))
		}
		for i := range b.Statements {
			fmt.Fprintf(&out, "args %x, literals %x\n", b.Statements[i].Args, b.Literals(&b.Statements[i]))
		}
		return collector.NewBatch()
	}); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func pack(packer *zstd.Encoder, body []byte) []byte {
	payload := packer.EncodeAll(body, nil)
	return append(binary.LittleEndian.AppendUint32(append([]byte(Magic), Version), uint32(len(payload))), payload...)
}

func TestBadMessages(t *testing.T) {
	good := record(sampleOptions(""), sample()...)[0]
	edited := func(at int, value byte) []byte {
		message := bytes.Clone(good)
		message[at] = value
		return message
	}
	packer, _ := zstd.NewWriter(nil)
	for name, c := range map[string]struct {
		message []byte
		want    error
	}{
		"empty":         {nil, ErrForeign},
		"JSON":          {[]byte(`{"message":"hello"}`), ErrForeign},
		"newer":         {edited(len(Magic), Version+1), ErrNewer},
		"cut":           {good[:len(good)-1], ErrCorrupt},
		"flipped":       {edited(len(good)/2, ^good[len(good)/2]), ErrCorrupt},
		"long":          {edited(prefixLen-1, 1), ErrOversized},
		"unpacks large": {pack(packer, make([]byte, 4*maxBody)), ErrOversized},
		"no header":     {pack(packer, []byte{200}), ErrCorrupt},
	} {
		if _, err := NewDecoder().Open(c.message); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestCutOffRecordingIsReadUpToTheCut(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	messages := record(Options{}, randomBatch(r, 900, 1000), randomBatch(r, 900, 1000), randomBatch(r, 900, 1000))
	first, _ := NewDecoder().Open(messages[0])
	whole := bytes.Join(messages, nil)
	for _, more := range []int{0, 3, prefixLen, 1000} {
		read := 0
		err := replay(t, whole[:len(messages[0])+more], func(b *collector.Batch) { read += len(b.Events) + len(b.Statements) })
		if !errors.Is(err, ErrCutOff) || read != int(first.Count) {
			t.Errorf("%d bytes into the second message: read %d of %d, then %v", more, read, first.Count, err)
		}
	}
}

// FuzzMessage fuzzes the unpacked body, since the checksum turns nearly every other change away.
func FuzzMessage(f *testing.F) {
	unpacker, _ := zstd.NewReader(nil)
	for _, batches := range [][]*collector.Batch{sample(), {randomBatch(rand.New(rand.NewPCG(1, 2)), 20, 20)}} {
		body, _ := unpacker.DecodeAll(record(sampleOptions(""), batches...)[0][prefixLen:], nil)
		f.Add(body)
	}
	packer, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest))
	decoder, b := NewDecoder(), collector.NewBatch()
	f.Fuzz(func(t *testing.T, body []byte) {
		_, _ = decoder.Open(append([]byte(Magic), body...))
		m, err := decoder.Open(pack(packer, body))
		for read := 0; err == nil; b.Reset() {
			if err = m.Next(b); err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, ErrCorrupt) {
				t.Fatal(err)
			}
			if read += len(lines(b)); read > len(body) {
				t.Fatalf("%d events from %d bytes", read, len(body))
			}
		}
	})
}
