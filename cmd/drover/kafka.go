package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"

	"github.com/drover/drover/internal/app"
)

// kafkaPasswordVariable has no flag, because ps shows flags to every user of the host.
const kafkaPasswordVariable = "DROVER_KAFKA_PASSWORD" //nolint:gosec // A name.

// kafkaFlags mean the same at both ends of a topic.
type kafkaFlags struct {
	Cache              cacheName `name:"cache.name" placeholder:"NAME" help:"Name of the server or cluster, with its database's logs. Default: main with Kafka, otherwise none."`
	Brokers            brokers   `name:"kafka.brokers" placeholder:"HOST:PORT" help:"Kafka brokers, separated by commas."`
	EventsTopic        string    `name:"kafka.events-topic" placeholder:"TOPIC" help:"Topic that forward writes events to, and run reads them from."`
	LogsTopic          string    `name:"kafka.logs-topic" placeholder:"TOPIC" help:"Topic of raw query-log lines, as Vector, Fluent Bit or Filebeat ship them."`
	Mechanism          mechanism `name:"kafka.sasl-mechanism" placeholder:"NAME" help:"SASL mechanism: plain, scram-sha-256 or scram-sha-512."`
	KafkaUser          string    `name:"kafka.user" placeholder:"NAME" help:"SASL user."`
	KafkaPasswordFile  string    `name:"kafka.password-file" placeholder:"FILE" help:"File that holds the SASL password, read for each new connection ($$${env}). Or put the password itself in DROVER_KAFKA_PASSWORD."`
	KafkaTLS           bool      `name:"kafka.tls" help:"Reach the brokers over TLS. Any other TLS flag implies it."`
	KafkaTLSCAFile     string    `name:"kafka.tls-ca-file" placeholder:"FILE" help:"Certificates of the authorities to trust."`
	KafkaTLSCertFile   string    `name:"kafka.tls-cert-file" placeholder:"FILE" help:"Client certificate."`
	KafkaTLSKeyFile    string    `name:"kafka.tls-key-file" placeholder:"FILE" help:"Key of the client certificate."`
	KafkaTLSServerName string    `name:"kafka.tls-server-name" placeholder:"NAME" help:"Name to expect in the brokers' certificates, if not their hosts."`
}

func (f kafkaFlags) kafkaOptions() app.KafkaOptions {
	return app.KafkaOptions{
		Brokers: f.Brokers.addrs, EventsTopic: f.EventsTopic, LogsTopic: f.LogsTopic, TLS: f.KafkaTLS, Mechanism: string(f.Mechanism),
		Credentials: app.KafkaCredentials{
			User: f.KafkaUser, Password: os.Getenv(kafkaPasswordVariable), PasswordFile: f.KafkaPasswordFile,
			CAFile: f.KafkaTLSCAFile, CertFile: f.KafkaTLSCertFile, KeyFile: f.KafkaTLSKeyFile, ServerName: f.KafkaTLSServerName,
		},
	}
}

// brokers gathers every list that the flag is given.
type brokers struct{ addrs []string }

func (b *brokers) UnmarshalText(text []byte) error {
	for addr := range strings.FieldsSeq(strings.ReplaceAll(string(text), ",", " ")) {
		if _, _, err := net.SplitHostPort(addr); err != nil || strings.ContainsAny(addr, "/@") {
			return fmt.Errorf("%q is no broker's address; write it as host:port, such as kafka.internal:9092", addr)
		}
		b.addrs = append(b.addrs, addr)
	}
	return nil
}

type mechanism string

func (m *mechanism) UnmarshalText(text []byte) error {
	switch *m = mechanism(strings.ToLower(strings.TrimSpace(string(text)))); *m {
	case "", "plain", "scram-sha-256", "scram-sha-512":
		return nil
	}
	return errors.New("write plain, scram-sha-256 or scram-sha-512")
}

type cacheName string

// A repeat count in this expression would add milliseconds to every start.
var oddInName = regexp.MustCompile(`[^\pL\pN\pM_.:/@ -]`)

func (c *cacheName) UnmarshalText(text []byte) error {
	if *c = cacheName(strings.TrimSpace(string(text))); oddInName.MatchString(string(*c)) || len([]rune(*c)) > 63 {
		return errors.New("write up to 63 letters, digits, spaces and signs from _ . : / @ -")
	}
	return nil
}
