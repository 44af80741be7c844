package testenv

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

const kafkaTimeout = 20 * time.Second

// KafkaOptions describe a broker.
type KafkaOptions struct {
	Topics         map[string]int32 // the number of partitions of each
	Mechanism      string           // "", "plain", "scram-sha-256" or "scram-sha-512"
	User, Password string
	TLS            bool
	Extra          []kfake.Opt
}

// KafkaBroker is a kfake broker in this process. Its helpers use franz-go, so that what drover
// writes and reads is checked by another client than its own.
type KafkaBroker struct {
	Cluster *kfake.Cluster

	t      testing.TB
	gate   *gate // of the first broker
	caFile string
	tls    *tls.Config
	client []kgo.Opt
	writer func() *kgo.Client
}

// KafkaMessage is a message in a topic.
type KafkaMessage struct {
	Partition  int
	Key, Value []byte
}

// Kafka starts a private broker, and stops it when the test ends. It takes messages of up to 64 MiB.
func Kafka(t testing.TB, o KafkaOptions) *KafkaBroker {
	t.Helper()
	b := &KafkaBroker{t: t}
	var serverTLS *tls.Config
	opts := []kfake.Opt{
		kfake.NumBrokers(1),
		kfake.BrokerConfigs(map[string]string{"message.max.bytes": "67108864"}),
		kfake.ListenFn(func(_, _ string) (net.Listener, error) {
			g := &gate{accepted: make(chan net.Conn), closed: make(chan struct{})}
			if b.gate == nil {
				b.gate = g
			}
			var listener net.Listener = g
			if o.TLS {
				listener = tls.NewListener(listener, serverTLS)
			}
			if o.Mechanism != "" {
				listener = strictLogins{listener}
			}
			return listener, g.open("127.0.0.1:0")
		}),
	}
	for topic, partitions := range o.Topics {
		opts = append(opts, kfake.SeedTopics(partitions, topic))
	}
	if o.TLS {
		serverTLS = b.certify()
		b.client = append(b.client, kgo.DialTLSConfig(b.tls))
	}
	if o.Mechanism != "" {
		opts = append(opts, kfake.EnableSASL(), kfake.Superuser(strings.ToUpper(o.Mechanism), o.User, o.Password))
		login := plain.Auth{User: o.User, Pass: o.Password}.AsMechanism()
		switch auth := (scram.Auth{User: o.User, Pass: o.Password}); o.Mechanism {
		case "scram-sha-256":
			login = auth.AsSha256Mechanism()
		case "scram-sha-512":
			login = auth.AsSha512Mechanism()
		}
		b.client = append(b.client, kgo.SASL(login))
	}
	var err error
	if b.Cluster, err = kfake.NewCluster(append(opts, o.Extra...)...); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Cluster.Close)
	b.writer = sync.OnceValue(func() *kgo.Client { return b.Client(kgo.ProducerBatchCompression(kgo.NoCompression())) })
	return b
}

// certify borrows httptest's certificate, which is good for 127.0.0.1 and example.com.
func (b *KafkaBroker) certify() *tls.Config {
	server := httptest.NewTLSServer(nil)
	server.Close()
	b.tls = &tls.Config{RootCAs: x509.NewCertPool()}
	b.tls.RootCAs.AddCert(server.Certificate())
	b.caFile = filepath.Join(b.t.TempDir(), "ca.pem")
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	if err := os.WriteFile(b.caFile, text, 0o600); err != nil {
		b.t.Fatal(err)
	}
	return &tls.Config{Certificates: server.TLS.Certificates}
}

// Addr returns the broker's host:port.
func (b *KafkaBroker) Addr() string { return b.gate.addr.String() }

// CAFile returns the path of the certificate to trust, or "" without TLS.
func (b *KafkaBroker) CAFile() string { return b.caFile }

// TLS returns client settings that trust the broker, or nil without TLS.
func (b *KafkaBroker) TLS() *tls.Config { return b.tls }

// Stop cuts every connection and refuses new ones.
func (b *KafkaBroker) Stop() { b.gate.shut() }

// Start brings a stopped broker back, on the same port and with its data.
func (b *KafkaBroker) Start() {
	b.t.Helper()
	Eventually(b.t, kafkaTimeout, "the broker's port to be free", func() bool { return b.gate.open(b.Addr()) == nil })
}

