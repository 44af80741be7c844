// Command record plays one round of the demo on a private Redis, and saves what a watcher sees of it.
package main

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/internal/demo"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: record FILE")
		os.Exit(2)
	}
	if err := record(context.Background(), os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "record:", err)
		os.Exit(1)
	}
}

func record(ctx context.Context, path string) error {
	stage, err := demo.NewStage(ctx)
	if err != nil {
		return err
	}
	defer stage.Close()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", stage.Addr())
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, "MONITOR\r\nPSUBSCRIBE __keyevent@*__:*\r\n"); err != nil {
		return err
	}
	stream := bufio.NewReader(conn)
	for line := ""; !strings.Contains(line, `"PSUBSCRIBE"`); { // the end of our own handshake
		if line, err = stream.ReadString('\n'); err != nil {
			return err
		}
	}

	var saved strings.Builder
	var copying errgroup.Group
	copying.Go(func() error {
		packed, err := gzip.NewWriterLevel(&saved, gzip.BestCompression)
		if err != nil {
			return err
		}
		_, err = io.Copy(packed, stream)
		return errors.Join(err, packed.Close())
	})
	if err := stage.Round(ctx); err != nil {
		return err
	}
	if _, err := io.WriteString(conn, "QUIT\r\n"); err != nil {
		return err
	}
	if err := copying.Wait(); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(saved.String()), 0o600) //nolint:gosec // The caller names the file.
}
