package app

import (
	"slices"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/kafka"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

// incidentsQueue bounds the incidents that wait for a broker, at some thousands.
const incidentsQueue = 8 << 20

// topics are a process's ends of its Kafka topics. Each may be nil.
type topics struct {
	options KafkaOptions
	events  *kafka.Events
	lines   *kafka.Lines
	// forwarded takes a forwarder's events, and incidents an exporter's verdicts.
	forwarded, incidents *kafka.Producer
}

// open connects to nothing yet. A forwarder writes the events topic, and an exporter reads it.
func (o KafkaOptions) open(s Settings, forwarding bool) (*topics, error) {
	config, err := o.config(s.Logger)
	if err != nil {
		return nil, err
	}
	t := &topics{options: o}
	if forwarding {
		t.forwarded = kafka.NewProducer(config, o.EventsTopic, forwardQueue)
	} else if o.EventsTopic != "" {
		t.events = kafka.NewEvents(config, o.EventsTopic, o.Group)
	}
	if o.LogsTopic != "" {
		t.lines = kafka.NewLines(config, o.LogsTopic, s.Logs.ReaderOptions(""))
	}
	if o.IncidentsTopic != "" {
		t.incidents = kafka.NewProducer(config, o.IncidentsTopic, incidentsQueue)
	}
	return t, nil
}

func (t *topics) sources() (sources []collector.Source) {
	if t.events != nil {
		sources = append(sources, t.events)
	}
	if t.lines != nil {
		sources = append(sources, t.lines)
	}
	return sources
}

// report returns the state of each topic and each forwarder.
func (t *topics) report() (r report.KafkaReport) {
	add := func(name string, role report.TopicRole, s kafka.Status) {
		r.Topics = append(r.Topics, report.Topic{
			Name: name, Role: role, Up: s.Up, Problem: s.Problem,
			Messages: s.Messages, Bytes: s.Bytes, QueuedBytes: s.QueuedBytes, Dropped: s.Dropped, Skipped: s.Skipped,
		})
	}
	if t.forwarded != nil {
		add(t.options.EventsTopic, report.EventsTopic, t.forwarded.Status())
	}
	if t.events != nil {
		add(t.options.EventsTopic, report.EventsTopic, t.events.Status())
		for _, f := range t.events.Forwarders() {
			if f.Up || f.Problem != "" { // one that has sent a whole recording is done, not down
				r.Forwarders = append(r.Forwarders, report.Forwarder{Name: f.Name, Cache: f.Cache, Up: f.Up, Problem: f.Problem, LagSeconds: f.Lag.Seconds()})
			}
		}
	}
	if t.lines != nil {
		add(t.options.LogsTopic, report.LogsTopic, t.lines.Status())
	}
	if t.incidents != nil {
		add(t.options.IncidentsTopic, report.IncidentsTopic, t.incidents.Status())
	}
	return r
}

// addTo completes an exporter's report: without its events topic it sees nothing.
func (t *topics) addTo(r *report.Report) {
	if r.Kafka = t.report(); t.events == nil {
		return
	}
	name, topic := "kafka:"+t.options.EventsTopic, r.Kafka.Topics[0]
	r.Sources = append(r.Sources, report.Source{Name: name, Up: topic.Up, Problem: topic.Problem, Topic: true})
	if !topic.Up {
		r.BlindSpots = append(r.BlindSpots, detector.BlindSpotsOf(name, collector.SourceState{Problem: topic.Problem})...)
	}
}

// attached reports whether the nodes of a report are being watched, and its events and logs can flow.
func attached(r *report.Report) bool {
	if slices.ContainsFunc(r.Kafka.Topics, func(t report.Topic) bool { return !t.Up && t.Role != report.IncidentsTopic }) {
		return false
	}
	return slices.ContainsFunc(r.Sources, func(s report.Source) bool { return s.Topic }) ||
		len(r.Sources) > 0 && !slices.ContainsFunc(r.Sources, func(s report.Source) bool { return !s.Up && !s.Log })
}
