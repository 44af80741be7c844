package live

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/collector/command"
)

const configSet = "CONFIG SET"

// Access is a node's answer to a command.
type Access int

// The answers.
const (
	Granted Access = iota
	// Denied is for an ACL that lacks the rule.
	Denied
	// Unavailable is for a command that is renamed, blocked or missing. No ACL rule helps.
	Unavailable
	// Untried is for a command that would change the node, when it does not say what it would answer.
	Untried
)

// Permission is a command that drover would use.
type Permission struct {
	Command string
	// Rule is what ACL SETUSER takes to grant it, and Loss says what happens without it.
	Rule, Loss string
	Access     Access
}

// Refuses reports whether the node is known to refuse the command.
func (e *Examination) Refuses(command string) bool {
	return slices.ContainsFunc(e.Permissions, func(p Permission) bool {
		return p.Command == command && (p.Access == Denied || p.Access == Unavailable)
	})
}

// trial is a harmless use of a command. It is left out if the survey has seen the command work.
type trial struct {
	command, rule, loss string
	needed, works       bool
	args                []string
}

func (c *control) tryPermissions(ctx context.Context, e *Examination) error {
	// The first may have to connect, so the second is timed. A refusal takes a round trip too.
	if _, err := c.do(ctx, command.OwnHello, "2"); err != nil && !refused(err) {
		return err
	}
	began := time.Now()
	hello, err := c.do(ctx, command.OwnHello, "2")
	if err != nil && !refused(err) {
		return err
	}
	e.RoundTrip, e.User = time.Since(began), cmp.Or(c.conn.user, "default")
	server, err := c.source.connectOptions()
	if err != nil {
		return err
	}
	e.TLS = server.TLSConfig != nil

	for _, t := range e.trials(c.source.opts, hello) {
		if !t.needed {
			continue
		}
		p := Permission{Command: t.command, Rule: t.rule, Loss: t.loss}
		if !t.works {
			if p.Access, err = c.source.try(ctx, t.args); err != nil {
				return err
			}
		}
		e.Permissions = append(e.Permissions, p)
	}
	if c.source.opts.EnableNotifications {
		e.Permissions = append(e.Permissions, Permission{configSet, "+config|set", enableFlag + " cannot work", c.mayConfigure(ctx, e.User)})
	}
	return nil
}

func (e *Examination) trials(opts Options, hello reply) []trial {
	// A selector, in parentheses, gives its keys or channels to one command alone. It is also valid
	// for a user who has them all, where Redis rejects a further pattern. It dates from Redis 7.
	subscribe, ttl := "+psubscribe &"+channelPattern, "+pttl ~*"
	if major, _, _ := strings.Cut(field(hello.items, "version"), "."); number(major) >= 7 {
		subscribe, ttl = "(resetchannels "+subscribe+")", "("+ttl+")"
	}
	cluster := cmp.Or(e.Info.Mode, field(hello.items, "mode")) == "cluster"
	replica := e.Info.Replica || field(hello.items, "role") == "replica"
	unseen := "misses and evictions go unseen"
	if opts.BesideCapture {
		unseen = "expiries and evictions go unseen"
	}
	const noLease = "the server cannot end a watch by itself"
	return []trial{
		{"MONITOR", "+monitor", "hits and hot keys go unseen", !opts.NoMonitor, e.Monitor, []string{"MONITOR"}},
		{"PSUBSCRIBE", subscribe, unseen, true, e.Subscribe, []string{command.OwnPSubscribe, channelPattern}},
		{"PING", "+ping", "the end of a window is not timed exactly", true, e.Ping, []string{command.OwnPing}},
		// A replica refuses WAIT to everyone.
		{"WAIT", "+wait", noLease, !replica, e.Wait, []string{command.OwnWait, "0", "1"}},
		{"RESET", "+reset", noLease, true, e.Reset, []string{command.OwnReset}},
		{"INFO", "+info", "load, memory and role are unknown", true, e.Info.Known, []string{command.OwnInfo, "server"}},
		{"CONFIG GET", "+config|get", "flags and buffer limits cannot be read", true, e.flags.known, []string{"CONFIG", "GET", notifySetting}},
		{"PTTL", ttl, "a key is forecast only once it has been seen written", true, false, []string{command.OwnPTTL, fmt.Sprintf("drover:probe:%016x", rand.Uint64())}},
		{"SELECT", "+select", "TTLs are asked only in database 0", !cluster, false, []string{command.OwnSelect, "0"}},
		{"CLUSTER NODES", "+cluster|nodes", "the cluster's other nodes go unseen", cluster, false, []string{command.OwnCluster, "NODES"}},
		{"HOTKEYS", "+hotkeys", "nothing ranks keys in MONITOR's place", opts.HotKeys, false, []string{"HOTKEYS", "GET"}},
	}
}

// try sends a command on a connection that closes behind it, in case the command starts a stream.
func (s *Source) try(ctx context.Context, args []string) (Access, error) {
	c, err := s.dial(ctx)
	if err != nil {
		return Untried, err
	}
	defer c.close()
	if err := c.send(args, []string{command.OwnQuit}); err != nil {
		return Untried, err
	}
	switch _, err := c.receive(); {
	case err == nil || hasCode(err, "MOVED", "ASK", "CLUSTERDOWN"): // the ACL is checked first
		return Granted, nil
	case hasCode(err, "NOPERM"):
		return Denied, nil
	case refused(err):
		return Unavailable, nil
	default:
		return Untried, err
	}
}

// mayConfigure asks what the node would say to CONFIG SET, without sending one.
func (c *control) mayConfigure(ctx context.Context, user string) Access {
	r, err := c.do(ctx, "ACL", "DRYRUN", user, "CONFIG", "SET", notifySetting, neededFlags)
	switch {
	case err != nil:
		return Untried
	case slices.Equal(r.items, []string{"OK"}):
		return Granted
	}
	return Denied
}
