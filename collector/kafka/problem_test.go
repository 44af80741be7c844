package kafka

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/internal/testenv"
)

const wirePassword = "s3cret-right"

func fixedPassword(p string) func() (string, error) {
	return func() (string, error) { return p, nil }
}

func brokerWithLogin(t *testing.T, mechanism string, secure bool, extra ...kfake.Opt) (*testenv.KafkaBroker, Config) {
	t.Helper()
	b := testenv.Kafka(t, testenv.KafkaOptions{
		Topics: map[string]int32{wireTopic: 1}, TLS: secure, Mechanism: mechanism, User: "watcher", Password: wirePassword, Extra: extra,
	})
	return b, Config{Brokers: []string{b.Addr()}, TLS: b.TLS(), Mechanism: mechanism, User: "watcher", Password: fixedPassword(wirePassword)}
}

func TestEachMechanismWorksOnBothEndsWithAndWithoutTLS(t *testing.T) {
	t.Parallel()
	for _, mechanism := range []string{"", "plain", "scram-sha-256", "scram-sha-512"} {
		for _, secure := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s,tls=%t", mechanism, secure), func(t *testing.T) {
				t.Parallel()
				b, c := brokerWithLogin(t, mechanism, secure)
				member, tail := listen(t, c, consumeWire), listen(t, c, tailWire)
				p, _ := startProducer(t, c, 1<<20)
				p.Send(numberedRecord("k", 1))
				member.expect(t, "1")
				tail.expect(t, "1")
				if got := storedValues(b); len(got) != 1 {
					t.Errorf("stored %q", got)
				}
			})
		}
	}
}

// The tests of logins prove little unless the broker is as strict as Apache Kafka.
func TestTheBrokerHangsUpOnASecondApiVersionsBeforeTheLogin(t *testing.T) {
	t.Parallel()
	for _, secure := range []bool{false, true} {
		b, _ := brokerWithLogin(t, "plain", secure)
		conn, err := (&kafkago.Dialer{TLS: b.TLS()}).DialContext(t.Context(), "tcp", b.Addr())
		if err != nil {
			t.Fatal(err)
		}
		_, first := conn.ApiVersions()
		if _, second := conn.ApiVersions(); first != nil || !hungUp(second) {
			t.Errorf("TLS %t: got %v and then %v", secure, first, second)
		}
		conn.Close()
	}
}

func TestMistakesAtTheStartAreErrorsThatNameTheRemedy(t *testing.T) {
	t.Parallel()
	b, good := brokerWithLogin(t, "scram-sha-256", true, kfake.AllowAutoTopicCreation(), kfake.EnableACLs(), kfake.User("PLAIN", "guest", wirePassword))
	for name, c := range map[string]struct {
		change func(c *Config, topic *string)
		want   []string
	}{
		"missing topic":  {func(_ *Config, topic *string) { *topic = "absent" }, []string{`"absent"`, "create it"}},
		"wrong password": {func(c *Config, _ *string) { c.Password = fixedPassword("s3cret-wrong") }, []string{`"watcher"`, "scram-sha-256", "--kafka.password-file"}},
		"odd password":   {func(c *Config, _ *string) { c.Password = fixedPassword("s3cret\a") }, []string{`"watcher"`, "SCRAM forbids"}},
		"no password": {func(c *Config, _ *string) {
			c.Password = func() (string, error) { return "", os.ErrNotExist }
		}, []string{"does not exist", "--kafka.password-file"}},
		"wrong mechanism":   {func(c *Config, _ *string) { c.Mechanism = "plain" }, []string{`"watcher"`, "plain", "--kafka.sasl-mechanism"}},
		"unknown mechanism": {func(c *Config, _ *string) { c.Mechanism = "gssapi" }, []string{"gssapi", "--kafka.sasl-mechanism"}},
		"no login":          {func(c *Config, _ *string) { c.Mechanism = "" }, []string{b.Addr(), "wants a login"}},
		"denied":            {func(c *Config, _ *string) { c.Mechanism, c.User = "plain", "guest" }, []string{`"guest"`, wireTopic, "grant"}},
		"untrusted":         {func(c *Config, _ *string) { c.TLS = &tls.Config{} }, []string{b.Addr(), "--kafka.tls-ca-file"}},
		"no port":           {func(c *Config, _ *string) { c.Brokers = []string{"127.0.0.1"} }, []string{"host:port"}},
	} {
		t.Run(name, func(t *testing.T) {
			config, topic := good, wireTopic
			c.change(&config, &topic)
			ctx, cancel := context.WithTimeout(t.Context(), wirePatience/3)
			defer cancel()
			for _, err := range []error{
				NewProducer(config, topic, 1<<20).Run(ctx), Consume(ctx, config, topic, "readers", Handler{}), Tail(ctx, config, topic, Handler{}),
			} {
				for _, want := range c.want {
					if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
						t.Fatalf("got %v, want %q and no password", err, want)
					}
				}
			}
		})
	}
	if b.Cluster.TopicInfo("absent") != nil {
		t.Error("the missing topic was created")
	}
}

