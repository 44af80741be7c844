package replay

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/drover/drover/collector"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	epoch   = 1_790_000_000 * time.Second
	primary = "10.0.9.1:6379"
)

func line(at time.Duration, client string, words ...string) string {
	at += epoch
	return fmt.Sprintf("%d.%06d [0 %s] \"%s\"\n", at/time.Second, at%time.Second/time.Microsecond, client, strings.Join(words, `" "`))
}

func client(i int) string { return fmt.Sprintf("10.0.0.%d:%d", i%7, 40000+i) }

func save(t testing.TB, contents ...string) (paths []string) {
	t.Helper()
	dir := t.TempDir()
	for i, content := range contents {
		paths = append(paths, filepath.Join(dir, fmt.Sprint("node", i)))
		if err := os.WriteFile(paths[i], []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return paths
}

type event struct {
	at          time.Duration
	op          collector.Op
	key, client string
}

type result struct {
	events   []event
	commands uint64
	until    time.Duration
	states   map[string]collector.SourceState
	log      string
}

func (r result) count(op collector.Op) (n int) {
	for _, e := range r.events {
		if e.op == op {
			n++
		}
	}
	return n
}

func tryReplay(ctx context.Context, paths ...string) (result, error) {
	var log bytes.Buffer
	got := result{states: map[string]collector.SourceState{}}
	r := &Replay{Paths: paths, Logger: slog.New(slog.NewTextHandler(&log, nil))}
	if err := r.Survey(ctx); err != nil {
		return got, err
	}
	var broken error
	err := r.Run(ctx, func(b *collector.Batch) {
		for i := range b.Events {
			e := &b.Events[i]
			got.events = append(got.events, event{time.Duration(e.Time) - epoch, e.Op, string(b.Key(e)), string(b.Client(e))})
			if time.Duration(e.Time)-epoch < got.until {
				broken = fmt.Errorf("an event at %v came after the promise of %v", time.Duration(e.Time)-epoch, got.until)
			}
		}
		if got.commands += b.Commands; b.State != nil {
			got.states[filepath.Base(b.Node)] = *b.State
		}
		got.until = max(got.until, time.Duration(b.Until)-epoch)
	})
	if got.log = log.String(); err == nil {
		err = broken
	}
	return got, err
}

func replay(t *testing.T, paths ...string) result {
	t.Helper()
	got, err := tryReplay(t.Context(), paths...)
	if err != nil {
		t.Fatal(err)
	}
	return got
}

func requireSame(t *testing.T, got, want result) {
	t.Helper()
	if !slices.Equal(got.events, want.events) || got.commands != want.commands || got.until != want.until {
		t.Fatalf("got %d events and %d commands until %v, want %d and %d until %v in the same order",
			len(got.events), got.commands, got.until, len(want.events), want.commands, want.until)
	}
}

// traffic returns the lines of a cache whose misses are filled, and each one's key.
func traffic(seed uint64, requests int) (lines, keys []string) {
	random, at := rand.New(rand.NewPCG(seed, 0)), time.Duration(0)
	add := func(from, key string, words ...string) {
		if at += time.Duration(1+random.IntN(900)) * time.Microsecond; random.IntN(2000) == 0 {
			at += time.Minute
		}
		lines, keys = append(lines, line(at, from, words...)), append(keys, key)
	}
	for range requests {
		from, key := client(random.IntN(50)), fmt.Sprint("item:", random.IntN(300))
		switch add(from, key, "GET", key); random.IntN(10) {
		case 0:
			add(from, key, "SET", key, "value", "EX", "60")
		case 1:
			add(from, key, "PING")
		}
	}
	return lines, keys
}

func TestShardsGiveTheEventsOfOneFile(t *testing.T) {
	for _, shards := range []int{2, 3, 120} {
		lines, keys := traffic(uint64(shards), 8000)
		files := make([]string, shards)
		for i, text := range lines {
			files[collector.Slot(keys[i])%shards] += text
		}
		got := replay(t, save(t, files...)...)
		if requireSame(t, got, replay(t, save(t, strings.Join(lines, ""))...)); strings.Contains(got.log, "replica") {
			t.Errorf("a shard was taken for a replica: %s", got.log)
		}
	}
}

func TestAnySplitOfLinesGivesTheEventsOfOneFile(t *testing.T) {
	lines, _ := traffic(7, 5000)
	files := make([]string, 3)
	for i, text := range lines {
		files[i%len(files)] += text
	}
	requireSame(t, replay(t, save(t, files...)...), replay(t, save(t, strings.Join(lines, ""))...))
}

func TestRotatedFilesFollowEachOther(t *testing.T) {
	lines, _ := traffic(1, 2*maxOpen)
	var files []string
	for part := range slices.Chunk(lines, 2) {
		files = append(files, strings.Join(part, ""))
	}
	slices.Reverse(files)
	got := replay(t, save(t, files...)...)
	requireSame(t, got, replay(t, save(t, strings.Join(lines, ""))...))
	for name, state := range got.states {
		if state.Joins || state.Replica {
			t.Fatalf("%s is taken for another node: %+v", name, state)
		}
	}
}

func TestWhatTwoFilesHoldCountsOnce(t *testing.T) {
	lines, _ := traffic(2, 3000)
	lines = slices.DeleteFunc(lines, func(text string) bool { return strings.Contains(text, "PING") })
	whole := strings.Join(lines, "")
	for name, files := range map[string][]string{
		"a copy":  {whole, whole},
		"overlap": {strings.Join(lines[:2000], ""), strings.Join(lines[1000:], "")},
	} {
		got := replay(t, save(t, files...)...)
		if requireSame(t, got, replay(t, save(t, whole)...)); strings.Count(got.log, "same commands") != 1 {
			t.Errorf("%s: want one warning, got %q", name, got.log)
		}
	}
}

func TestAWildTimeHoldsNoFileBack(t *testing.T) {
	for _, wild := range []int{0, 100, 511, 512} { // a batch holds 512 events
		var files [2]string
		for i := range 2400 {
			at := time.Duration(i) * time.Millisecond
			if i == 2*wild {
				at = 1000 * time.Hour
			}
			files[i%2] += line(at, client(i), "GET", fmt.Sprint("item:", i))
		}
		got := replay(t, save(t, files[:]...)...)
		if len(got.events) != 2400 || !slices.IsSortedFunc(got.events, func(a, b event) int { return int(a.at - b.at) }) {
			t.Errorf("with a wild time on line %d, %d events came, or out of order", wild, len(got.events))
		}
	}
}

func TestAReplicasWritesCountOnce(t *testing.T) {
	for name, lag := range map[string]time.Duration{"behind": 300 * time.Microsecond, "far behind": time.Second, "with a slow clock": -5300 * time.Microsecond} {
		var files [3]string
		const fills = 40
		for i := range fills {
			files[1+i%2] += line(time.Duration(i)*time.Millisecond, client(i), "GET", "page:home")
		}
		for i := range fills {
			at := time.Second + time.Duration(i)*time.Millisecond
			files[0] += line(at, client(100+i), "SET", "page:home", "value", "EX", "5")
			files[1] += line(at+lag, primary, "SET", "page:home", "value", "PXAT", "1790000006000")
			files[2] += line(at+lag+time.Microsecond, primary, "SET", "page:home", "value", "PXAT", "1790000006000")
		}
		files[1] += line(7*time.Second, primary, "DEL", "page:home") // how an expiry reaches a replica
		files[0] += line(8*time.Second, client(0), "GET", "page:other")
		got := replay(t, save(t, files[:]...)...)
		if sets, deletes := got.count(collector.OpSet), got.count(collector.OpDelete); sets != fills || deletes != 0 || got.commands != 2*fills+1 {
			t.Errorf("%s: %d writes, %d deletes and %d commands", name, sets, deletes, got.commands)
		}
		if got.states["node0"].Replica || !got.states["node1"].Replica || !got.states["node2"].Replica {
			t.Errorf("%s: the roles are %+v", name, got.states)
		}
	}
}

func TestWritesCountOnceThroughAFailover(t *testing.T) {
	var files [2]string
	const writes = 400
	for i := range writes {
		at, key, leader := time.Duration(i)*10*time.Millisecond, fmt.Sprint("item:", i), 2*i/writes
		files[leader] += line(at, client(i%9), "GET", key) + line(at+time.Millisecond, client(i%9), "SET", key, "value")
		files[1-leader] += line(at+2*time.Millisecond, fmt.Sprintf("10.0.9.%d:6379", leader), "SET", key, "value")
	}
	got := replay(t, save(t, files[:]...)...)
	if sets := got.count(collector.OpSet); sets < writes || sets >= writes+linkRun || !got.states["node0"].Replica || got.states["node1"].Replica {
		t.Errorf("%d writes of %d, and the roles are %+v", sets, writes, got.states)
	}
}

func TestAReplicasWritesCountOnceItsPrimarysFileHasEnded(t *testing.T) {
	var files [2]string
	for i := range 100 {
		at, key := time.Duration(i)*100*time.Millisecond, fmt.Sprint("item:", i)
		if i < 50 {
			files[0] += line(at, client(i), "SET", key, "value")
		}
		files[1] += line(at+time.Millisecond, primary, "SET", key, "value")
	}
	if sets := replay(t, save(t, files[:]...)...).count(collector.OpSet); sets != 100 {
		t.Errorf("%d writes, want 100", sets)
	}
}

func TestShardsThatAreFlushedAndWarmedAreNoReplicas(t *testing.T) {
	var files [3]string
	const writes = 300
	for i := range len(files) + writes {
		words := []string{"SET", fmt.Sprint("item:", i), "value", "EX", "60"}
		if i < len(files) {
			words = []string{"FLUSHDB"}
		}
		files[i%len(files)] += line(time.Duration(i)*time.Millisecond, client(i%len(files)), words...)
	}
	if got := replay(t, save(t, files[:]...)...); got.count(collector.OpSet) != writes || got.log != "" {
		t.Errorf("%d writes of %d, and the log is %q", got.count(collector.OpSet), writes, got.log)
	}
}

func TestReplicasInStepAreNoCopiesOfOneFile(t *testing.T) {
	ofReplica := line(time.Millisecond, primary, "SET", "a", "value")
	got := replay(t, save(t, line(0, client(0), "SET", "a", "value")+line(time.Second, client(0), "GET", "a"), ofReplica, ofReplica)...)
	if got.count(collector.OpSet) != 1 || strings.Contains(got.log, "same commands") {
		t.Errorf("%d writes, and the log is %q", got.count(collector.OpSet), got.log)
	}
}

func TestACaptureIsOfAPrimaryAndNeverOfAReplica(t *testing.T) {
	for secondIsCapture, want := range map[bool]int{false: 1, true: 2} {
		c, kept := &copies{logger: slog.New(slog.DiscardHandler)}, 0
		for i, isCapture := range []bool{true, secondIsCapture} {
			b := collector.NewBatch()
			e := b.Add([]byte("a"), nil)
			e.Op, e.Hash, e.Conn, e.Time = collector.OpSet, 1, uint32(1+i), collector.Time(epoch)+collector.Time(i)
			kept += len(c.remove(&node{state: &collector.SourceState{Capture: isCapture}}, b, b.Events))
		}
		if kept != want {
			t.Errorf("with a second capture %v, %d writes were kept, want %d", secondIsCapture, kept, want)
		}
	}
}

func TestAFileThatBeginsLateJoins(t *testing.T) {
	got := replay(t, save(t,
		line(0, client(0), "GET", "a")+line(time.Minute, client(0), "GET", "a"),
		line(20*time.Second, client(1), "GET", "b"))...)
	if got.states["node0"].Joins || !got.states["node1"].Joins {
		t.Errorf("the states are %+v", got.states)
	}
}

func TestFilesThatCannotBeRead(t *testing.T) {
	lines, _ := traffic(3, 3000)
	good, long := strings.Join(lines, ""), line(0, client(0), "GET", "a")+line(time.Hour, client(0), "GET", "a")
	if got := replay(t, save(t, "OK\n", good)...); !strings.Contains(got.log, "a file was skipped") || !got.states["node0"].Gone {
		t.Errorf("an empty file gave %q and %+v", got.log, got.states)
	}
	for want, files := range map[string][]string{
		"no MONITOR lines":       {"OK\n", ""},
		"carriage return":        {good, strings.ReplaceAll(good, "\n", "\r")},
		"more than 1024 files c": slices.Repeat([]string{long}, maxOpen+1),
	} {
		if _, err := tryReplay(t.Context(), save(t, files...)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := tryReplay(interrupted, save(t, good, long)...); err == nil || !strings.Contains(err.Error(), "interrupted") {
		t.Errorf("got %v, want an interruption", err)
	}
}
