package live

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/collector/command"
)

// loadSample is the span over which a node's load is measured before it is first watched.
const loadSample = 40 * time.Millisecond

// Abilities are the commands that a node accepts from drover.
type Abilities struct {
	RESP3, Monitor, Subscribe, Reset bool
	// Together is true if a connection in MONITOR can subscribe.
	Together bool
	// removalsAlone is true if removalsPattern is wanted, and the ACL grants it.
	removalsAlone bool
}

func (a Abilities) pattern() string {
	if a.removalsAlone {
		return removalsPattern
	}
	return channelPattern
}

// Survey is what a node allows, and the state it is in. Taking one changes nothing on the node.
type Survey struct {
	Abilities
	Info Info
	// User is the one that drover names when it logs in, or else the default.
	User string
	TLS  bool
	// PubSubLimit is the hard limit on a subscriber's output buffer; 0 means none. Unless LimitKnown, it
	// is what the options say.
	PubSubLimit int64
	LimitKnown  bool
	// OtherMonitors counts the connections in MONITOR that are not this drover's, where that matters.
	OtherMonitors int
	// These say why the node refuses each, if it does.
	MonitorRefusal, SubscribeRefusal, LeaseRefusal, togetherRefusal error

	lease    leaseKey
	flags    notifications
	unlisted string
	// hasSelectors is true from Redis 7 on.
	hasSelectors bool
	monitors     monitorList
	// mode and replica are known even without INFO.
	mode    string
	replica bool
	// connID is the number of the survey's connection. A process counts its connections upwards.
	connID uint64
}

// onAllKeys returns the ACL rule that grants commands on every key, and if it can, nothing else there.
func (s *Survey) onAllKeys(commands string) string {
	if s.hasSelectors {
		return "(" + commands + " ~*)"
	}
	return commands + " ~*"
}

// replaces reports whether the node is certainly a newer process than old. Without run ids, it
// misses one that has already taken more connections than old had.
func (s *Survey) replaces(old *Survey) bool {
	if s.Info.RunID != "" && old.Info.RunID != "" {
		return s.Info.RunID != old.Info.RunID
	}
	return s.connID != 0 && s.connID <= old.connID
}

func (c *control) survey(ctx context.Context) (s Survey, err error) {
	if err := c.greet(ctx, &s); err != nil {
		return s, err
	}
	if err := c.tryStreams(ctx, &s); err != nil {
		return s, err
	}
	if s.flags, err = c.readNotifications(ctx); err != nil {
		return s, err
	}
	if !s.flags.known && s.Subscribe && !c.source.opts.BesideCapture {
		if s.flags, err = c.probeMisses(ctx); err != nil {
			return s, err
		}
	}
	s.flags.removalsOnly, s.PubSubLimit = c.source.opts.BesideCapture, c.source.opts.PubSubLimit
	if s.flags.known {
		c.readLimit(ctx, &s)
	}
	if s.Info, err = c.readLoad(ctx); err != nil {
		return s, err
	}
	if !c.source.opts.NoMonitor {
		s.monitors.read(ctx, c, &s)
		s.OtherMonitors = s.monitors.others(ownClients{})
	}
	if s.lacksLease() {
		s.lease, s.LeaseRefusal, err = c.findLease(ctx, &s)
	}
	return s, err
}

// lacksLease reports whether it is time to find a lease. Trying one causes misses, so that waits until one may be needed.
func (s *Survey) lacksLease() bool { return s.Subscribe && s.lease.name == "" && !s.limits().Fits(2) }

// readLoad reads INFO twice. The server's own rates lag by a second or so, and miss a load that has just begun.
func (c *control) readLoad(ctx context.Context) (Info, error) {
	first, err := c.readInfo(ctx, Info{})
	if err != nil || !first.Known || !pause(ctx, loadSample) {
		return first, err
	}
	info, err := c.readInfo(ctx, first)
	info.CommandRate, info.InputRate = max(info.CommandRate, first.CommandRate), max(info.InputRate, first.InputRate)
	return info, err
}

func (c *control) greet(ctx context.Context, s *Survey) error {
	hello, err := c.ask(ctx, command.OwnHello, "2")
	if err != nil && (!refused(err) || isAccessError(err) || hasCode(err, "DENIED", "NOAUTH")) {
		return explainRefusal("HELLO", err)
	}
	s.mode, s.replica = field(hello.items, "mode"), field(hello.items, "role") == "replica"
	major, _, _ := strings.Cut(field(hello.items, "version"), ".")
	s.hasSelectors = number(major) >= 7
	s.unlisted = unlistedFlags(hello)
	s.connID, _ = strconv.ParseUint(field(hello.items, "id"), 10, 64)
	if err == nil {
		refusals, _, err := c.source.try(ctx, false, []string{command.OwnHello, "3"})
		if err != nil {
			return err
		}
		s.RESP3 = refusals[0] == nil
	}
	server, err := c.source.connectOptions()
	s.User, s.TLS = cmp.Or(server.Username, "default"), server.TLSConfig != nil
	return err
}

