package live

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
	"github.com/drover/drover/report"
)

const (
	notifySetting = "notify-keyspace-events"
	// neededFlags asks for key events, on misses, expiries and evictions.
	neededFlags = "Emxe"
	// removalFlags leaves out the misses, which a capture shows at no cost to the server.
	removalFlags = "Exe"
	// writeFlags adds those on strings, hashes and removals.
	writeFlags = "gh$"
	enableFlag = "--redis.enable-notifications"
)

// notifications is what is known of a node's notify-keyspace-events.
type notifications struct {
	// known is false when the server does not let drover read the flags.
	known bool
	// flags are those that are set or, if they are not known, those whose events have been seen.
	flags string
	// setRefused is true when drover was asked to add flags and the server did not let it.
	setRefused bool
	// probed is true when a miss was caused, to see whether a server that hides its flags reports it.
	probed bool
	// needWrites is true when there is no MONITOR to show the fills.
	needWrites bool
	// removalsOnly is true when a capture shows all but expiries and evictions.
	removalsOnly bool
	// added holds the flags that drover has needed since it attached.
	added string
	// unlisted holds the flags that the server leaves out of CONFIG GET when A is set.
	unlisted string
}

// unlistedFlags goes by the server's reply to HELLO. A flag that it does not know would fail the whole CONFIG SET.
func unlistedFlags(hello reply) string {
	var major, minor int
	_, _ = fmt.Sscanf(field(hello.items, "version"), "%d.%d", &major, &minor)
	switch {
	case field(hello.items, "server") == "redis" && (major > 8 || major == 8 && minor >= 2):
		return "noc"
	case major >= 7:
		return "n"
	}
	return ""
}

// keeping adds to new flags those that may be set unseen, since an application may rely on them.
func (n notifications) keeping(flags string) string {
	if strings.Contains(n.flags, "A") {
		return flags + n.unlisted
	}
	return flags
}

func (n notifications) has(flag rune) bool {
	inAll := !strings.ContainsRune("EKm", flag) // what A stands for
	return strings.ContainsRune(n.flags, flag) || inAll && strings.Contains(n.flags, "A")
}

func (n notifications) misses() bool    { return n.has('E') && n.has('m') }
func (n notifications) writes() bool    { return n.has('E') && n.has('$') }
func (n notifications) evictions() bool { return n.has('E') && n.has('e') }

// barsMisses is true where they would go to keyspace channels, and a subscriber that rereads its key on
// every message would never stop.
func (n notifications) barsMisses() bool { return n.has('K') && !n.has('m') && !n.removalsOnly }

// infer adds a flag whose event has been seen.
func (n *notifications) infer(flag rune, seen bool) {
	if seen && !n.has(flag) {
		n.flags = "E" + strings.TrimPrefix(n.flags, "E") + string(flag)
	}
}

// needed leaves out the writes with the misses: alone they show no incident, and would reach keyspace channels too.
func (n notifications) needed() string {
	if n.removalsOnly || n.barsMisses() {
		return removalFlags
	}
	if n.needWrites {
		return neededFlags + writeFlags
	}
	return neededFlags
}

// wanted returns the flags that are set, followed by those that drover lacks.
func (n notifications) wanted() string {
	flags := n.flags
	for _, flag := range n.needed() {
		if !n.has(flag) {
			flags += string(flag)
		}
	}
	return flags
}

// remedy says how to get the missing notifications, or nothing if none is missing.
func (n notifications) remedy() report.Remedy {
	const (
		hidden   = "Add %s to " + notifySetting + " in your provider's settings, but not m if K is set. If no flags are set yet, an administrator can run:"
		keyspace = "K is set in " + notifySetting + ", so drover leaves misses off: they would reach keyspace channels, and a subscriber " +
			"that rereads its key on every message would never stop. Capture packets instead or, if no application needs K, replace it:"
	)
	set := func(text, flags string) report.Remedy {
		return report.Remedy{Text: text, Command: n.command(flags)}
	}
	switch {
	case n.barsMisses() && (n.needWrites || n.wanted() == n.flags): // beside MONITOR, the other flags are worth having first
		n.flags = strings.ReplaceAll(n.flags, "K", "")
		return set(keyspace, n.wanted())
	case n.wanted() == n.flags, !n.known && n.removalsOnly && n.evictions():
		return report.Remedy{}
	case !n.known && n.misses() && n.needWrites && !n.writes():
		return report.Remedy{Text: "CONFIG is refused and no write has been reported yet. Check that " + notifySetting + " includes " + n.needed() + "."}
	case !n.known && n.misses() && n.evictions():
		return report.Remedy{}
	case !n.known && n.misses():
		return report.Remedy{Text: "CONFIG is refused and no eviction has been reported yet, so drover cannot tell whether one would be. " +
			"Grant +config|get, or check that " + notifySetting + " includes " + neededFlags + "."}
	case !n.known && n.probed:
		return set("CONFIG is refused, and a probe's miss was not reported. "+fmt.Sprintf(hidden, n.needed()), n.wanted())
	case !n.known:
		return set("CONFIG is refused, and "+enableFlag+" needs +config|get and +config|set. "+fmt.Sprintf(hidden, n.needed()), n.wanted())
	case n.setRefused:
		return set("Redis refused the CONFIG SET of "+enableFlag+". Grant +config|set, or have an administrator run:", n.wanted())
	}
	return set("Start drover with "+enableFlag+", or run on the server:", n.wanted())
}

