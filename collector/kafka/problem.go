package kafka

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
)

var (
	errNoPassword    = errors.New("cannot read the Kafka password")
	errNotSCRAMText  = errors.New("the name or the password holds characters that SCRAM forbids")
	errLoginNeeded   = errors.New("the broker wants a login")
	errOldBroker     = errors.New("the broker is too old")
	errStrangeAnswer = errors.New("the answer does not fit the request")
)

// brokerError says at which broker something went wrong.
type brokerError struct {
	addr string
	err  error
}

func (e *brokerError) Error() string { return e.addr + ": " + e.err.Error() }
func (e *brokerError) Unwrap() error { return e.err }

// hungUp reports whether an open connection was closed.
func hungUp(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return (op.Op == "read" || op.Op == "write") && !op.Timeout()
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

func (c Config) validate(topic string) error {
	switch {
	case len(c.Brokers) == 0:
		return fmt.Errorf("no Kafka broker is given for topic %q; set --kafka.brokers", topic)
	case !slices.Contains([]string{"", "plain", "scram-sha-256", "scram-sha-512"}, strings.ToLower(c.Mechanism)):
		return fmt.Errorf("unknown SASL mechanism %q; set --kafka.sasl-mechanism to plain, scram-sha-256 or scram-sha-512", c.Mechanism)
	}
	for _, addr := range c.Brokers {
		if _, _, err := net.SplitHostPort(addr); err != nil {
			return fmt.Errorf("%q is not the address of a Kafka broker; give --kafka.brokers as host:port", addr)
		}
	}
	return nil
}

// explain words err with its remedy, the same way for as long as the cause lasts. A mistake is what
// waiting will not cure.
func (c Config) explain(err error, topic, group string) (text string, mistake bool) {
	addr, user := strings.Join(c.Brokers, ","), "this client"
	if at, ok := errors.AsType[*brokerError](err); ok {
		addr, err = at.addr, at.err
	}
	if c.Mechanism != "" {
		user = fmt.Sprintf("user %q", c.User)
	}
	broker := "the Kafka broker at " + addr
	const checkPassword = "--kafka.password-file or DROVER_KAFKA_PASSWORD"

	code, _ := errors.AsType[kafkago.Error](err)
	op, _ := errors.AsType[*net.OpError](err)
	untrusted, _ := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case code == kafkago.UnknownTopicOrPartition:
		return fmt.Sprintf("topic %q does not exist on %s; create it, or check its name and --kafka.brokers", topic, broker), true
	case code == kafkago.InvalidTopic:
		return fmt.Sprintf("%q is not a valid Kafka topic; use up to 249 letters, digits, dots, underscores and hyphens", topic), true
	case code == kafkago.TopicAuthorizationFailed:
		return fmt.Sprintf("%s denies %s access to topic %q; grant Write to produce or Read to consume, or check --kafka.user", broker, user, topic), true
	case code == kafkago.GroupAuthorizationFailed:
		return fmt.Sprintf("%s denies %s access to group %q; grant Read on the group, or check --kafka.group and --kafka.user", broker, user, group), true
	case code == kafkago.InconsistentGroupProtocol:
		return fmt.Sprintf("another program uses the Kafka group %q; choose another --kafka.group", group), true
	case code == kafkago.InvalidSessionTimeout:
		return fmt.Sprintf("%s refuses a session timeout of %v; lower its group.min.session.timeout.ms", broker, groupSession), true
	case code == kafkago.SASLAuthenticationFailed:
		return fmt.Sprintf("%s refused the login of %s with %s; check --kafka.user, --kafka.sasl-mechanism, and %s", broker, user, c.Mechanism, checkPassword), true
	case code == kafkago.UnsupportedSASLMechanism, code == kafkago.IllegalSASLState:
		return fmt.Sprintf("%s does not offer %s to %s; set --kafka.sasl-mechanism to what its listener uses, or leave it out if that needs no login", broker, c.Mechanism, user), true
	case errors.Is(err, errLoginNeeded):
		return fmt.Sprintf("%s wants a login; set --kafka.sasl-mechanism, --kafka.user, and %s", broker, checkPassword), true
	case errors.Is(err, errNoPassword), errors.Is(err, errNotSCRAMText):
		return fmt.Sprintf("cannot log in to Kafka as %s with %s: %v; check %s", user, c.Mechanism, err, checkPassword), true
	case errors.Is(err, errOldBroker):
		return broker + " is too old; upgrade it to Kafka 1.0 or later", true
	case untrusted != nil:
		return fmt.Sprintf("the certificate of %s is not trusted: %v; check --kafka.tls-ca-file and --kafka.tls-server-name", broker, untrusted.Err), true
	case op != nil && op.Op == "remote error":
		return fmt.Sprintf("%s refused the TLS connection: %v; check --kafka.tls-cert-file and --kafka.tls-key-file", broker, op.Err), true
	case notTLS:
		return broker + " does not speak TLS; leave out --kafka.tls, or give its TLS port in --kafka.brokers", true
	case errors.Is(err, protocol.ErrNoLeader), errors.Is(err, protocol.ErrNoPartition):
		return fmt.Sprintf("a partition of the Kafka topic %q has no leader; check that all brokers are running", topic), false
	case code != 0:
		return fmt.Sprintf("%s answers %q for topic %q; if that lasts, see the broker's log", broker, code.Title(), topic), false
	}

	cause, remedy := err.Error(), "check that it is running, and --kafka.brokers"
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		cause, remedy = "no answer in time", "check that it is running, --kafka.brokers, and that --kafka.tls suits its listener"
	} else if hungUp(err) {
		cause, remedy = "it closed the connection", "check that it is running, and that --kafka.tls and --kafka.sasl-mechanism suit its listener"
	} else if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		cause = "its name does not resolve"
		if !lookup.IsNotFound {
			cause = "the name server failed"
		}
	} else if op != nil {
		cause = op.Err.Error() // without the local port, which changes
	}
	if !strings.Contains(strings.Join(c.Brokers, ","), addr) {
		remedy = "the cluster gave this address, so check that the broker is running, and its advertised.listeners"
	}
	return fmt.Sprintf("cannot reach %s for topic %q: %s; %s", broker, topic, cause, remedy), false
}

