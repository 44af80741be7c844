//go:build full && unix

package acceptance

import (
	"encoding/json"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/drover/drover/collector/wire"
	"github.com/drover/drover/internal/app"
	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

// settled waits until a live cache's time has passed the present, and returns the report.
func (s *service) settled() (r *report.Report) {
	s.t.Helper()
	now := time.Now().Add(2 * time.Second) // the database's log is judged a little later
	s.await("the consumer to catch up and close its incidents", func() bool {
		r = s.report()
		return r.End.After(now) && !slices.ContainsFunc(r.Incidents, func(i report.Incident) bool { return i.Open() })
	})
	return r
}

func TestKafkaCarriesRecordings(t *testing.T) {
	oneAtATime := func(b bus, keys mask.Mode) {
		consumer := b.run(func(o *app.RunOptions) { o.Keys = keys }).ready()
		for _, r := range recordings(b.t) {
			r.keys = keys
			b.send(r)
			wantAsAnalyzed(b.t, r, consumer)
		}
	}
	tests := map[string]func(*testing.T){
		"through librdkafka's mock": func(t *testing.T) {
			oneAtATime(bus{t: t, flags: app.KafkaOptions{Brokers: []string{testenv.KafkaMock(t)}, EventsTopic: eventsTopic, Group: "drover"}}, mask.Masked)
		},
		"among bad messages": badMessagesAreSkipped,
		"a second time":      redeliveryGivesNoIncident,
	}
	for _, keys := range keyModes {
		tests["one at a time, with keys "+string(keys)] = func(t *testing.T) { oneAtATime(newBus(t), keys) }
	}
	for _, mechanism := range []string{"plain", "scram-sha-256", "scram-sha-512"} {
		tests["over TLS with "+mechanism] = func(t *testing.T) {
			b := newBusWith(t, testenv.KafkaOptions{TLS: true, Mechanism: mechanism, User: "ann", Password: password})
			consumer, r := b.run().ready(), recordingNamed("stampede-rails")
			b.send(r)
			_, incidents := wantAsAnalyzed(t, r, consumer)
			b.announced(incidents)
		}
	}
	together(t, tests)
}

func badMessagesAreSkipped(t *testing.T) {
	b, r := newBus(t), recordingNamed("stampede-rails")
	consumer := b.run().ready()
	good, _ := wire.NewEncoder(wire.Options{Cache: r.name, Sender: "other"}).Close(time.Now(), false)
	corrupt, newer := slices.Clone(good), slices.Clone(good)
	corrupt[len(corrupt)-1]++
	newer[len(wire.Magic)]++
	bad := map[string][]byte{
		"foreign": []byte(`{"level":"info"}`), "corrupt": corrupt, "newer_version": newer,
		"oversized": append(good, make([]byte, 3*wire.MaxMessage)...),
	}
	for _, message := range bad {
		b.Produce(eventsTopic, []byte(r.name), message)
	}
	b.send(r)
	wantAsAnalyzed(t, r, consumer)
	for reason := range bad {
		if n := consumer.sum("drover_kafka_skipped_messages_total", `reason="`+reason+`"`); n != 1 {
			t.Errorf("%g messages are counted as %s, want 1", n, reason)
		}
	}
	if problem := consumer.report().Kafka.Topics[0].Problem; !strings.Contains(problem, "upgrade") {
		t.Errorf("the topic's problem is %q, want advice to upgrade", problem)
	}
}

func redeliveryGivesNoIncident(t *testing.T) {
	b, r := newBus(t), recordingNamed("stampede-django-redis")
	consumer := b.run().ready()
	b.send(r)
	wantAsAnalyzed(t, r, consumer)
	messages := b.Messages(eventsTopic)
	for _, m := range messages {
		b.Produce(eventsTopic, m.Key, m.Value)
	}
	consumer.await("the copies to be skipped", func() bool {
		return consumer.sum("drover_kafka_skipped_messages_total", `reason="redelivered"`) == float64(len(messages))
	})
	_, incidents := wantAsAnalyzed(t, r, consumer)
	consumer.stop()
	b.announced(incidents)
}

func TestKafkaCarriesLogs(t *testing.T) {
	logForwarder := func(b bus, log string) {
		b.forward(func(o *app.ForwardOptions) { o.Name, o.Logs.Patterns = "database", []string{log} }).ready()
	}
	for name, c := range map[string]logRoute{
		"from a forwarder with the secret": {secret: sharedSecret, start: func(b bus, log string) *service {
			consumer := b.run().ready()
			logForwarder(b, log)
			return consumer
		}},
		"from a forwarder without one": {start: func(b bus, log string) *service {
			consumer := b.run().ready()
			logForwarder(b, log)
			return consumer
		}},
		"from the logs topic, on run": {secret: sharedSecret, start: func(b bus, log string) *service {
			defer b.ship(log)
			return b.run(func(o *app.RunOptions) { o.Kafka.LogsTopic = logsTopic }).ready()
		}},
		"from the logs topic, on forward": {secret: sharedSecret, start: func(b bus, log string) *service {
			defer b.ship(log)
			consumer := b.run().ready()
			b.forward(func(o *app.ForwardOptions) { o.Name, o.Kafka.LogsTopic = "logs", logsTopic }).ready()
			return consumer
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.check(t)
		})
	}
}

// logRoute is a way for a database's log to reach the consumer that start returns.
type logRoute struct {
	secret string
	start  func(b bus, log string) *service
}

func (c logRoute) check(t *testing.T) {
	b, g, db := newBus(t), newGuarded(t, ""), postgres(t, "log_min_duration_statement=0")
	family := shop.Family{Pattern: "page:*", Origin: db.origin(t, "pages", 400*time.Millisecond), TTL: time.Minute}
	b.secret = c.secret
	consumer := c.start(b, db.log)
	b.forwardRedis("", "cache", g.addr).ready()
	db.mentionSecrets(t)
	g.play(shop.OneKey{Pace: shop.Pace{Rate: 100, For: 5 * time.Second}, Family: family, ID: "front", FirstTTL: 4 * time.Second})

	got, loads := consumer.settled(), g.Ledger().Pattern(family.Pattern).Total()
	if len(got.Incidents) != 1 || !counted(got.Incidents[0], loads, got) {
		t.Fatalf("want one stampede of %d loads, got %+v", loads, got.Incidents)
	}
	if noted := slices.ContainsFunc(got.Notes, func(n report.Note) bool { return strings.Contains(n.Text, "--kafka.secret-file") }); noted != (c.secret == "") {
		t.Errorf("the notes are %+v", got.Notes)
	}
	if in := b.announced(1)[0]; c.secret != "" {
		if !strings.HasSuffix(in.Query, "FROM pages WHERE id = ?") {
			t.Errorf("the query is %q, among %+v", in.Query, got.Queries)
		}
		wantNear(t, "database loads", in.DatabaseLoads, loads, 0.02)
	}
	if _, shown := get(t, consumer.addr, "/api/v1/report"); !strings.Contains(shown, "AS told") ||
		strings.Contains(shown+b.unpacked(), sqlSecret) || strings.Contains(shown+b.unpacked(), shop.ValueMark) {
		t.Errorf("want the statement, and none of its literals: %+v", got.Queries)
	}
}

// ship writes each new line of a log to the logs topic, as Vector does, until the test ends.
func (b bus) ship(log string) {
	file, err := os.Open(log)
	if err != nil {
		b.t.Fatal(err)
	}
	if _, err := file.Seek(0, io.SeekEnd); err != nil {
		b.t.Fatal(err)
	}
	client, ctx := b.Client(), b.t.Context()
	var shipping sync.WaitGroup
	b.t.Cleanup(shipping.Wait)
	shipping.Go(func() {
		defer file.Close()
		var rest string
		for poll := time.Tick(50 * time.Millisecond); ctx.Err() == nil; <-poll {
			more, _ := io.ReadAll(file)
			lines := strings.Split(rest+string(more), "\n")
			rest = lines[len(lines)-1]
			for _, line := range lines[:len(lines)-1] {
				value, _ := json.Marshal(map[string]string{"message": line, "host": "db1", "file": log, "source_type": "file"})
				client.Produce(ctx, &kgo.Record{Topic: logsTopic, Value: value}, nil)
			}
		}
	})
}

func TestKafkaTellsClustersApart(t *testing.T) {
	t.Parallel()
	b, one, other := newBus(t), testenv.Cluster(t, 3), testenv.Cluster(t, 2)
	consumer := b.run().ready()
	b.forwardEach(one[0], other[0], one[1], other[1], one[2])
	var shards []report.Shard
	consumer.await("every shard", func() bool {
		shards = consumer.report().Shards
		return len(shards) == len(one)+len(other)
	})
	keyspaces := map[string]string{}
	for _, s := range shards {
		keyspaces[s.Name] = s.Keyspace
	}
	of := func(n *testenv.Node) string { return keyspaces[n.Addr()] }
	if of(one[0]) != of(one[1]) || of(one[0]) != of(one[2]) || of(other[0]) != of(other[1]) || of(one[0]) == of(other[0]) {
		t.Errorf("the shards are %+v", shards)
	}
}
