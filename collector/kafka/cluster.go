package kafka

import (
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/apiversions"
	"github.com/segmentio/kafka-go/protocol/metadata"
	"github.com/segmentio/kafka-go/protocol/saslhandshake"
)

const checkInterval = 2 * time.Second // between looks at the brokers and the topic

// The parts of a client whose health is told apart, beside one for each leader that it reads from.
const (
	topicPart = "topic"
	groupPart = "group"
)

// cluster is one topic's way to the brokers: kafka-go's Transport, and how that fares.
type cluster struct {
	linkHealth
	transport *kafkago.Transport

	brokersMu sync.Mutex
	known     []string // the brokers that were given, and those that the cluster last named
}

func newCluster(life context.Context, c Config, topic, group string, changed func(problem string)) *cluster {
	return &cluster{
		linkHealth: linkHealth{config: c, topic: topic, group: group, changed: changed},
		transport:  c.transport(life, topic), known: c.Brokers,
	}
}

func (c *cluster) brokers() []string {
	c.brokersMu.Lock()
	defer c.brokersMu.Unlock()
	return c.known
}

// RoundTrip starts from all known brokers. A Transport alone would ask only the given ones for metadata.
func (c *cluster) RoundTrip(ctx context.Context, _ net.Addr, request kafkago.Request) (kafkago.Response, error) {
	return c.transport.RoundTrip(ctx, kafkago.TCP(c.brokers()...), request)
}

// forget drops the metadata and the idle connections. A Transport keeps its metadata through any failure.
func (c *cluster) forget() { c.transport.CloseIdleConnections() }

// finalError is passed on by persist, unreported.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// persist repeats try until it succeeds, and reports how it fares as a part of the cluster's health.
func (c *cluster) persist(ctx context.Context, part string, try func() error) error {
	for delay := time.Duration(0); ctx.Err() == nil; delay = min(max(2*delay, 50*time.Millisecond), time.Second) {
		err := try()
		if ctx.Err() != nil {
			break
		}
		if _, final := errors.AsType[finalError](err); final {
			return err
		}
		if err != nil && (delay == 0 || part == topicPart) { // a leader that stays away must not hold up the others
			c.forget()
		}
		if delay == 0 && hungUp(err) { // brokers close expired logins, so once is no trouble
			continue
		}
		if mistake := c.report(part, err); mistake != nil || err == nil {
			return mistake
		}
		pause(ctx, delay)
	}
	return ctx.Err()
}

// topicLayout is the address of each partition's leader, or "" while it has none.
type topicLayout []string

// leader returns "" also for a partition that is not there.
func (t topicLayout) leader(partition int) string {
	if partition >= len(t) {
		return ""
	}
	return t[partition]
}

func (t topicLayout) partitions() []int {
	all := make([]int, len(t))
	for i := range all {
		all[i] = i
	}
	return all
}

// layout reads the Transport's metadata, which may be seconds old. It creates no topic.
func (c *cluster) layout(ctx context.Context) (topicLayout, error) {
	answer, err := c.askAny(ctx, &metadata.Request{TopicNames: []string{c.topic}})
	if err != nil {
		return nil, err
	}
	meta := answer.(*metadata.Response)
	addrs, known := map[int32]string{}, slices.Clone(c.config.Brokers)
	for _, b := range meta.Brokers {
		addr := net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
		if addrs[b.NodeID] = addr; !slices.Contains(known, addr) {
			known = append(known, addr)
		}
	}
	c.brokersMu.Lock()
	if !slices.Equal(known, c.known) {
		c.known = known
		c.forget()
	}
	c.brokersMu.Unlock()

	topic := meta.Topics[0] // the Transport gives one for each name
	if topic.ErrorCode != 0 {
		return nil, kafkago.Error(topic.ErrorCode)
	}
	if len(topic.Partitions) == 0 {
		return nil, protocol.ErrNoLeader
	}
	layout := make(topicLayout, len(topic.Partitions))
	for i, p := range topic.Partitions { // and sorts these
		layout[i] = addrs[p.LeaderID]
	}
	return layout, nil
}

// check is layout, with proof that a broker answers now.
func (c *cluster) check(ctx context.Context) (topicLayout, error) {
	layout, err := c.layout(ctx) // first, since Kafka allows a second ApiVersions only after the login
	if err != nil {
		return nil, err
	}
	answer, err := c.askAny(ctx, &apiversions.Request{})
	if err != nil {
		return nil, err
	}
	for _, api := range answer.(*apiversions.Response).ApiKeys {
		if api.ApiKey == int16(protocol.Fetch) && api.MaxVersion < oldestFetch {
			return nil, errOldBroker
		}
	}
	return layout, nil
}

// askAny asks a broker picked by chance. Its error names none, so that it reads the same each time.
func (c *cluster) askAny(ctx context.Context, request kafkago.Request) (kafkago.Response, error) {
	answer, err := c.RoundTrip(ctx, nil, request)
	if at, ok := errors.AsType[*brokerError](err); ok {
		err = at.err
	}
	if hungUp(err) {
		err = c.whyHungUp(ctx, err)
	}
	return answer, err
}

// whyHungUp tells a broker that refuses or misses a login from one that is going away.
func (c *cluster) whyHungUp(ctx context.Context, err error) error {
	if c.config.Mechanism != "" { // a Dialer knows at which step it was cut off, and a Transport does not
		conn, refusal := c.config.dialer(ctx).DialContext(ctx, "tcp", c.config.Brokers[0])
		if refusal == nil {
			_ = conn.Close()
		} else if errors.Is(refusal, kafkago.SASLAuthenticationFailed) {
			return refusal
		}
		return err
	}
	// Only a listener with SASL names its mechanisms.
	if answer, failure := c.RoundTrip(ctx, nil, &saslhandshake.Request{Mechanism: "PLAIN"}); failure == nil {
		if code := kafkago.Error(answer.(*saslhandshake.Response).ErrorCode); code == 0 || code == kafkago.UnsupportedSASLMechanism {
			return errLoginNeeded
		}
	}
	return err
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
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