// linkHealth makes one problem of the troubles of a client's parts: the oldest that still stands.
type linkHealth struct {
	config       Config
	topic, group string
	changed      func(problem string)

	mu       sync.Mutex
	worked   bool
	troubles []partTrouble
	shown    string
}

type partTrouble struct{ part, text string }

// succeed marks the first success, after which no error is final.
func (h *linkHealth) succeed() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.worked = true
}

// report records how a part fared. It returns an error only when the client should give up.
func (h *linkHealth) report(part string, err error) error {
	if err == nil {
		h.clear(func(p string) bool { return p == part })
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	text, mistake := h.config.explain(err, h.topic, h.group)
	if mistake && !h.worked {
		return errors.New(text)
	}
	if i := slices.IndexFunc(h.troubles, func(t partTrouble) bool { return t.part == part }); i >= 0 {
		h.troubles[i].text = text
	} else {
		h.troubles = append(h.troubles, partTrouble{part, text})
	}
	h.show()
	return nil
}

// clear forgets the troubles of parts that are well again, or gone.
func (h *linkHealth) clear(over func(part string) bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.troubles = slices.DeleteFunc(h.troubles, func(t partTrouble) bool { return over(t.part) })
	h.show()
}

func (h *linkHealth) show() {
	var problem string
	if len(h.troubles) > 0 {
		problem = h.troubles[0].text
	}
	if problem == h.shown {
		return
	}
	if h.shown = problem; problem == "" {
		h.log().Info("Kafka works again", "topic", h.topic)
	} else {
		h.log().Warn("Kafka is failing; trying again", "topic", h.topic, "problem", problem)
	}
	h.changed(problem)
}

func (h *linkHealth) log() *slog.Logger {
	return cmp.Or(h.config.Logger, slog.New(slog.DiscardHandler))
}