// Client returns a client that is logged in, and closes it when the test ends.
func (b *KafkaBroker) Client(opts ...kgo.Opt) *kgo.Client {
	b.t.Helper()
	all := append([]kgo.Opt{
		kgo.SeedBrokers(b.Addr()), kgo.DisableIdempotentWrite(), kgo.ProducerLinger(0),
		kgo.ProducerBatchMaxBytes(64 << 20), kgo.MetadataMinAge(10 * time.Millisecond),
	}, b.client...)
	client, err := kgo.NewClient(append(all, opts...)...)
	if err != nil {
		b.t.Fatal(err)
	}
	b.t.Cleanup(client.Close)
	return client
}

// Produce writes one message, to the partition that Murmur2 gives its key.
func (b *KafkaBroker) Produce(topic string, key, value []byte) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.t.Context(), kafkaTimeout)
	defer cancel()
	if err := b.writer().ProduceSync(ctx, &kgo.Record{Topic: topic, Key: key, Value: value}).FirstErr(); err != nil {
		b.t.Fatalf("writing to %s: %v", topic, err)
	}
}

// Messages returns all that a topic holds, each partition's messages in their order.
func (b *KafkaBroker) Messages(topic string) []KafkaMessage {
	b.t.Helper()
	var held int64
	for _, p := range b.Cluster.PartitionInfos(topic) {
		held += p.HighWatermark - p.LogStartOffset
	}
	if held == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(b.t.Context(), kafkaTimeout)
	defer cancel()
	client := b.Client(kgo.ConsumeTopics(topic), kgo.FetchMaxWait(50*time.Millisecond))
	defer client.Close()
	var messages []KafkaMessage
	for int64(len(messages)) < held {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			b.t.Fatalf("reading %s: %v", topic, err)
		}
		fetches.EachRecord(func(r *kgo.Record) {
			messages = append(messages, KafkaMessage{int(r.Partition), r.Key, r.Value})
		})
	}
	return messages
}

// gate is a listener whose port can be shut and opened again, unknown to the server behind it.
type gate struct {
	addr     net.Addr
	accepted chan net.Conn
	closed   chan struct{}
	shut     func()
	once     sync.Once
}

func (g *gate) open(addr string) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	if g.addr == nil {
		g.addr = listener.Addr()
	}
	done := make(chan struct{})
	g.shut = func() {
		_ = listener.Close()
		<-done
	}
	go func() {
		defer close(done)
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			defer conn.Close() // all of them, when the port is shut
			select {
			case g.accepted <- conn:
			case <-g.closed:
			}
		}
	}()
	return nil
}

func (g *gate) Accept() (net.Conn, error) {
	select {
	case conn := <-g.accepted:
		return conn, nil
	case <-g.closed:
		return nil, net.ErrClosed
	}
}

func (g *gate) Close() error {
	g.once.Do(func() { close(g.closed) })
	g.shut()
	return nil
}

func (g *gate) Addr() net.Addr { return g.addr }

// KafkaMock starts librdkafka's mock broker inside kcat, and returns its host:port. The mock makes
// a topic of four partitions for any name it is asked about, and takes seconds to form a group.
func KafkaMock(t testing.TB) string {
	t.Helper()
	// The mock's address replaces the one that kcat insists on. It lives while stdin is open.
	cmd := exec.CommandContext(t.Context(), Tool(t, "kcat"), "-P", "-b", "127.0.0.1:1", "-X", "test.mock.num.brokers=1", "-t", "hold")
	if _, err := cmd.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	stderr, err := cmd.StderrPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	giveUp := time.AfterFunc(kafkaTimeout, func() { _ = cmd.Process.Kill() })
	defer giveUp.Stop()

	announcement := regexp.MustCompile(`replaced with (127\.0\.0\.1:\d+)`)
	var said []string
	for lines := bufio.NewScanner(stderr); lines.Scan(); said = append(said, lines.Text()) {
		if m := announcement.FindStringSubmatch(lines.Text()); m != nil {
			go func() { _, _ = io.Copy(io.Discard, stderr) }()
			return m[1]
		}
	}
	t.Fatalf("kcat did not name its mock broker: %q", said)
	return ""
}
