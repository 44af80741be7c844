//go:build unix

package main

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/internal/testenv"
)

func (p *process) hangUp(want string) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(syscall.SIGHUP); err != nil {
		p.t.Fatal(err)
	}
	testenv.Eventually(p.t, 20*time.Second, want, func() bool { return strings.Contains(p.output(), want) })
}

func TestHangupReloadsRulesThatThenAct(t *testing.T) {
	t.Parallel()
	addr, file := testenv.Redis(t).Addr(), filepath.Join(t.TempDir(), "drover.yml")
	writeRule := func(match string) {
		rules := "mitigation:\n  rules:\n  - {match: '" + match + "', ttl_bump: {by: 1m, max_stale: 5m}}"
		if err := os.WriteFile(file, []byte(rules), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	writeRule("other:{id}")
	p := startProcess(t, "run", "--redis.addr", addr, "--web.listen-address", "127.0.0.1:0", "--config.file", file,
		"--mitigate", "on", "--redis.enable-notifications", "--redis.monitor-budget", "100%")
	url := p.url() + "/api/v1/report"
	writeRule("profile:{id}")
	p.hangUp("reloaded the mitigation rules")
	writeRule("{id}")
	p.hangUp("drover.yml:3: ")

	const key = "profile:ann@example.com"
	client := testenv.Client(t, addr)
	testenv.Eventually(t, 20*time.Second, "a longer TTL", func() bool {
		for range 10 {
			if client.Get(t.Context(), key).Err() != nil {
				client.Set(t.Context(), key, "a cached profile", 3*time.Second)
			}
		}
		return client.TTL(t.Context(), key).Val() > 10*time.Second
	})
	var report string
	testenv.Eventually(t, 20*time.Second, "the action in the report", func() bool {
		_, report = fetch(t, url)
		return strings.Contains(report, `"reason"`) && strings.Contains(report, `"at"`)
	})
	log := p.stop(syscall.SIGTERM)
	if !strings.Contains(report, "reload_failed") || !strings.Contains(log, "rule=profile:{id} action=ttl_bump key=profile:") ||
		strings.Contains(report+log, "ann@example.com") {
		t.Errorf("%s\n%s", report, log)
	}
}

func TestHangupIsHarmlessWithMitigationOff(t *testing.T) {
	t.Parallel()
	p := startProcess(t, "run", "--redis.addr", testenv.Redis(t).Addr(), "--web.listen-address", "127.0.0.1:0")
	p.url()
	p.hangUp("nothing was reloaded")
	p.stop(syscall.SIGTERM)
}
