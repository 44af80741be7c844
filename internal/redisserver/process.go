package redisserver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

const maxStartupLog = 16 << 10

// process is one run of the server.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

// launch starts the server on s.port. Readiness is taken from the process's own log, never from
// a connection: whatever answers on the port could be a stranger's Redis that won the race for it.
func (s *Server) launch(ctx context.Context) (*process, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	dir, err := os.MkdirTemp("", "drover-redis-")
	if err != nil {
		return nil, err
	}
	args := slices.Concat(
		[]string{"--bind", host, "--save", "", "--appendonly", "no"},
		s.args,
		[]string{"--port", strconv.Itoa(s.port), "--logfile", "", "--loglevel", "notice"},
	)
	if s.busPort != 0 {
		args = append(args, "--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(s.busPort))
	}
	if s.sentinel {
		// A Sentinel insists on a file to keep its state in.
		file := filepath.Join(dir, "sentinel.conf")
		if err := os.WriteFile(file, nil, 0o600); err != nil {
			return nil, errors.Join(err, os.RemoveAll(dir))
		}
		args = append([]string{file, "--sentinel"}, args...)
	}
	log := &startupLog{ready: make(chan struct{})}
	p := &process{cmd: exec.Command(s.binary, args...), exited: make(chan struct{})}
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = dir, log, log
	p.cmd.WaitDelay = time.Second // a forked child may hold the log open
	p.cmd.SysProcAttr = tiedToParent()

	started := make(chan error, 1)
	go p.run(started)
	if err := <-started; err != nil {
		<-p.exited
		return nil, err
	}
	select {
	case <-log.ready:
		return p, nil
	case <-ctx.Done():
		p.kill()
		return nil, ctx.Err()
	case <-p.exited:
		text := strings.TrimSpace(string(log.text))
		if strings.Contains(text, "already in use") {
			return nil, errPortTaken
		}
		return nil, fmt.Errorf("%s ended at once (%s):\n%s", s.binary, p.cmd.ProcessState, text)
	}
}

func (p *process) run(started chan<- error) {
	// Linux signals the child when the thread that started it ends, so keep that thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(p.exited)
	defer os.RemoveAll(p.cmd.Dir)
	err := p.cmd.Start()
	started <- err
	if err == nil {
		_ = p.cmd.Wait() // being killed is its normal end
	}
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended already
	<-p.exited
}

// startupLog keeps the end of the server's output until the server says that it is ready.
type startupLog struct {
	text    []byte
	isReady bool
	ready   chan struct{}
}

func (l *startupLog) Write(p []byte) (int, error) {
	if l.isReady {
		return len(p), nil
	}
	l.text = append(l.text, p...)
	if bytes.Contains(l.text, []byte("Ready to accept connections")) || bytes.Contains(l.text, []byte("Sentinel ID is")) {
		l.isReady = true
		close(l.ready)
	}
	l.text = l.text[max(0, len(l.text)-maxStartupLog):]
	return len(p), nil
}
