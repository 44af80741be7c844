package redisserver

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

func start(t *testing.T, args ...string) *Server {
	t.Helper()
	s, err := Start(t.Context(), Options{Binary: os.Getenv("DROVER_TEST_REDIS"), Args: args})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Stop)
	return s
}

func TestRestartGivesAnEmptyServerOnTheSamePort(t *testing.T) {
	s := start(t, "--requirepass", "secret")
	client := redis.NewClient(&redis.Options{Addr: s.Addr(), Password: "secret"})
	defer client.Close()
	if err := client.Set(t.Context(), "k", "v", 0).Err(); err != nil {
		t.Fatal(err)
	}
	if err := s.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := client.Get(t.Context(), "k").Err(); !errors.Is(err, redis.Nil) {
		t.Errorf("GET after a restart: %v, want no such key", err)
	}
}

func TestStopLeavesNothing(t *testing.T) {
	s := start(t)
	dir := s.process.cmd.Dir
	s.Stop()
	if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("directory after Stop: %v", err)
	}
	if conn, err := net.Dial("tcp", s.Addr()); err == nil {
		conn.Close()
		t.Error("the port still answers")
	}
}

func TestAnotherRedisOnThePortIsNotTakenForOurs(t *testing.T) {
	other := start(t)
	loser := &Server{binary: other.binary, port: other.port}
	if _, err := loser.launch(t.Context()); !errors.Is(err, errPortTaken) {
		t.Errorf("launch = %v, want %v", err, errPortTaken)
	}
}

func TestStartNamesTheCause(t *testing.T) {
	if _, err := Start(t.Context(), Options{Binary: "no-such-redis"}); !errors.Is(err, exec.ErrNotFound) {
		t.Errorf("missing binary: %v", err)
	}
	_, err := Start(t.Context(), Options{Binary: os.Getenv("DROVER_TEST_REDIS"), Args: []string{"--maxmemory", "plenty"}})
	if err == nil || !strings.Contains(err.Error(), "plenty") {
		t.Errorf("bad setting: %v", err)
	}
}