// command returns the command that sets the flags. A $ goes last, where a shell leaves it alone.
func (n notifications) command(flags string) string {
	flags = n.keeping(flags)
	if before, after, ok := strings.Cut(flags, "$"); ok {
		flags = before + after + "$"
	}
	return "CONFIG SET " + notifySetting + " " + flags
}

// readNotifications asks for the flags. A server that hides them is no error.
func (c *control) readNotifications(ctx context.Context) (notifications, error) {
	r, err := c.ask(ctx, command.Own("CONFIG"), "GET", notifySetting)
	if err != nil && (!refused(err) || isAccessError(err)) {
		return notifications{}, err
	}
	if len(r.items) != 2 {
		return notifications{}, nil
	}
	return notifications{known: true, flags: r.items[1]}, nil
}

// toSet returns the flags that drover would have on the node. It adds each need once, for whoever turns
// flags off has a reason. The exception is m, which another drover takes back when it exits.
func (n notifications) toSet(addedMisses bool) string {
	switch wanted := n.wanted(); {
	case addedMisses && n.has('K') && n.has('m'):
		return strings.ReplaceAll(n.flags, "m", "")
	case len(n.needed()) > len(n.added), wanted == n.flags+"m":
		return wanted
	}
	return n.flags
}

// setFlags carries out EnableNotifications. Flags that cannot be read are never set, since that could
// remove someone else's.
func (s *session) setFlags(ctx context.Context, c *control) error {
	var n notifications
	var usable bool
	s.locked(func() { n, usable = s.flags(), s.can.Subscribe && (s.mayMonitor() || s.maySubscribe()) })
	if !s.source.opts.EnableNotifications || !usable || !n.known || n.setRefused {
		return nil
	}
	if flags := n.toSet(s.addedMisses); flags != n.flags {
		adds := !n.has('m') && strings.Contains(flags, "m")
		s.addedMisses = s.addedMisses || adds // even if the answer is lost
		switch _, err := c.do(ctx, command.Own("CONFIG"), "SET", notifySetting, n.keeping(flags)); {
		case refused(err):
			n.setRefused = true
		case err != nil:
			return err
		default:
			s.source.log.Info("Changed the keyspace notifications", "was", n.flags, "now", n.keeping(flags))
			n.flags = flags
		}
	}
	if s.addedMisses = s.addedMisses && n.has('m'); len(n.needed()) > len(n.added) {
		n.added = n.needed()
	}
	s.locked(func() { s.survey.flags = n })
	return nil
}

// takeBackMisses removes m, if drover added it. An application may have come to rely on the other flags.
func (n *node) takeBackMisses(ctx context.Context) {
	if !n.addedMisses {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	c := &control{source: n.source}
	defer c.close()
	now, err := c.readNotifications(ctx)
	if now.unlisted = n.last.unlisted; err == nil && now.has('m') {
		_, err = c.do(ctx, command.Own("CONFIG"), "SET", notifySetting, now.keeping(strings.ReplaceAll(now.flags, "m", "")))
	}
	if err != nil {
		n.source.log.Warn("Could not take m back out of "+notifySetting, "err", err)
	}
}

// ownMisses holds the keys of recent probes. A notification names no client, so the miss that a probe
// causes would pass for traffic. The session's lock guards it.
type ownMisses []ownMiss

type ownMiss struct {
	hash uint64
	at   time.Time
}

func (m *ownMisses) expect(now time.Time, hashes ...uint64) {
	m.forget(now)
	for _, hash := range hashes {
		*m = append(*m, ownMiss{hash, now})
	}
}

func (m *ownMisses) forget(now time.Time) {
	*m = slices.DeleteFunc(*m, func(miss ownMiss) bool { return now.Sub(miss.at) > time.Second })
}

// claim reports whether a miss of the key was expected, and expects it no more.
func (m *ownMisses) claim(hash uint64, now time.Time) bool {
	i := slices.IndexFunc(*m, func(miss ownMiss) bool { return miss.hash == hash && now.Sub(miss.at) <= time.Second })
	if i >= 0 {
		*m = slices.Delete(*m, i, i+1)
	}
	return i >= 0
}

func (m *ownMisses) dropFrom(b *collector.Batch, now time.Time) {
	if m.forget(now); len(*m) > 0 {
		b.Events = slices.DeleteFunc(b.Events, func(e collector.Event) bool { return e.Outcome == collector.Miss && m.claim(e.Hash, now) })
	}
}
