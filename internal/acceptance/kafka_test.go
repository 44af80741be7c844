package acceptance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/wire"
	"github.com/drover/drover/internal/app"
	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

func TestKafka(t *testing.T) {
	together(t, map[string]func(*testing.T){
		"all recordings at once, over three consumers": recordingsOverThreeConsumers,
		"a live stampede, and no secret":               liveThroughKafka,
		"what is standing says so on the topic":        standingThroughKafka,
		"unrelated servers under one name":             serversUnderOneName,
		"a missing topic and a wrong password":         kafkaMistakes,
		"a saved server gives the same report":         savedServer,
		"a saved recording gives the same report":      savedRecording,
		"saving destroys nothing":                      savingDestroysNothing,
	})
}

func standingThroughKafka(t *testing.T) {
	var lines []byte
	for n := range 12_000 {
		lines = fmt.Appendf(lines, "%.6f [0 10.0.0.1:5000] \"GET\" \"banner:top\"\n", 1778166000+float64(n)/1500)
	}
	r := recording{name: "level", path: filepath.Join(t.TempDir(), "monitor.txt")}
	if err := os.WriteFile(r.path, lines, 0o600); err != nil {
		t.Fatal(err)
	}
	b := newBus(t)
	consumer := b.run().ready()
	b.send(r)
	b.announced(1)
	for _, m := range b.Messages(incidentsTopic) {
		if !strings.Contains(string(m.Value), `"standing":true`) {
			t.Errorf("got %s", m.Value)
		}
	}
	if n := consumer.sum("drover_incidents_total"); n != 0 {
		t.Errorf("the metrics count %g incidents", n)
	}
}

func recordingsOverThreeConsumers(t *testing.T) {
	b := newBus(t)
	consumers := []*service{b.run(), b.run(), b.run()}
	b.awaitGroup(len(consumers))
	for _, c := range consumers {
		c.ready()
	}
	var sending sync.WaitGroup
	for _, r := range recordings(t) {
		sending.Go(func() { b.send(r) })
	}
	sending.Wait()

	holders, total := map[string]*service{}, 0
	for _, r := range recordings(t) {
		holder, incidents := wantAsAnalyzed(t, r, consumers...)
		if n := holder.sum("drover_incidents_total", `cache="`+r.name+`"`); n != float64(incidents) {
			t.Errorf("%s: the metrics count %g of %d incidents", r.name, n, incidents)
		}
		holders[r.name], total = holder, total+incidents
	}
	closed := b.announced(total)
	for name, holder := range holders {
		if got, want := verdicts(closed, name), verdicts(holder.report().Incidents, name); !slices.Equal(got, want) {
			t.Errorf("the incidents topic has %q, want %q", got, want)
		}
	}
	for _, c := range consumers {
		if len(c.report().Caches) == len(holders) {
			t.Error("one consumer holds every cache")
		}
	}
	if !slices.ContainsFunc(closed, func(i report.Incident) bool { return i.Query != "" }) {
		t.Error("no incident names its query")
	}
}

// unpacked returns every key and statement in the events topic, and its messages as they are.
func (b bus) unpacked() string {
	var text strings.Builder
	decoder := wire.NewDecoder()
	for _, m := range b.Messages(eventsTopic) {
		text.Write(m.Key)
		text.Write(m.Value)
		message, err := decoder.Open(m.Value)
		for err == nil {
			var batch collector.Batch
			err = message.Next(&batch)
			dump(&text, reflect.ValueOf(batch))
		}
		if !errors.Is(err, io.EOF) {
			b.t.Fatal(err)
		}
	}
	return text.String()
}

// dump writes all text in v, so that a field which is added later is searched too.
func dump(w *strings.Builder, v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.String:
		w.WriteString(v.String())
	case kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		w.Write(v.Bytes())
	case kind == reflect.Slice:
		for i := range v.Len() {
			dump(w, v.Index(i))
		}
	case kind == reflect.Struct:
		for i := range v.NumField() {
			dump(w, v.Field(i))
		}
	case kind == reflect.Pointer:
		dump(w, v.Elem())
	}
}

const keySecret = "f3a9c1d07be24e5f8a61c09d5b7e3f42"

func liveThroughKafka(t *testing.T) {
	b, g := newBus(t), newGuarded(t, "")
	log := writeFile(t, "postgresql.log", "")
	consumer := b.run().ready()
	forwarder := b.forward(func(o *app.ForwardOptions) { o.Addrs, o.Logs.Patterns = []string{g.addr}, []string{log} }).ready()
	appendFile(t, log, strings.Repeat(postgresLine(time.Now(), "SELECT id AS told FROM cards WHERE pin = '"+sqlSecret+"'"), 2))
	family := slowFamily("session:*", time.Minute)
	g.play(shop.OneKey{Pace: shop.Pace{Rate: 150, For: 1400 * time.Millisecond}, Family: family, ID: keySecret, FirstTTL: time.Second})

	closed := b.announced(1)
	if in, loads := closed[0], g.Ledger().Pattern(family.Pattern).Total(); in.Kind != report.Stampede || in.Cache != app.DefaultCache ||
		!strings.HasPrefix(in.Key, "session:") || !counted(in, loads, consumer.report()) {
		t.Errorf("want a stampede of %d loads, got %+v", loads, in)
	}
	events := b.unpacked()
	if !strings.Contains(events, "session:") || !strings.Contains(events, "AS told") {
		t.Error("the topic lacks the key or the statement that held the secrets")
	}
	_, got := get(t, consumer.addr, "/api/v1/report")
	outputs := map[string]string{"events": events, "report": got, "metrics": consumer.metrics() + forwarder.metrics(), "logs": consumer.log.String() + forwarder.log.String()}
	for _, m := range b.Messages(incidentsTopic) {
		outputs["incidents"] += string(m.Value)
	}
	for name, output := range outputs {
		for _, secret := range []string{keySecret[4:16], keySecret[20:], sqlSecret, shop.ValueMark, password} {
			if strings.Contains(output, secret) {
				t.Errorf("%q shows in the %s", secret, name)
			}
		}
	}
	if forwarder.sum("drover_kafka_messages_total", `cache="main"`) == 0 || consumer.sum("drover_forwarder_up", `cache="main"`) != 1 {
		t.Errorf("the metrics do not show the forwarder at work:\n%s", outputs["metrics"])
	}
}

func postgresLine(at time.Time, statement string) string {
	return at.UTC().Format("2006-01-02 15:04:05.000 MST") + " [4242] shop@shop LOG:  duration: 0.400 ms  statement: " + statement + "\n"
}

func kafkaMistakes(t *testing.T) {
	b := newBusWith(t, testenv.KafkaOptions{Mechanism: "plain", User: "ann", Password: password})
	missing, wrong := b.flags, b.flags
	missing.EventsTopic, wrong.Credentials.Password = "evnets", "wrong-horse"
	r := recordingNamed("singleflight-rueidisaside")
	ctx, cancel := context.WithTimeout(t.Context(), kafkaPatience)
	defer cancel()
	for want, flags := range map[string]app.KafkaOptions{`topic "evnets" does not exist`: missing, `login of user "ann"`: wrong} {
		for command, err := range map[string]error{
			"run":     app.Run(ctx, app.RunOptions{Settings: r.settings(), Kafka: flags}),
			"forward": app.Forward(ctx, app.ForwardOptions{Settings: r.settings(), Inputs: []string{r.path}, Kafka: flags}),
		} {
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "horse") {
				t.Errorf("%s: want %s, got %v", command, want, err)
			}
		}
	}
}
