package app

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/kafka"
	"github.com/drover/drover/collector/login"
	"github.com/drover/drover/collector/wire"
	"github.com/drover/drover/detector"
)

const (
	// DefaultCache is the name of a cache that must have one, and was given none.
	DefaultCache = "main"
	// incidentsQueue bounds the incidents that wait for a broker, at some thousands.
	incidentsQueue = 8 << 20
)

// KafkaCredentials are the user, password and TLS files for the brokers.
type KafkaCredentials = login.Credentials

// KafkaOptions are the --kafka.* flags. The zero value uses no Kafka.
type KafkaOptions struct {
	Brokers                                []string
	EventsTopic, LogsTopic, IncidentsTopic string
	Group                                  string
	TLS                                    bool
	Mechanism                              string
	Credentials                            KafkaCredentials
	// Secret keys the hashes of literals. SecretFile wins over it.
	Secret, SecretFile string
}

func (o KafkaOptions) inUse() bool { return cmp.Or(o.EventsTopic, o.LogsTopic, o.IncidentsTopic) != "" }

// config checks the options and reads their files.
func (o KafkaOptions) config(logger *slog.Logger) (c kafka.Config, err error) {
	topics := slices.DeleteFunc([]string{o.EventsTopic, o.LogsTopic, o.IncidentsTopic}, func(t string) bool { return t == "" })
	slices.Sort(topics)
	switch {
	case len(o.Brokers) == 0 && o.inUse():
		return c, errors.New("a Kafka topic needs --kafka.brokers, such as kafka.internal:9092")
	case len(o.Brokers) > 0 && !o.inUse():
		return c, errors.New("--kafka.brokers needs a topic; give --kafka.events-topic, --kafka.logs-topic or --kafka.incidents-topic")
	case len(topics) != len(slices.Compact(topics)):
		return c, errors.New("events, logs and incidents each need a Kafka topic of their own")
	case !o.inUse():
		return c, nil
	}
	password, err := o.Credentials.ReadPassword("kafka")
	switch {
	case err != nil:
		return c, err
	case (o.Mechanism == "") != (o.Credentials.User == "") || (o.Mechanism == "") != (password == ""):
		return c, errors.New("SASL needs all of --kafka.sasl-mechanism, --kafka.user, and --kafka.password-file or DROVER_KAFKA_PASSWORD")
	}
	c = kafka.Config{
		Brokers: o.Brokers, Mechanism: o.Mechanism, User: o.Credentials.User, Logger: logger,
		Password: func() (string, error) { return o.Credentials.ReadPassword("kafka") },
	}
	if o.TLS || o.Credentials.WantsTLS() {
		c.TLS, err = o.Credentials.TLS("kafka", nil)
	}
	return c, err
}

// secret returns nil if none was given.
func (o KafkaOptions) secret() (_ *wire.Secret, err error) {
	const shortest = 16
	if o.SecretFile != "" {
		o.Secret, err = login.ReadLine("--kafka.secret-file", o.SecretFile)
	}
	if o.Secret == "" {
		return nil, err
	}
	if len(o.Secret) < shortest {
		return nil, errors.New("the secret of --kafka.secret-file or DROVER_KAFKA_SECRET could be guessed; make one with: openssl rand -hex 16")
	}
	return wire.NewSecret(o.Secret), nil
}

// topics are a process's ends of its Kafka topics. Each may be nil.
type topics struct {
	options KafkaOptions
	secret  *wire.Secret
	events  *kafka.Events
	lines   *kafka.Lines
	// forwarded takes a forwarder's events, and incidents an exporter's verdicts.
	forwarded, incidents *kafka.Producer
	// closing holds the closed incidents that are yet to be announced.
	closing []closing
}

