package kafka

import (
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"
)

const (
	clientID      = "drover"
	brokerTimeout = 5 * time.Second // of silence, after which a broker counts as gone
)

// transport returns kafka-go's pool of connections. They are cut when life ends.
func (c Config) transport(life context.Context, topic string) *kafkago.Transport {
	return &kafkago.Transport{
		ClientID: clientID, TLS: c.TLS, SASL: c.login(), MetadataTopics: []string{topic},
		MetadataTTL: 2 * checkInterval, // it waits half of this on average
		DialTimeout: 3 * brokerTimeout, // for all the addresses that it tries
		Dial: func(_ context.Context, _, addr string) (net.Conn, error) {
			conn, err := openSocket(life, addr)
			return patientSocket{conn}, err
		},
	}
}

// dialer is the same for kafka-go's groups, which take no Transport.
func (c Config) dialer(life context.Context) *kafkago.Dialer {
	return &kafkago.Dialer{
		ClientID: clientID, TLS: c.TLS, SASLMechanism: c.login(), Timeout: brokerTimeout,
		DialFunc: func(_ context.Context, _, addr string) (net.Conn, error) { return openSocket(life, addr) },
	}
}

func openSocket(life context.Context, addr string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: brokerTimeout}).DialContext(life, "tcp", addr)
	if err != nil {
		return nil, &brokerError{addr, err}
	}
	return brokerSocket{conn, context.AfterFunc(life, func() { _ = conn.Close() })}, nil
}

// brokerSocket is a connection that ends with a context and never waits without a deadline.
// kafka-go's logins and groups see to neither.
type brokerSocket struct {
	net.Conn
	release func() bool
}

func (s brokerSocket) Close() error {
	s.release()
	return s.Conn.Close()
}

func (s brokerSocket) SetReadDeadline(t time.Time) error {
	if t.IsZero() {
		t = time.Now().Add(brokerTimeout)
	}
	return s.Conn.SetReadDeadline(t)
}

// patientSocket waits for as long as bytes keep moving, so that a slow link stalls nothing.
type patientSocket struct{ net.Conn }

func (s patientSocket) Read(p []byte) (int, error) {
	_ = s.SetReadDeadline(time.Now().Add(fetchWait + brokerTimeout))
	return s.Conn.Read(p)
}

func (s patientSocket) Write(p []byte) (int, error) {
	_ = s.SetWriteDeadline(time.Now().Add(brokerTimeout))
	return s.Conn.Write(p)
}

func (c Config) login() sasl.Mechanism {
	if c.Mechanism == "" {
		return nil
	}
	return saslLogin{c}
}

// saslLogin reads the password anew for each connection, so that it can be rotated.
type saslLogin struct{ config Config }

func (l saslLogin) Name() string { return strings.ToUpper(l.config.Mechanism) }

func (l saslLogin) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	var password string
	if l.config.Password != nil {
		var err error
		if password, err = l.config.Password(); err != nil {
			return nil, nil, fmt.Errorf("%w: %w", errNoPassword, err)
		}
	}
	algorithm := scram.SHA512
	switch l.Name() {
	case "PLAIN":
		return plain.Mechanism{Username: l.config.User, Password: password}.Start(ctx)
	case "SCRAM-SHA-256":
		algorithm = scram.SHA256
	}
	mechanism, err := scram.Mechanism(algorithm, l.config.User, password)
	if err != nil {
		return nil, nil, errNotSCRAMText // err quotes the password
	}
	return mechanism.Start(ctx)
}
