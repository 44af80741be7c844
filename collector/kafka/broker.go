package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/apiversions"
	"github.com/segmentio/kafka-go/protocol/metadata"
	"github.com/segmentio/kafka-go/protocol/saslhandshake"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"
)

const (
	clientID       = "drover"
	brokerTimeout  = 5 * time.Second // of silence, after which a broker counts as gone
	layoutInterval = 2 * time.Second // between looks at a topic's partitions
)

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

// openSocket connects, through TLS if that is set. The connection is cut when ctx ends.
func (c Config) openSocket(ctx context.Context, addr string) (net.Conn, error) {
	dial := (&net.Dialer{}).DialContext
	if c.TLS != nil {
		dial = (&tls.Dialer{Config: c.TLS}).DialContext
	}
	dialing, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	conn, err := dial(dialing, "tcp", addr)
	if err != nil {
		return nil, &brokerError{addr, err}
	}
	return brokerSocket{conn, context.AfterFunc(ctx, func() { _ = conn.Close() })}, nil
}

// dialer logs in on the connections that open gives it. Every connection is made by one.
func (c Config) dialer(open func(addr string) (net.Conn, error)) *kafkago.Dialer {
	d := &kafkago.Dialer{
		ClientID: clientID,
		DialFunc: func(_ context.Context, _, addr string) (net.Conn, error) { return open(addr) },
	}
	if c.Mechanism != "" {
		d.SASLMechanism = saslLogin{c}
	}
	return d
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

// brokerLink holds one goroutine's connections, on which it speaks through kafka-go's protocol
// package. The Transport above that package answers from old metadata when the brokers are gone,
// and cannot be interrupted.
type brokerLink struct {
	config Config
	topic  string
	conns  map[string]*protocol.Conn
	asked  []string // whom to ask for the layout, the last to answer first
}

func newBrokerLink(c Config, topic string) *brokerLink {
	return &brokerLink{config: c, topic: topic, conns: map[string]*protocol.Conn{}, asked: c.Brokers}
}

func (l *brokerLink) close() {
	for addr := range l.conns {
		l.hangUp(addr)
	}
}

func (l *brokerLink) hangUp(addr string) {
	_ = l.conns[addr].Close()
	delete(l.conns, addr)
}

func (l *brokerLink) connect(ctx context.Context, addr string) (*protocol.Conn, error) {
	socket, err := l.config.openSocket(ctx, addr)
	if err != nil {
		return nil, err
	}
	conn := protocol.NewConn(socket, clientID)
	err = agreeVersions(conn)
	if err == nil {
		_, err = l.config.dialer(func(string) (net.Conn, error) { return socket, nil }).DialContext(ctx, "tcp", addr)
	}
	if err != nil {
		_ = conn.Close()
		return nil, &brokerError{addr, err}
	}
	return conn, nil
}

func agreeVersions(conn *protocol.Conn) error {
	_ = conn.SetDeadline(time.Now().Add(brokerTimeout))
	answer, err := conn.RoundTrip(&apiversions.Request{})
	if err != nil {
		return err
	}
	versions := map[protocol.ApiKey]int16{}
	for _, api := range answer.(*apiversions.Response).ApiKeys {
		key := protocol.ApiKey(api.ApiKey)
		versions[key] = key.SelectVersion(api.MinVersion, api.MaxVersion)
	}
	if versions[protocol.Fetch] < fetchVersion {
		return errOldBroker
	}
	// Later versions add nothing that is used here, and librdkafka's mock answers them wrongly.
	versions[protocol.ListOffsets] = min(versions[protocol.ListOffsets], 3)
	conn.SetVersions(versions)
	return nil
}

// use runs exchange on the connection to a broker. Brokers close idle connections and expired
// logins, so an old connection that turns out closed earns a second try.
func (l *brokerLink) use(ctx context.Context, addr string, exchange func(*protocol.Conn) error) error {
	for {
		conn, old := l.conns[addr]
		if !old {
			var err error
			if conn, err = l.connect(ctx, addr); err != nil {
				return err
			}
			l.conns[addr] = conn
		}
		_ = conn.SetDeadline(time.Now().Add(brokerTimeout))
		err := exchange(conn)
		if err == nil {
			return nil
		}
		l.hangUp(addr)
		if !old || !hungUp(err) {
			return &brokerError{addr, err}
		}
	}
}

// askBroker makes one request. It takes a function, since sending a request uses up its records.
func askBroker[Response protocol.Message](ctx context.Context, l *brokerLink, addr string, request func() protocol.Message) (Response, error) {
	var response Response
	err := l.use(ctx, addr, func(conn *protocol.Conn) error {
		answer, err := conn.RoundTrip(request())
		response, _ = answer.(Response)
		return err
	})
	return response, err
}

// topicLayout is the address of each partition's leader, or "" while it has none.
type topicLayout []string

// byLeader groups partitions by their leader.
func (t topicLayout) byLeader(partitions []int) map[string][]int {
	groups := map[string][]int{}
	for _, p := range partitions {
		var leader string
		if p < len(t) {
			leader = t[p]
		}
		groups[leader] = append(groups[leader], p)
	}
	return groups
}

func (t topicLayout) partitions() []int {
	all := make([]int, len(t))
	for i := range all {
		all[i] = i
	}
	return all
}

// layout looks the topic up, without creating it.
func (l *brokerLink) layout(ctx context.Context) (topicLayout, error) {
	var first error
	for _, addr := range l.asked {
		answer, err := askBroker[*metadata.Response](ctx, l, addr, func() protocol.Message {
			return &metadata.Request{TopicNames: []string{l.topic}}
		})
		if err == nil {
			return l.learn(addr, answer)
		}
		if hungUp(err) && l.config.Mechanism == "" && l.wantsLogin(ctx, addr) {
			return nil, &brokerError{addr, errLoginNeeded}
		}
		if _, mistake := l.config.explain(err, l.topic, ""); mistake {
			return nil, err
		}
		if first == nil {
			first = err
		}
	}
	return nil, first
}

func (l *brokerLink) learn(from string, answer *metadata.Response) (topicLayout, error) {
	asked := []string{from}
	addrs := map[int32]string{}
	also := func(addr string) {
		if !slices.Contains(asked, addr) {
			asked = append(asked, addr)
		}
	}
	for _, addr := range l.config.Brokers {
		also(addr)
	}
	for _, b := range answer.Brokers {
		addrs[b.NodeID] = net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
		also(addrs[b.NodeID])
	}
	l.asked = asked
	for addr := range l.conns {
		if !slices.Contains(asked, addr) {
			l.hangUp(addr)
		}
	}

	if len(answer.Topics) != 1 {
		return nil, &brokerError{from, errStrangeAnswer}
	}
	topic := answer.Topics[0]
	if err := answerError(from, topic.ErrorCode); err != nil {
		return nil, err
	}
	if len(topic.Partitions) == 0 {
		return nil, errNoLeader
	}
	layout := make(topicLayout, len(topic.Partitions))
	for _, p := range topic.Partitions {
		if uint(p.PartitionIndex) < uint(len(layout)) {
			layout[p.PartitionIndex] = addrs[p.LeaderID]
		}
	}
	return layout, nil
}

// wantsLogin tells a broker that hangs up on strangers from one that is going away. Only a listener
// with SASL names its mechanisms.
func (l *brokerLink) wantsLogin(ctx context.Context, addr string) bool {
	answer, err := askBroker[*saslhandshake.Response](ctx, l, addr, func() protocol.Message {
		return &saslhandshake.Request{Mechanism: "PLAIN"}
	})
	if err != nil {
		return false
	}
	l.hangUp(addr)
	return answer.ErrorCode == 0 || errors.Is(kafkago.Error(answer.ErrorCode), kafkago.UnsupportedSASLMechanism)
}

// retryDelay is the back-off after a run of failures. Its zero value follows a success.
type retryDelay time.Duration

// wait reports whether ctx is still alive.
func (d *retryDelay) wait(ctx context.Context) bool {
	*d = min(max(2**d, retryDelay(50*time.Millisecond)), retryDelay(time.Second))
	select {
	case <-ctx.Done():
	case <-time.After(time.Duration(*d)):
	}
	return ctx.Err() == nil
}

// outlive returns a context that ends a grace period after ctx, for last words to the broker.
func outlive(ctx context.Context, grace func() time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace(), cancel) })
	return longer, func() {
		stop()
		cancel()
	}
}