// open connects to nothing yet. A forwarder writes the events topic, and an exporter reads it.
func (o KafkaOptions) open(s Settings, forwarding bool) (*topics, error) {
	config, err := o.config(s.Logger)
	if err != nil {
		return nil, err
	}
	t := &topics{options: o}
	if t.secret, err = o.secret(); err != nil {
		return nil, err
	}
	if forwarding {
		t.forwarded = kafka.NewProducer(config, o.EventsTopic, forwardQueue)
	} else if o.EventsTopic != "" {
		t.events = kafka.NewEvents(config, o.EventsTopic, o.Group)
	}
	if o.LogsTopic != "" {
		t.lines = kafka.NewLines(config, o.LogsTopic, s.Logs.readerOptions(""))
	}
	if o.IncidentsTopic != "" {
		t.incidents = kafka.NewProducer(config, o.IncidentsTopic, incidentsQueue)
	}
	return t, nil
}

func (t *topics) sources() (sources []collector.Source) {
	if t.events != nil {
		sources = append(sources, patient{t.events})
	}
	if t.lines != nil {
		sources = append(sources, patient{t.lines})
	}
	return sources
}

// patient is a source whose backlog stays with the broker while drover is behind.
type patient struct{ collector.Source }

func (patient) canWait() bool { return true }

// beside runs a producer, which may be nil, for as long as work does and then until it has written
// what work left. If it fails, work's context ends.
func beside(ctx context.Context, producer *kafka.Producer, work func(context.Context) error) error {
	if producer == nil {
		return work(ctx)
	}
	working, stopWorking := context.WithCancel(ctx)
	producing, stopProducing := context.WithCancel(context.WithoutCancel(ctx))
	produced := make(chan error, 1)
	go func() {
		defer stopWorking()
		produced <- producer.Run(producing)
	}()
	err := work(working)
	stopProducing()
	return cmp.Or(<-produced, err)
}

// report returns the state of each topic and each forwarder.
func (t *topics) report() (r detector.KafkaReport) {
	add := func(name string, role detector.TopicRole, s kafka.Status) {
		r.Topics = append(r.Topics, detector.Topic{
			Name: name, Role: role, Up: s.Up, Problem: s.Problem,
			Messages: s.Messages, Bytes: s.Bytes, QueuedBytes: s.QueuedBytes, Dropped: s.Dropped, Skipped: s.Skipped,
		})
	}
	if t.forwarded != nil {
		add(t.options.EventsTopic, detector.EventsTopic, t.forwarded.Status())
	}
	if t.events != nil {
		add(t.options.EventsTopic, detector.EventsTopic, t.events.Status())
		for _, f := range t.events.Forwarders() {
			if f.Up || f.Problem != "" { // one that has sent a whole recording is done, not down
				r.Forwarders = append(r.Forwarders, detector.Forwarder{Name: f.Name, Cache: f.Cache, Up: f.Up, Problem: f.Problem, LagSeconds: f.Lag.Seconds()})
			}
		}
	}
	if t.lines != nil {
		add(t.options.LogsTopic, detector.LogsTopic, t.lines.Status())
	}
	if t.incidents != nil {
		add(t.options.IncidentsTopic, detector.IncidentsTopic, t.incidents.Status())
	}
	return r
}

// addTo completes an exporter's report: without its events topic it sees nothing.
func (t *topics) addTo(r *detector.Report) {
	if r.Kafka = t.report(); t.events == nil {
		return
	}
	name, topic := "kafka:"+t.options.EventsTopic, r.Kafka.Topics[0]
	r.Sources = append(r.Sources, detector.Source{Name: name, Up: topic.Up, Problem: topic.Problem, Topic: true})
	if !topic.Up {
		r.BlindSpots = append(r.BlindSpots, detector.BlindSpotsOf(name, collector.SourceState{Problem: topic.Problem})...)
	}
}

// attached reports whether the nodes of a report are being watched, and its events and logs can flow.
func attached(r *detector.Report) bool {
	if slices.ContainsFunc(r.Kafka.Topics, func(t detector.Topic) bool { return !t.Up && t.Role != detector.IncidentsTopic }) {
		return false
	}
	return slices.ContainsFunc(r.Sources, func(s detector.Source) bool { return s.Topic }) ||
		len(r.Sources) > 0 && !slices.ContainsFunc(r.Sources, func(s detector.Source) bool { return !s.Up && !s.Log })
}
