// Command shop plays the demo's round over and over on the Redis that it is given, and writes keys there.
package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/internal/demo"
	"github.com/drover/drover/internal/shop"
)

func main() { os.Exit(execute(os.Args[1:])) }

func execute(args []string) int {
	if len(args) != 1 || !isAddr(args[0]) {
		fmt.Fprintln(os.Stderr, "usage: shop HOST:PORT\nThe shop overwrites keys, so give it a Redis of its own.")
		return 2
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := play(ctx, args[0]); ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, "shop:", err)
		return 1
	}
	return 0
}

func isAddr(s string) bool {
	_, _, err := net.SplitHostPort(s)
	return err == nil
}

// play returns only on an error, or when ctx ends.
func play(ctx context.Context, addr string) error {
	s, err := shop.Open(ctx, shop.Options{Addr: addr, Hosts: 6, Seed: 1})
	if err != nil {
		return err
	}
	defer s.Close()
	for {
		round, ctx := errgroup.WithContext(ctx)
		round.Go(func() error { return demo.Narrate(ctx, func(text string) { fmt.Println(text) }) })
		round.Go(func() error { return demo.Round(ctx, s) })
		if err := round.Wait(); err != nil {
			return err
		}
	}
}
