package live

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"syscall"
	"time"

	"github.com/drover/drover/collector/command"
)

// A proxy, or a server that only resembles Redis, refuses a command in these ways too.
const (
	errHangsUp  serverError = "it closes the connection"
	errNoAnswer serverError = "it never answers"
	errNoLines  serverError = "it answers OK, and then prints no command"
)

// commandError names the command that failed.
type commandError struct {
	name string
	err  error
}

func (e commandError) Error() string { return e.name + ": " + e.err.Error() }
func (e commandError) Unwrap() error { return e.err }

func isHangUp(err error) bool {
	return errors.Is(err, syscall.EPIPE) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET)
}

func isTimeout(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout()
}

// insist tells a refusal from an outage. It is a refusal if attempt twice gets no answer from a node
// that answers PING in between.
func (s *Source) insist(ctx context.Context, attempt func(patience time.Duration) error) error {
	unanswered := func(err error) bool { return isHangUp(err) || isTimeout(err) }
	err := attempt(s.timing.answer)
	if !unanswered(err) || !s.answersPing(ctx) {
		return err
	}
	switch err = attempt(s.timing.answer / 3); {
	case !unanswered(err) || !s.answersPing(ctx):
		return err
	case isTimeout(err):
		return errNoAnswer
	}
	return errHangsUp
}

func (s *Source) answersPing(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, s.timing.answer/3)
	defer cancel()
	c, err := s.dial(ctx)
	if err != nil {
		return false
	}
	defer c.close()
	_, err = c.do(command.OwnPing)
	return err == nil || refused(err)
}

// ask is do for a command that the node may not know.
func (c *control) ask(ctx context.Context, args ...string) (r reply, err error) {
	err = c.source.insist(ctx, func(time.Duration) error {
		r, err = c.do(ctx, args...)
		return err
	})
	if err != nil && !refused(err) && !isAccessError(err) {
		err = commandError{strings.ToUpper(args[0]), err}
	}
	return r, err
}

// try sends commands in one piece with QUIT, on a connection of their own, so that a stream which they
// start carries nothing of others. It returns the refusal of each, if any, and whether MONITOR printed one.
func (s *Source) try(ctx context.Context, resp3 bool, commands ...[]string) (refusals []error, printed bool, err error) {
	first := 0
	if resp3 {
		commands, first = append([][]string{{command.OwnHello, "3"}}, commands...), 1
	}
	err = s.insist(ctx, func(patience time.Duration) error {
		refusals = nil
		c, err := s.dial(ctx)
		if err != nil {
			return err
		}
		defer c.close()
		c.timeout = patience
		if err := c.send(append(commands, []string{command.OwnQuit})...); err != nil {
			return err
		}
		for _, args := range commands {
			err := c.nextAnswer(args[0], &printed)
			if errors.Is(err, errNoAnswer) || err != nil && (!refused(err) || hasCode(err, "DENIED", "NOAUTH")) {
				return err
			}
			if err != nil {
				err = commandError{strings.ToUpper(args[0]), err}
			}
			refusals = append(refusals, err)
		}
		return nil
	})
	if err != nil && !errors.Is(err, errNoAnswer) && !errors.Is(err, errHangsUp) {
		if isAccessError(err) {
			return nil, false, err
		}
		name := strings.ToUpper(commands[len(refusals)][0])
		return nil, false, explainRefusal(name, commandError{name, err})
	}
	// The command that got no answer is the reason for those behind it.
	for failed := len(refusals); len(refusals) < len(commands); {
		refusals = append(refusals, commandError{strings.ToUpper(commands[failed][0]), err})
	}
	return refusals[first:], printed, nil
}

// nextAnswer reads the reply to the named command, past any MONITOR lines and notifications.
func (c *conn) nextAnswer(name string, printed *bool) error {
	for {
		r, err := c.receive()
		if err != nil {
			return err
		}
		word := strings.Join(r.items[:min(len(r.items), 1)], "")
		switch {
		case r.isLine():
			*printed = true
		case word == "pmessage":
		case name == "MONITOR" && word != "OK", name == command.OwnPSubscribe && word != "psubscribe":
			return errNoAnswer // this is the next command's
		default:
			return nil
		}
	}
}

func (r reply) isLine() bool { return len(r.items) == 1 && strings.Contains(r.items[0], " [") }

// checkPrinting makes sure that a MONITOR which has not printed its own connection's commands prints others'.
func (c *control) checkPrinting(ctx context.Context) (refusal, err error) {
	monitor, err := c.source.dial(ctx)
	if err != nil {
		return nil, err
	}
	defer monitor.close()
	monitor.timeout = c.source.timing.answer / 3
	if _, err := monitor.do("MONITOR"); err != nil {
		return commandError{"MONITOR", err}, nil
	}
	// A proxy answers PING itself.
	_, _ = c.do(ctx, command.OwnPing)
	_, _ = c.do(ctx, command.OwnPTTL, probeKey())
	if r, err := monitor.receive(); err != nil || !r.isLine() {
		return commandError{"MONITOR", errNoLines}, ctx.Err()
	}
	return nil, nil
}
