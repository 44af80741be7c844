//go:build unix

package replay

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/collector"
)

// openPipe returns a named pipe that gives content, and then stays open until done is closed.
func openPipe(t *testing.T, content string, done <-chan struct{}) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	go func() {
		if pipe, err := os.OpenFile(path, os.O_WRONLY, 0); err == nil {
			_, _ = pipe.WriteString(content) // the test misses what is not written
			<-done
			_ = pipe.Close()
		}
	}()
	return path
}

func TestAnIdleNodesPipeHoldsNoOtherBack(t *testing.T) {
	const reads = 5000
	var busy strings.Builder
	now := time.Duration(time.Now().UnixNano()) - epoch
	for i := range reads {
		busy.WriteString(line(now+time.Duration(i)*time.Microsecond, client(0), "GET", fmt.Sprint("item:", i)))
	}
	ctx, interrupt := context.WithTimeout(t.Context(), 30*time.Second)
	defer interrupt()
	done := t.Context().Done()
	r := &Replay{Paths: []string{openPipe(t, "OK\n", done), openPipe(t, busy.String(), done)}, Logger: slog.New(slog.DiscardHandler)}
	if err := r.Survey(ctx); err != nil {
		t.Fatal(err)
	}
	var early int
	err := r.Run(ctx, func(b *collector.Batch) {
		if ctx.Err() == nil {
			early += len(b.Events)
		}
		if early == reads {
			interrupt()
		}
	})
	if err != nil || early != reads {
		t.Errorf("%d of %d events came while the pipes were open: %v", early, reads, err)
	}
}

func TestPipesOfOlderTrafficGiveTheEventsOfOneFile(t *testing.T) {
	lines, _ := traffic(5, 5000)
	var parts [2]strings.Builder
	for i, text := range lines {
		parts[i%2].WriteString(text)
	}
	done := make(chan struct{})
	close(done)
	requireSame(t, replay(t, openPipe(t, parts[0].String(), done), openPipe(t, parts[1].String(), done)), replay(t, save(t, strings.Join(lines, ""))...))
}
