package kafka

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/querylog"
	"github.com/drover/drover/internal/testenv"
)

const (
	sampleLogs     = "../querylog/testdata/"
	extendedSample = "postgres/pg18.stderr-debian.edge.extended.log"
	slowSample     = "mysql/mysql-9.6.slow.text.log"
)

// logged is a statement, by value.
type logged struct {
	Text     string
	Args     uint64
	Time     collector.Time
	Duration time.Duration
	Conn     uint32
	Rows     int32
}

type logSink struct {
	mu         sync.Mutex
	statements []logged
	states     []collector.SourceState
	until      collector.Time
}

func (s *logSink) take(b *collector.Batch) *collector.Batch {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, st := range b.Statements {
		s.statements = append(s.statements, logged{st.Query.Text, st.Args, st.Time, st.Duration, st.Conn, st.Rows})
	}
	if b.State != nil {
		s.states = append(s.states, *b.State)
	}
	s.until = max(s.until, b.Until)
	b.Reset()
	return b
}

func sampleLog(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(sampleLogs + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func readDirectly(t *testing.T, text string) []logged {
	t.Helper()
	var s logSink
	if err := querylog.NewReader(strings.NewReader(text), querylog.Options{Zone: time.UTC, Live: true}).Run(t.Context(), s.take); err != nil {
		t.Fatal(err)
	}
	return s.statements
}

// linesRig is a Lines with no broker, whose beats the test makes.
type linesRig struct {
	*Lines
	got logSink
}

func newLinesRig(partitions int) *linesRig {
	r := &linesRig{Lines: NewLines(Config{}, "logs", querylog.Options{Zone: time.UTC})}
	r.sink = r.got.take
	r.handler().Assigned(make([]int, partitions))
	return r
}

func (r *linesRig) wait(beats beat) []logged {
	for range beats {
		r.tick()
	}
	return r.got.statements
}

func (r *linesRig) settled() []logged { return r.wait(4 * beatsPerSecond) }

func quoted(s string) string {
	text, _ := json.Marshal(s) //nolint:errchkjson // A string always encodes.
	return string(text)
}

const (
	criStamp      = "2027-01-02T07:05:50.123456789Z"
	kubernetesPod = `"kubernetes":{"pod_name":"%s","namespace_name":"shop","container_name":"db","labels":{"pid":"7"}}`
)

// A shipper wraps the text that begins at an offset of a host's file.
type shipper func(host, text string, offset int) []string

func asVector(host, text string, _ int) []string {
	return []string{fmt.Sprintf(`{"file":"/var/log/db.log","host":%q,"message":%s,"source_type":"file","timestamp":%q}`, host, quoted(text), criStamp)}
}

func asFilebeat(host, text string, offset int) []string {
	return []string{fmt.Sprintf(`{"@timestamp":%q,"log":{"offset":%d,"file":{"path":"/var/log/db.log"}},"message":%s,"host":{"name":%q}}`,
		criStamp, offset, quoted(text), host)}
}

var shippers = map[string]shipper{
	"Vector": asVector, "Filebeat": asFilebeat,
	"plain": func(_, text string, _ int) []string { return []string{text} },
	"Fluent Bit": func(host, text string, _ int) []string {
		return []string{fmt.Sprintf(`{"@timestamp":1798873550.12,"path":"/var/log/db.log","log":%s,"hostname":%q}`, quoted(text), host)}
	},
	"Fluent Bit, CRI in parts": func(host, text string, _ int) []string {
		const form = `{"time":%q,"stream":"stderr","logtag":%q,"message":%s,` + kubernetesPod + "}"
		half := strings.IndexByte(text, ' ') + 1
		return []string{fmt.Sprintf(form, criStamp, "P", quoted(text[:half]), host), fmt.Sprintf(form, criStamp, "F", quoted(text[half:]), host)}
	},
	"Fluent Bit, Docker": func(host, text string, _ int) []string {
		return []string{fmt.Sprintf(`{"log":%s,"stream":"stderr",`+kubernetesPod+"}", quoted(text+"\n"), host)}
	},
	"Vector, raw CRI": func(host, text string, _ int) []string {
		const prefix = criStamp + " stderr F "
		return asVector(host, prefix+strings.ReplaceAll(text, "\n", "\n"+prefix), 0)
	},
	"Filebeat, raw Docker": func(host, text string, offset int) []string {
		return asFilebeat(host, fmt.Sprintf(`{"log":%s,"stream":"stderr","time":%q}`, quoted(text+"\n"), criStamp), offset)
	},
}

// ship sends a log in messages of so many lines.
func ship(wrap shipper, host, text string, lines int) (messages []string) {
	offset := 0
	for chunk := range slices.Chunk(slices.Collect(strings.Lines(text)), lines) {
		joined := strings.Join(chunk, "")
		messages = append(messages, wrap(host, strings.TrimSuffix(joined, "\n"), offset)...)
		offset += len(joined)
	}
	return messages
}

func sameStatements(t *testing.T, what string, want, got []logged) {
	t.Helper()
	// A live statement with no time of its own is dated by the clock, which moves on between two readings.
	same := func(a, b logged) bool {
		if time.Since(a.Time.UTC()).Abs() < 10*time.Minute && time.Since(b.Time.UTC()).Abs() < 10*time.Minute {
			a.Time = b.Time
		}
		return a == b
	}
	if len(want) == 0 || !slices.EqualFunc(want, got, same) {
		t.Errorf("%s, of %d statements: %s", what, len(want), cmp.Diff(want, got))
	}
}

func TestEveryEnvelopeGivesTheStatementsOfTheFile(t *testing.T) {
	paths, _ := filepath.Glob(sampleLogs + "[mp][yo]s*/[mp]*")
	if len(paths) < 40 {
		t.Fatalf("only %d samples", len(paths))
	}
	for _, path := range paths {
		text := strings.ToValidUTF8(sampleLog(t, path[len(sampleLogs):]), "?") // as JSON needs
		want := readDirectly(t, text)
		for name, wrap := range shippers {
			for _, lines := range []int{1, 1000} {
				r := newLinesRig(1)
				for _, m := range ship(wrap, "db1", text, lines) {
					r.take(0, nil, []byte(m))
				}
				r.interrupt(func() {})
				sameStatements(t, fmt.Sprint(filepath.Base(path), " from ", name, " by ", lines), want, r.got.statements)
			}
		}
	}
}

func TestAParsedJSONLogIsNoEnvelope(t *testing.T) {
	text := sampleLog(t, "postgres/pg18.jsonlog.statement-kst.extended.json")
	for _, form := range []string{
		`{"host":{"name":"db1"},"process":{"pid":1},"log":{"offset":0},%s,"kubernetes":{"labels":{"message":"x"}}}`,
		`{"@timestamp":"2001-01-01T00:00:00Z","json":{%s},"host":{"name":"db1"}}`,
	} {
		r := newLinesRig(1)
		for line := range strings.Lines(text) {
			r.take(0, nil, fmt.Appendf(nil, form, line[1:len(line)-2]))
		}
		sameStatements(t, form, readDirectly(t, text), r.settled())
	}
}

func sortedStatements(statements []logged) []logged {
	return slices.SortedFunc(slices.Values(statements), func(a, b logged) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
}

func TestLogsOfSeveralHostsInterleaveAndBeginAnywhere(t *testing.T) {
	slow := sampleLog(t, slowSample)
	slow = slow[strings.Index(slow[2000:], "SET timestamp")+2000:]
	logs := []string{slow, sampleLog(t, extendedSample), sampleLog(t, extendedSample), sampleLog(t, "postgres/pg18.csvlog.edge.extended.csv")}
	for name, wrap := range shippers {
		var want []logged
		var queues [][]string
		for i, text := range logs {
			want, queues = append(want, readDirectly(t, text)...), append(queues, ship(wrap, fmt.Sprint("db", i), text, 1))
		}
		r := newLinesRig(2)
		for at := range 1000 {
			for i, queue := range queues {
				if at < len(queue) {
					r.take(i%2, map[bool][]byte{true: {byte(i)}}[name == "plain"], []byte(queue[at]))
				}
			}
		}
		sameStatements(t, name, sortedStatements(want), sortedStatements(r.settled()))
	}
}

// scatter spreads messages over three partitions in runs, and delivers one partition after the other.
func (r *linesRig) scatter(messages []string, seed uint64, lag beat) {
	var partitions [3][]string
	random, p := rand.New(rand.NewPCG(seed, 0)), 0
	for _, m := range messages {
		if random.IntN(2) == 0 {
			p = random.IntN(len(partitions))
		}
		partitions[p] = append(partitions[p], m)
	}
	for p, messages := range partitions {
		for _, m := range messages {
			r.take(p, nil, []byte(m))
		}
		r.wait(1 + lag*beat(p))
	}
}

func TestOffsetsPutAScatteredLogBackTogether(t *testing.T) {
	for _, name := range []string{extendedSample, slowSample} {
		text, r := sampleLog(t, name), newLinesRig(3)
		r.scatter(ship(asFilebeat, "db1", text, 1), 1, 0)
		sameStatements(t, name, readDirectly(t, text), r.settled())
		if r.state.Remedy != "" || r.heldBytes != 0 {
			t.Errorf("%s: %d bytes held, %+v", name, r.heldBytes, r.state)
		}
	}
}

func TestAScatteredLogNeverLendsParameters(t *testing.T) {
	var log strings.Builder
	for i := range 200 {
		prefix := fmt.Sprintf("2027-01-02 07:05:50.%03d UTC [7] app@shop ", i)
		fmt.Fprintf(&log, "%[1]sLOG:  execute <unnamed>: SELECT * FROM t WHERE id = $1 AND note = 'a\n\tsecret'\n%[1]sDETAIL:  Parameters: $1 = '%d'\n", prefix, i)
		fmt.Fprintf(&log, "%[1]sLOG:  execute <unnamed>: SELECT * FROM u WHERE id = $1\n%[1]sDETAIL:  Parameters: $1 = '%d'\n", prefix, i)
	}
	want := readDirectly(t, log.String())
	for seed := range uint64(10) {
		for _, wrap := range []shipper{asVector, asFilebeat} {
			r := newLinesRig(3)
			r.scatter(ship(wrap, "db1", log.String(), 1), seed, 2*holdBeats)
			for _, got := range r.settled() {
				if got.Args != 0 && !slices.Contains(want, got) || strings.Contains(got.Text, "secret") {
					t.Fatalf("seed %d: %+v", seed, got)
				}
			}
			if len(r.got.statements) < 200 || !strings.Contains(r.state.Remedy, "key its messages") || r.Status().Skipped[skipOutOfOrder] == 0 {
				t.Fatalf("seed %d: %d statements, %+v, %+v", seed, len(r.got.statements), r.state, r.Status())
			}
		}
	}
}

func TestWhatIsSkippedIsCountedAndLogsAreBounded(t *testing.T) {
	const line = "2027-01-02 07:05:50.000 UTC [7] LOG:  statement: SELECT * FROM t"
	r := newLinesRig(1)
	for i := range maxStrays {
		r.take(0, nil, []byte(`{"metric":1}`))
		r.take(0, nil, []byte(asVector(fmt.Sprint("web", i), "GET /secret", 0)[0]))
	}
	r.handler().Oversized()
	if len(r.origins) != maxOrigins || r.state.Up || r.state.Problem != noLogProblem {
		t.Errorf("%d logs, %+v", len(r.origins), r.state)
	}
	r.wait(uselessBeats)
	r.take(0, nil, []byte(line))
	r.handler().Corrupt()
	r.take(0, nil, []byte("\tsecret'"))
	if got := r.wait(idleBeats); len(got) != 1 || strings.Contains(got[0].Text, "secret") || len(r.origins) != 0 || !r.Status().Up {
		t.Errorf("%+v, %d logs, %+v", got, len(r.origins), r.Status())
	}
	want := map[string]uint64{
		"oversized": 1, "corrupt": 1, "no_line": maxStrays, "unknown_format": maxOrigins, "too_many_logs": maxStrays - maxOrigins, "out_of_order": 0,
	}
	if diff := cmp.Diff(want, r.Status().Skipped); diff != "" {
		t.Error(diff)
	}
}

func TestHeldLinesAreBounded(t *testing.T) {
	r, message := newLinesRig(2), []byte(strings.Repeat("x", MaxMessage))
	for range 2 * maxHeldBytes / MaxMessage {
		if r.take(0, nil, message); r.heldBytes > maxHeldBytes || r.Status().Messages == 1 && r.heldBytes == 0 {
			t.Fatalf("%d bytes are held", r.heldBytes)
		}
	}
}

func FuzzEnvelope(f *testing.F) {
	for _, wrap := range shippers {
		messages := ship(wrap, "db1", sampleLog(f, extendedSample), 2)
		f.Add(messages[0], messages[1])
	}
	f.Add(`{"json":{"error_severity":"LOG","message":"statement: SELECT 1","pid":-1e9}}`, "{\"log\":\"a\"}\n{")
	f.Fuzz(func(t *testing.T, first, second string) {
		r := newLinesRig(2)
		for p, message := range []string{first, second} {
			r.pieces(nil, []byte(message), func(p piece) {
				if len(p.Text) > 100*len(message) || p.Offset < noOffset {
					t.Errorf("%q gives %+v", message, p)
				}
			})
			r.take(p, nil, []byte(message))
		}
		if r.interrupt(func() {}); r.heldBytes != 0 {
			t.Errorf("%d bytes are still held", r.heldBytes)
		}
	})
}

func BenchmarkLines(b *testing.B) {
	r, i := newLinesRig(1), 0
	r.sink = func(b *collector.Batch) *collector.Batch { return b }
	messages := ship(asFilebeat, "db1", sampleLog(b, "postgres/pg15.stderr-debian.both.extended.log"), 1)
	for b.Loop() {
		r.take(0, nil, []byte(messages[i%len(messages)]))
		i++
	}
}

func TestLinesFromABroker(t *testing.T) {
	t.Parallel()
	broker := testenv.Kafka(t, testenv.KafkaOptions{Topics: map[string]int32{"logs": 3}})
	config := Config{Brokers: []string{broker.Addr()}}
	lines, text := NewLines(config, "logs", querylog.Options{Zone: time.UTC}), sampleLog(t, slowSample)
	var s logSink
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- lines.Run(ctx, s.take) }()
	testenv.Eventually(t, 20*time.Second, "the partitions", func() bool { return lines.Status().Up })
	for _, m := range ship(asVector, "db1", text, 1) {
		broker.Produce("logs", []byte("db1"), []byte(m))
	}
	want := readDirectly(t, text)
	testenv.Eventually(t, 20*time.Second, "the statements and the time", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return len(s.statements) >= len(want) && s.until != 0
	})
	cancel()
	if err := <-done; err != nil {
		t.Error(err)
	}
	sameStatements(t, "through the broker", want, s.statements)
	if first := (collector.SourceState{ID: "kafka:logs", Live: true, Log: true}); s.states[0] != first || !s.states[1].Up {
		t.Errorf("states %+v", s.states)
	}
}

func TestAnEnvelopeWithinALiteralIsText(t *testing.T) {
	const log = "2027-01-02T07:00:00.000000Z\t    7 Query\tSELECT '\n{\"message\":\"a\"}\n' FROM t\n"
	r := newLinesRig(1)
	for line := range strings.Lines(log) {
		r.take(0, nil, []byte(line))
	}
	sameStatements(t, "plain lines", readDirectly(t, log), r.settled())
}

func TestTheLinesOfACloudEntryAreOneStatement(t *testing.T) {
	r := newLinesRig(1)
	entry := `{"logName":"postgres.log","textPayload":"2027-01-02 07:05:50.000 UTC [7] LOG:  statement: SELECT name\nFROM t"}`
	r.take(0, nil, []byte(entry))
	r.take(0, nil, []byte(entry))
	sameStatements(t, "Cloud SQL", readDirectly(t, entry+"\n"+entry+"\n"), r.settled())
}

func TestMonitorLinesAreSentToTheEventsTopic(t *testing.T) {
	r := newLinesRig(1)
	for range maxStrays {
		r.take(0, nil, []byte(asVector("cache", `1798873362.000001 [0 h:1] "GET" "k"`, 0)[0]))
	}
	if r.settled(); r.state.Up || !strings.Contains(r.state.Problem, "--kafka.events-topic") {
		t.Errorf("%+v", r.state)
	}
}
