package app

import (
	"cmp"
	"errors"
	"log/slog"
	"slices"

	"github.com/drover/drover/collector/kafka"
	"github.com/drover/drover/collector/login"
)

// DefaultCache is the name of a cache that must have one, and was given none.
const DefaultCache = "main"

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
