// Package redisserver runs a private Redis for the demo, tests and benchmarks: on a free loopback
// port, in a temporary directory, with nothing saved.
package redisserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"strconv"
	"sync"
	"time"
)

const (
	host         = "127.0.0.1"
	startTimeout = 30 * time.Second
	portAttempts = 20
	portPause    = 50 * time.Millisecond
)

var errPortTaken = errors.New("another program took the port")

// Options say what to start.
type Options struct {
	// Binary is a path, or a name on PATH. The default is redis-server.
	Binary string
	// Args are further settings, such as "--maxmemory", "10mb". The port and the log are not theirs to set.
	Args []string
	// Cluster starts a cluster node that knows no other, and Sentinel a Sentinel that monitors nothing.
	Cluster, Sentinel bool
}

// Server is a Redis process that this package started. It is safe for concurrent use.
type Server struct {
	binary string
	args   []string
	port   int
	// busPort is where a cluster node talks to the others, and zero for any other server.
	busPort  int
	sentinel bool

	mu      sync.Mutex
	process *process // nil while stopped
}

// Start returns once the server accepts connections. ctx bounds only the start: the server runs
// until Stop or, on Linux, until this program ends. If the binary is not on PATH, the error wraps
// exec.ErrNotFound.
func Start(ctx context.Context, opts Options) (*Server, error) {
	binary, err := exec.LookPath(cmp.Or(opts.Binary, "redis-server"))
	if err != nil {
		return nil, fmt.Errorf("start Redis: %w", err)
	}
	s := &Server{binary: binary, args: opts.Args, sentinel: opts.Sentinel}
	for range portAttempts {
		if s.port, err = freePort(ctx); err != nil {
			break
		}
		if opts.Cluster {
			if s.busPort, err = freePort(ctx); err != nil {
				break
			}
		}
		if s.process, err = s.launch(ctx); !errors.Is(err, errPortTaken) {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("start Redis: %w", err)
	}
	return s, nil
}

// Addr returns the server's host:port. It stays the same after Restart.
func (s *Server) Addr() string { return net.JoinHostPort(host, strconv.Itoa(s.port)) }

// BusPort returns the port of a cluster node's bus.
func (s *Server) BusPort() int { return s.busPort }

// PID returns the server's process id, or 0 while it is stopped.
func (s *Server) PID() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process == nil {
		return 0
	}
	return s.process.cmd.Process.Pid
}

// Stop kills the server, waits for it and removes its directory. A second Stop does nothing.
func (s *Server) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop()
}

// Restart stops the server if it is running, and starts an empty one on the same port.
func (s *Server) Restart(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop()
	var err error
	for range portAttempts {
		if s.process, err = s.launch(ctx); !errors.Is(err, errPortTaken) {
			break
		}
		// The kernel may have lent the port to an outgoing connection for a moment.
		time.Sleep(portPause)
	}
	if err != nil {
		return fmt.Errorf("restart Redis on %s: %w", s.Addr(), err)
	}
	return nil
}

func (s *Server) stop() {
	if s.process != nil {
		s.process.kill()
		s.process = nil
	}
}

func freePort(ctx context.Context) (int, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}
