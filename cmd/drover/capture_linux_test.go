package main

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/bench/trace"
	"github.com/drover/drover/internal/testenv"
)

func TestInterruptedCaptureStillReports(t *testing.T) {
	t.Parallel()
	p := startProcess(t, "analyze", "-")
	// This is more than a pipe holds, so drover is reading by the time it is written.
	if err := (trace.Packets{Commands: 900, Connections: 4}).Write(p.stdin); err != nil {
		t.Fatal(err)
	}
	if out := p.stop(os.Interrupt); !strings.Contains(out, "900 commands") {
		t.Error(out)
	}
}

func TestDoctorSeesCapturedTraffic(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	client := testenv.Client(t, server.Addr())
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go func() {
		for pace := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-pace {
			client.Get(ctx, "page:front")
		}
	}()
	doctor := exec.CommandContext(ctx, "drover", "doctor", "--capture.interface", "lo", server.Addr())
	doctor.Env = []string{"GORACE=atexit_sleep_ms=0"}
	out, err := doctor.CombinedOutput()
	for _, want := range []string{"would work, with 1 gap", "ok    traffic", "CONFIG SET notify-keyspace-events Exe\n"} {
		if err != nil || !strings.Contains(string(out), want) || strings.Contains(string(out), "MONITOR") {
			t.Fatalf("want %q and no word of MONITOR, got %v:\n%s", want, err, out)
		}
	}
}