// tryStreams finds out which streams the node gives, each on a connection of its own: one that is
// refused may take the connection with it.
func (c *control) tryStreams(ctx context.Context, s *Survey) error {
	opts, reset := c.source.opts, []string{command.OwnReset}
	for _, s.removalsAlone = range slices.Compact([]bool{opts.BesideCapture, false}) {
		refusals, _, err := c.source.try(ctx, s.RESP3, []string{command.OwnPSubscribe, s.pattern()}, reset)
		if err != nil {
			return err
		}
		if s.Subscribe, s.SubscribeRefusal, s.Reset = refusals[0] == nil, refusals[0], refusals[1] == nil; s.Subscribe {
			break
		}
	}
	if opts.BesideCapture {
		if !s.Subscribe {
			return &accessError{"a subscription", s.SubscribeRefusal, "grant +psubscribe &" + channelPattern + ", or capture without --redis.addr"}
		}
		return nil
	}

	commands := turn{monitor: true, subscribe: s.Subscribe}.commands(s.Abilities)
	refusals, printed, err := c.source.try(ctx, s.RESP3, append(commands, reset)...)
	if err != nil {
		return err
	}
	if s.MonitorRefusal, s.togetherRefusal = refusals[0], s.SubscribeRefusal; s.MonitorRefusal == nil {
		if s.Reset = refusals[len(commands)] == nil; s.Subscribe {
			s.togetherRefusal = refusals[1]
		}
		if s.Together = s.togetherRefusal == nil; !printed && !opts.NoMonitor && (s.Together || opts.Unguarded) {
			if s.MonitorRefusal, err = c.checkPrinting(ctx); err != nil {
				return err
			}
		}
	}
	if s.Monitor = s.MonitorRefusal == nil; !s.Monitor && !s.Subscribe {
		both := fmt.Errorf("%w; %w", s.MonitorRefusal, s.SubscribeRefusal)
		if hasCode(s.MonitorRefusal, "NOPERM") || hasCode(s.SubscribeRefusal, "NOPERM") {
			return &accessError{"MONITOR and PSUBSCRIBE", both, aclNeeded}
		}
		return explainRefusal("MONITOR and PSUBSCRIBE", both)
	}
	return nil
}

// readLimit leaves the survey as it is if the node does not tell.
func (c *control) readLimit(ctx context.Context, s *Survey) {
	limits, err := c.do(ctx, command.Own("CONFIG"), "GET", "client-output-buffer-limit")
	if _, pubsub, ok := strings.Cut(strings.Join(limits.items, " "), "pubsub "); ok && err == nil {
		hard, _, _ := strings.Cut(pubsub, " ")
		s.PubSubLimit, s.LimitKnown = int64(number(hard)), true
	}
}

func probeKey() string { return fmt.Sprintf("%s%016x", command.ProbeKeyPrefix, rand.Uint64()) }

// probeMisses finds out whether a server that hides its flags reports misses, by causing one.
func (c *control) probeMisses(ctx context.Context) (notifications, error) {
	// In a cluster, most keys belong to other nodes.
	const tries, mostFrames = 64, 4096
	listener, err := c.source.dial(ctx)
	if err != nil {
		return notifications{}, err
	}
	defer listener.close()
	if _, err := listener.do(command.OwnPSubscribe, channelPattern); err != nil {
		return notifications{}, err
	}
	for range tries {
		if _, err = c.do(ctx, command.OwnPTTL, probeKey()); !hasCode(err, "MOVED") {
			break
		}
	}
	flags := notifications{probed: err == nil}
	if err := listener.send([]string{command.OwnQuit}); err != nil {
		return flags, err
	}
	for range mostFrames {
		r, err := listener.receive()
		if err != nil || len(r.items) < 3 {
			break // QUIT's answer comes after the probe's miss
		}
		if strings.HasSuffix(r.items[2], ":keymiss") {
			flags.flags = "Em"
			break
		}
	}
	return flags, nil
}

// readInfo returns an Info that is not Known if the server refuses.
func (c *control) readInfo(ctx context.Context, last Info) (Info, error) {
	r, err := c.ask(ctx, command.OwnInfo)
	if refused(err) && !isAccessError(err) {
		return Info{refusal: err}, nil
	} else if err != nil {
		return Info{}, err
	}
	return parseInfo(strings.Join(r.items, ""), time.Now(), c.source.sent.load(), last), nil
}
