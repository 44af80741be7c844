package live

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/collector/command"
	"github.com/drover/drover/collector/live/keysample"
)

const (
	configSet    = "CONFIG SET"
	storedUnseen = "keys that are older than drover go unseen"
)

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
	refusal    error
}

// Aside tells, in brackets, of a refusal that is no plain error reply to the command itself.
func (p Permission) Aside() string {
	failed, _ := errors.AsType[commandError](p.refusal)
	switch {
	case p.refusal == nil:
		return ""
	case !strings.HasPrefix(p.Command, failed.name):
		return " (" + p.refusal.Error() + ")"
	case errors.Is(p.refusal, errHangsUp), errors.Is(p.refusal, errNoAnswer), errors.Is(p.refusal, errNoLines):
		return " (" + failed.err.Error() + ")"
	}
	return ""
}

// Refuses reports whether the node is known to refuse the command.
func (e *Examination) Refuses(command string) bool {
	return slices.ContainsFunc(e.Permissions, func(p Permission) bool {
		return p.Command == command && (p.Access == Denied || p.Access == Unavailable)
	})
}

// clusterDatabases is the setting by which a cluster of Valkey 9 or later has more than one.
const clusterDatabases = "cluster-databases"

// trial is a harmless use of a command. It has no args if the survey has found the answer.
type trial struct {
	command, rule, loss string
	needed              bool
	refusal             error
	args                []string
}

func (c *control) tryPermissions(ctx context.Context, e *Examination) error {
	// The first may have to connect, so the second is timed. A refusal takes a round trip too.
	for range 2 {
		began := time.Now()
		if _, err := c.do(ctx, command.OwnPing); err != nil && !refused(err) {
			return err
		}
		e.RoundTrip = time.Since(began)
	}
	hello, err := c.ask(ctx, command.OwnHello, "2")
	if err != nil && !refused(err) {
		return err
	}
	cluster := cmp.Or(e.Info.Mode, field(hello.items, "mode")) == "cluster"
	hasDatabases := !cluster
	if cluster {
		setting, err := c.ask(ctx, "CONFIG", "GET", clusterDatabases)
		if err != nil && !refused(err) {
			return err
		}
		hasDatabases = number(field(setting.items, clusterDatabases)) > 1
	}
	for _, t := range e.trials(c.source.opts, cluster, hasDatabases) {
		if !t.needed {
			continue
		}
		p := Permission{Command: t.command, Rule: t.rule, Loss: t.loss}
		if t.args != nil {
			refusals, _, err := c.source.try(ctx, false, t.args)
			if err != nil {
				return err
			}
			t.refusal = refusals[0]
		}
		p.Access, p.refusal = accessOf(t.refusal), t.refusal
		e.Permissions = append(e.Permissions, p)
	}
	if err := c.tryKeySample(ctx, e); err != nil {
		return err
	}
	if c.source.opts.EnableNotifications {
		e.Permissions = append(e.Permissions, Permission{configSet, "+config|set", enableFlag + " cannot work", c.mayConfigure(ctx, e.User), nil})
	}
	return nil
}

// tryKeySample takes the first pages. They show an ACL that grants only some keys, and try RANDOMKEY where that is safe.
func (c *control) tryKeySample(ctx context.Context, e *Examination) error {
	const pages = 8
	if c.source.opts.NoKeySample || !e.Info.Known || e.Refuses("SCAN") || e.Refuses("PTTL") || e.Refuses("MEMORY USAGE") {
		return nil
	}
	p := keyPager{Sampler: keysample.New()}
	p.Update(keysample.Node{Databases: e.Info.holds.Databases, ScansBySlot: e.Info.scansBySlot}, time.Now())
	for range pages {
		if _, err := p.Next(p.conn(ctx, c), time.Now()); err != nil {
			return err
		}
	}
	for _, r := range p.Refusals() {
		i := slices.IndexFunc(e.Permissions, func(p Permission) bool { return p.Command == r.Command })
		if i < 0 {
			i, e.Permissions = len(e.Permissions), append(e.Permissions, Permission{Command: r.Command, Rule: "+" + strings.ToLower(r.Command), Loss: storedUnseen})
		}
		if e.Permissions[i].Access = Unavailable; r.Denied {
			e.Permissions[i].Access = Denied
		}
	}
	return nil
}

func (e *Examination) trials(opts Options, cluster, hasDatabases bool) []trial {
	// A selector, in parentheses, gives its keys or channels to one command alone. It is also valid
	// for a user who has them all, where Redis rejects a further pattern. It dates from Redis 7.
	subscribe, lease := "+psubscribe &"+channelPattern, strings.NewReplacer("(", "", ")", "").Replace(leaseACL)
	if e.hasSelectors {
		subscribe, lease = "(resetchannels "+subscribe+")", leaseACL
	}
	unseen := "misses and evictions go unseen"
	if opts.BesideCapture {
		unseen = "expiries and evictions go unseen"
	}
	leaseRefusal, leaseArgs := e.LeaseRefusal, []string(nil)
	if !e.Subscribe {
		leaseArgs = []string{command.OwnXRead, "STREAMS", command.LeaseKeyPrefix + "0", "$"}
	}
	scan := "+scan"
	if e.Info.scansBySlot {
		scan += " +randomkey"
	}
	return []trial{
		{"MONITOR", "+monitor", "hits and hot keys go unseen", !opts.NoMonitor, e.MonitorRefusal, nil},
		{"PSUBSCRIBE", subscribe, unseen, true, e.SubscribeRefusal, nil},
		{"PING", "+ping", "each heartbeat counts as an error on the server", true, nil, []string{command.OwnPing}},
		{"XREAD", lease, "nothing is seen once the node is short of memory", true, leaseRefusal, leaseArgs},
		{"INFO", "+info", "load, memory and role are unknown, and MONITOR stays off", true, nil, []string{command.OwnInfo, "server"}},
		{"CONFIG GET", "+config|get", "flags and buffer limits cannot be read", true, nil, []string{"CONFIG", "GET", notifySetting}},
		{"CLIENT LIST", "+client|list", "other monitors are not counted", !opts.NoMonitor, nil, []string{command.Own("CLIENT"), "LIST", "TYPE", "master"}},
		{"PTTL", e.onAllKeys("+pttl"), "a key is forecast only once it has been seen written", true, nil, []string{command.OwnPTTL, probeKey()}},
		{"SCAN", scan, storedUnseen, !opts.NoKeySample, nil, []string{command.OwnScan, "0", "MATCH", probeKey(), "COUNT", "1"}},
		{"MEMORY USAGE", e.onAllKeys("+memory|usage"), "the sizes of keys are unknown", !opts.NoKeySample, nil, keysample.SizeCommand(probeKey())},
		{"SELECT", "+select", "keys are looked at only in database 0", hasDatabases, nil, []string{command.OwnSelect, "0"}},
		{"CLUSTER NODES", "+cluster|nodes", "the cluster's other nodes go unseen", cluster, nil, []string{command.OwnCluster, "NODES"}},
		{"HOTKEYS", "+hotkeys", "nothing ranks keys in MONITOR's place", opts.HotKeys, nil, []string{"HOTKEYS", "GET"}},
	}
}

func accessOf(refusal error) Access {
	switch {
	case refusal == nil || hasCode(refusal, "MOVED", "ASK", "CLUSTERDOWN"): // the ACL is checked first
		return Granted
	case hasCode(refusal, "NOPERM"):
		return Denied
	}
	return Unavailable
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
