// Package testenv gives tests real servers and tools. A missing one fails the test; it never skips.
package testenv

import (
	"cmp"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/drover/drover/internal/redisserver"
)

const pollInterval = 5 * time.Millisecond

// Redis starts a private server with the given extra settings, and stops it when the test ends.
// DROVER_TEST_REDIS names another binary than the redis-server on PATH.
func Redis(t testing.TB, args ...string) *redisserver.Server {
	t.Helper()
	return start(t, redisserver.Options{Args: args})
}

func start(t testing.TB, opts redisserver.Options) *redisserver.Server {
	t.Helper()
	opts.Binary = Tool(t, cmp.Or(os.Getenv("DROVER_TEST_REDIS"), "redis-server"))
	server, err := redisserver.Start(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Stop)
	return server
}

// Client returns a client for host:port or a Redis URL, and closes it when the test ends. Each of
// its connections starts with one HELLO, and sends nothing else unasked.
func Client(t testing.TB, addr string) *redis.Client {
	t.Helper()
	opts := &redis.Options{Addr: addr}
	if strings.Contains(addr, "://") {
		var err error
		if opts, err = redis.ParseURL(addr); err != nil {
			t.Fatal(err)
		}
	}
	opts.DisableIdentity = true
	opts.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	client := redis.NewClient(opts)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// Eventually waits until cond holds, and fails the test if it does not within timeout.
func Eventually(t testing.TB, timeout time.Duration, what string, cond func() bool) {
	t.Helper()
	deadline := time.Now().Add(timeout)
	for !cond() {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for: %s", timeout, what)
		}
		time.Sleep(pollInterval)
	}
}

// Tool returns the path of a program that the test needs.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		t.Fatalf("%v\nInstall %s and put it on PATH. On Debian and Ubuntu, `make tools` does that.", err, name)
	}
	return path
}
