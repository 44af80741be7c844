package testenv

import (
	"bufio"
	"context"
	"io"
	"net"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"
)

// Proxy stands on loopback in front of a Redis, and may rewrite its replies.
type Proxy struct {
	lifetime context.Context //nolint:containedctx // Each era ends with it.
	listener net.Listener
	rewrite  func(line string) string

	mu     sync.Mutex
	target string
	// era ends when the connections that are open are to be cut.
	era context.Context //nolint:containedctx // It is the lifetime of those connections.
	cut context.CancelFunc
}

// StartProxy serves until the test ends. Each line of a reply goes through rewrite, unless that is nil.
func StartProxy(t testing.TB, target string, rewrite func(line string) string) *Proxy {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	lifetime, end := context.WithCancel(context.Background())
	p := &Proxy{lifetime: lifetime, listener: listener, rewrite: rewrite, target: target}
	p.era, p.cut = context.WithCancel(lifetime)
	var accepting, serving sync.WaitGroup
	accepting.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			serving.Go(func() { p.serve(client) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		accepting.Wait()
		end()
		serving.Wait()
	})
	return p
}

// Addr returns the proxy's host:port.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Reset cuts every connection, and sends later ones to target.
func (p *Proxy) Reset(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
	p.target = target
	p.era, p.cut = context.WithCancel(p.lifetime)
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	p.mu.Lock()
	era, target := p.era, p.target
	p.mu.Unlock()
	server, err := new(net.Dialer).DialContext(era, "tcp", target)
	if err != nil {
		return
	}
	defer context.AfterFunc(era, func() { _ = client.Close() })()
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	for in, out := bufio.NewReader(server), bufio.NewWriter(client); ; {
		line, err := in.ReadString('\n')
		if p.rewrite != nil {
			line = p.rewrite(line)
		}
		_, _ = out.WriteString(line) // Flush reports it
		if in.Buffered() == 0 && out.Flush() != nil || err != nil {
			return
		}
	}
}

// ShiftStamps returns a rewrite that moves the stamp of each MONITOR line, by whole seconds.
func ShiftStamps(skew func() time.Duration) func(line string) string {
	stamp := regexp.MustCompile(`^\+(\d{10})\.`)
	return func(line string) string {
		m := stamp.FindStringSubmatch(line)
		if m == nil {
			return line
		}
		seconds, _ := strconv.Atoi(m[1])
		return "+" + strconv.Itoa(seconds+int(skew().Seconds())) + "." + line[len(m[0]):]
	}
}