// kfake hangs up on a wrong password, and Apache Kafka answers with an error.
func TestALoginThatIsRefusedInWordsIsAnErrorAtTheStart(t *testing.T) {
	t.Parallel()
	b, c := brokerWithLogin(t, "plain", false)
	b.Cluster.ControlKey(kmsg.SASLAuthenticate.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		b.Cluster.KeepControl()
		answer := r.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		answer.ErrorCode, answer.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("Authentication failed")
		return answer, nil, true
	})
	ctx, cancel := context.WithTimeout(t.Context(), wirePatience)
	defer cancel()
	if err := tailWire(ctx, c, Handler{}); err == nil || !strings.Contains(err.Error(), `refused the login of user "watcher"`) {
		t.Errorf("got %v", err)
	}
}

func TestTheWrongListenerIsNamed(t *testing.T) {
	t.Parallel()
	b, c := brokerWithLogin(t, "", true)
	c.TLS = nil
	p := NewProducer(c, wireTopic, 1<<20)
	inBackground(t, p.Run)
	soon(t, "a hint at TLS", func() bool { return strings.Contains(p.Status().Problem, "--kafka.tls") })

	server := httptest.NewTLSServer(nil) // for its certificate
	server.Close()
	_, c = wireBroker(t, 1, kfake.TLS(&tls.Config{Certificates: server.TLS.Certificates, ClientAuth: tls.RequireAnyClientCert}))
	c.TLS = b.TLS().Clone()
	ctx, cancel := context.WithTimeout(t.Context(), wirePatience/3)
	defer cancel()
	if err := tailWire(ctx, c, Handler{}); err == nil || !strings.Contains(err.Error(), "--kafka.tls-cert-file") {
		t.Errorf("got %v, want a hint at the client's certificate", err)
	}
	c.TLS.Certificates = server.TLS.Certificates
	listen(t, c, tailWire)
}

func TestDeniedReadingIsAnErrorAtTheStart(t *testing.T) {
	t.Parallel()
	b, c := wireBroker(t, 1)
	b.Cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.JoinGroup}, Err: kerr.GroupAuthorizationFailed, Count: -1})
	b.Cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	ctx, cancel := context.WithTimeout(t.Context(), wirePatience)
	defer cancel()
	for want, read := range map[string]readFunc{`group "readers"`: consumeWire, `topic "carried"`: tailWire} {
		if err := read(ctx, c, Handler{}); err == nil || !strings.Contains(err.Error(), "access to "+want) {
			t.Errorf("got %v, want it to name %s", err, want)
		}
	}
}

func TestALoginThatFailsLaterIsLoggedOnceAndRetriedWithTheNewPassword(t *testing.T) {
	t.Parallel()
	b, c := brokerWithLogin(t, "plain", true)
	var log bytes.Buffer
	var wrong atomic.Bool
	var tries atomic.Int32
	c.Logger = slog.New(slog.NewTextHandler(&log, nil))
	c.Password = func() (string, error) {
		if wrong.Load() {
			tries.Add(1)
			return "s3cret-old", nil
		}
		return wirePassword, nil
	}
	p, stop := startProducer(t, c, 1<<20)
	wrong.Store(true)
	b.Stop()
	b.Start()
	p.Send(numberedRecord("k", 1))
	soon(t, "several refusals", func() bool { return tries.Load() > 8 })
	wrong.Store(false)
	flushWire(t, p)
	stop()
	if text := log.String(); strings.Count(text, "refused the login") != 1 || !strings.Contains(text, "works again") || strings.Contains(text, "s3cret") {
		t.Errorf("log:\n%s", text)
	}
}

func TestReadersWaitForABrokerThatIsAwayAtTheStart(t *testing.T) {
	bothReaders(t, func(t *testing.T, read readFunc) {
		b, c := wireBroker(t, 1)
		b.Stop()
		l := &listener{}
		inBackground(t, func(ctx context.Context) error { return read(ctx, c, l.handler()) })
		soon(t, "a problem", func() bool { return strings.Contains(l.now().problem, "--kafka.brokers") })
		b.Start()
		soon(t, "an assignment", func() bool { return l.now().generations > 0 && l.now().problem == "" })
	})
}

func TestStoppingWhileABrokerIsSilentIsNoProblem(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	c := Config{Brokers: []string{silent.Addr().String()}}
	l := &listener{}
	stop := inBackground(t, func(ctx context.Context) error { return consumeWire(ctx, c, l.handler()) })
	conn, err := silent.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if stop(); l.now().problem != "" {
		t.Errorf("stopping was reported as %q", l.now().problem)
	}
}
