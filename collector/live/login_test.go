package live

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/redisserver"
	"github.com/drover/drover/internal/testenv"
)

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func tempFile(t *testing.T, text string) string {
	t.Helper()
	return writeFile(t, filepath.Join(t.TempDir(), "file"), text)
}

type certificate struct {
	*x509.Certificate
	key               ed25519.PrivateKey
	certFile, keyFile string
}

// issue makes a certificate for name or, with no issuer, an authority.
func issue(t *testing.T, name string, issuer *certificate) *certificate {
	t.Helper()
	public, key, _ := ed25519.GenerateKey(nil)
	c := &certificate{key: key, Certificate: &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, IsCA: issuer == nil, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}}
	if issuer == nil {
		issuer = c
	}
	der, err := x509.CreateCertificate(rand.Reader, c.Certificate, issuer.Certificate, public, issuer.key)
	if err != nil {
		t.Fatal(err)
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	c.certFile = tempFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	c.keyFile = tempFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})))
	return c
}

// tlsServer returns a server, its address for TLS, and what it takes to connect there.
func tlsServer(t *testing.T, args ...string) (*redisserver.Server, string, Credentials) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	addr := listener.Addr().String()
	_, port, _ := net.SplitHostPort(addr)
	ca := issue(t, "ca.test", nil)
	host, user := issue(t, "cache.test", ca), issue(t, "drover.test", ca)
	listener.Close()
	server := testenv.Redis(t, append(args, "--tls-port", port, "--tls-cert-file", host.certFile, "--tls-key-file", host.keyFile,
		"--tls-ca-cert-file", ca.certFile, "--"+notifySetting, "Emxe")...)
	return server, addr, Credentials{CAFile: ca.certFile, CertFile: user.certFile, KeyFile: user.keyFile, ServerName: "cache.test"}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	server, addr, good := tlsServer(t)
	for want, spoil := range map[string]func(*Credentials){
		"--redis.tls-ca-file":     func(c *Credentials) { c.CAFile = issue(t, "other.test", nil).certFile },
		"--redis.tls-server-name": func(c *Credentials) { c.ServerName = "other.test" },
		"--redis.tls-cert-file":   func(c *Credentials) { c.CertFile, c.KeyFile = "", "" },
		"rediss://":               func(c *Credentials) { *c = Credentials{} },
		"and its key":             func(c *Credentials) { c.KeyFile = issue(t, "other.test", nil).keyFile },
		"holds no certificate":    func(c *Credentials) { c.CAFile = c.KeyFile },
	} {
		bad := good
		spoil(&bad)
		if got := runOnce(t, newSource(t, Options{Addr: addr, Login: bad.Login, FailFast: true})); !strings.Contains(got, want) {
			t.Errorf("error %q, want %q", got, want)
		}
	}

	var watchers []*watcher
	for _, addr := range []string{addr, "rediss://" + addr, "redis://" + server.Addr()} {
		watchers = append(watchers, watch(t, Options{Addr: addr, Login: good.Login}))
		watchers[len(watchers)-1].up()
	}
	seeOnlyTheirMiss(t, server.Addr(), watchers...)

	late := good
	late.CAFile = issue(t, "old.test", nil).certFile
	w := watch(t, Options{Addr: addr, Login: late.Login})
	w.await("distrust", func(s seen) bool { return strings.Contains(s.state.Problem, "unknown authority") })
	renewed, err := os.ReadFile(good.CAFile)
	if err != nil {
		t.Fatal(err)
	}
	writeFile(t, late.CAFile, "\ufeff"+strings.ReplaceAll(string(renewed), "\n", "\r\n"))
	w.up()
}

func TestTheURLWins(t *testing.T) {
	login := Credentials{User: "flag", Password: "variable", PasswordFile: tempFile(t, "\ufeff fi le \r\n\r\n")}.Login
	for addr, want := range map[string][2]string{
		"cache":                {"flag", " fi le "},
		"redis://url@cache":    {"url", " fi le "},
		"redis://:own@cache":   {"flag", "own"},
		"rediss://url:own@c:1": {"url", "own"},
	} {
		server, err := newSource(t, Options{Addr: addr, Login: login}).connectOptions()
		if got := [2]string{server.Username, server.Password}; err != nil || got != want {
			t.Errorf("%s: %q, %v; want %q", addr, got, err, want)
		}
	}
	for _, text := range []string{"", "\n", "watcher\n" + password + "\n"} {
		if err := (Credentials{PasswordFile: tempFile(t, text)}).Check(); err == nil || strings.Contains(err.Error(), password) {
			t.Errorf("a file of %q: error %v", text, err)
		}
	}
}

func TestPasswordRotation(t *testing.T) {
	t.Parallel()
	const next = "correct-horse"
	server := testenv.Redis(t, append(watcherACL(leastACL), "--"+notifySetting, "Emxe")...)
	file := tempFile(t, password+"\r\n")
	w := watch(t, Options{Addr: server.Addr(), Login: Credentials{User: "watcher", PasswordFile: file}.Login})
	w.up()
	must(t, testenv.Client(t, server.Addr()).Do(t.Context(), "ACL", "SETUSER", "watcher", "resetpass", ">"+next))
	must(t, testenv.Client(t, server.Addr()).Do(t.Context(), "CLIENT", "KILL", "USER", "watcher"))
	w.await("the refusal", func(s seen) bool { return strings.Contains(s.state.Problem, "--redis.password-file") })
	writeFile(t, file, next+"\n")
	w.up()
	if s := seeOnlyTheirMiss(t, server.Addr(), w); strings.Contains(s.log, password) || strings.Contains(s.log, next) {
		t.Errorf("a password is in the log:\n%s", s.log)
	}
}

func TestIPv6(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--bind", "127.0.0.1", "::1", "--"+notifySetting, "Emxe")
	_, port, _ := net.SplitHostPort(server.Addr())
	addr := net.JoinHostPort("::1", port)
	w := watch(t, Options{Addr: addr})
	w.up()
	seeOnlyTheirMiss(t, addr, w)
}
