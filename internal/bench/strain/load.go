// Package strain puts a Redis under load with the drover program beside it, for the benchmarks
// and the tests of cost and harm.
package strain

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	absentIDs    = 1 << 20
	maxLatencies = 1 << 16 // kept for each connection
)

// Load is GETs and SETs of the keys item:N, chosen evenly. It speaks the protocol itself, as a
// client library takes more CPU than Redis does and so cannot saturate it from one core.
type Load struct {
	Connections, Pipeline int
	Keys, ValueSize       int
	// Writes is the share of the commands that are SETs, and Misses that of the GETs that ask for
	// an absent key.
	Writes, Misses float64
	// Rate is in commands a second. At zero they go as fast as they are answered.
	Rate float64
}

// Result is what a Load did.
type Result struct {
	Commands uint64
	// Refused counts the commands that were answered with an error.
	Refused uint64
	// P99 is of the time that a whole pipeline took.
	P99 time.Duration
}

// Fill stores every key.
func (l Load) Fill(ctx context.Context, addr string) error {
	c, err := l.dial(ctx, addr)
	if err != nil {
		return err
	}
	defer c.Close()
	for id := range l.Keys {
		if c.set(id); len(c.out) > 1<<16 || id == l.Keys-1 {
			if err := c.exchange(); err != nil {
				return err
			}
		}
	}
	if c.refused > 0 {
		return fmt.Errorf("%d of %d keys were refused", c.refused, l.Keys)
	}
	return nil
}

// Run sends commands until ctx ends, and waits for the answers to those it has sent.
func (l Load) Run(ctx context.Context, addr string) (Result, error) {
	var (
		group     errgroup.Group
		mu        sync.Mutex
		result    Result
		latencies []time.Duration
	)
	for n := range l.Connections {
		group.Go(func() error {
			c, err := l.dial(context.WithoutCancel(ctx), addr)
			if err != nil {
				return err
			}
			defer c.Close()
			took, err := l.drive(ctx, c, n)
			mu.Lock()
			defer mu.Unlock()
			result.Commands, result.Refused = result.Commands+c.answered, result.Refused+c.refused
			latencies = append(latencies, took...)
			return err
		})
	}
	err := group.Wait()
	if slices.Sort(latencies); len(latencies) > 0 {
		result.P99 = latencies[len(latencies)*99/100]
	}
	return result, err
}

func (l Load) drive(ctx context.Context, c *client, n int) (latencies []time.Duration, err error) {
	rng, start := rand.New(rand.NewPCG(uint64(n), 1)), time.Now()
	for round := n; ; round += l.Connections {
		if l.Rate > 0 {
			due := time.Duration(float64(round*l.Pipeline) / l.Rate * float64(time.Second))
			time.Sleep(due - time.Since(start))
		}
		if ctx.Err() != nil {
			return latencies, nil //nolint:nilerr // that is how a load ends
		}
		for range l.Pipeline {
			switch {
			case rng.Float64() < l.Writes:
				c.set(rng.IntN(l.Keys))
			case rng.Float64() < l.Misses:
				c.get(l.Keys + rng.IntN(absentIDs))
			default:
				c.get(rng.IntN(l.Keys))
			}
		}
		sent := time.Now()
		if err := c.exchange(); err != nil {
			return latencies, err
		}
		if len(latencies) < maxLatencies {
			latencies = append(latencies, time.Since(sent))
		}
	}
}

type client struct {
	net.Conn
	in                *bufio.Reader
	value, out        []byte
	queued            int
	answered, refused uint64
}

func (l Load) dial(ctx context.Context, addr string) (*client, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	value := fmt.Appendf(nil, "$%d\r\n%s\r\n", l.ValueSize, bytes.Repeat([]byte("v"), l.ValueSize))
	return &client{Conn: conn, in: bufio.NewReaderSize(conn, 1<<16), value: value}, nil
}

func (c *client) get(id int) { c.queue("*2\r\n$3\r\nGET\r\n", id) }

func (c *client) set(id int) {
	c.queue("*3\r\n$3\r\nSET\r\n", id)
	c.out = append(c.out, c.value...)
}

func (c *client) queue(command string, id int) {
	const firstID = 10_000_000 // so that every key has the same length
	c.out = append(append(c.out, command...), "$13\r\nitem:"...)
	c.out = append(strconv.AppendInt(c.out, int64(firstID+id), 10), "\r\n"...)
	c.queued++
}

func (c *client) exchange() error {
	if _, err := c.Write(c.out); err != nil {
		return err
	}
	for c.out = c.out[:0]; c.queued > 0; c.queued-- {
		line, err := c.in.ReadSlice('\n')
		if err != nil {
			return err
		}
		if c.answered++; line[0] == '-' {
			c.refused++
		} else if line[0] == '$' && line[1] != '-' {
			if _, err := c.in.Discard(len(c.value) - len(line)); err != nil {
				return err
			}
		}
	}
	return nil
}
