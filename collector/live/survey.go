package live

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/collector/command"
)

const (
	defaultPubSubLimit = 32 << 20
	// loadSample is the span over which a node's load is measured before it is first watched.
	loadSample = 40 * time.Millisecond
)

// Abilities are the commands that a node accepts from drover.
type Abilities struct {
	RESP3, Monitor, Subscribe, Ping, Wait, Reset bool
	// removalsAlone is true if removalsPattern is wanted, and the ACL grants it.
	removalsAlone bool
}

// Leases reports whether the server can end a watch by itself.
func (a Abilities) Leases() bool { return a.RESP3 && a.Wait && a.Reset }

// Survey is what a node allows, and the state it is in. Taking one changes nothing on the node.
type Survey struct {
	Abilities
	Info Info
	// PubSubLimit is the hard limit on a subscriber's output buffer; 0 means none. Where CONFIG is
	// refused, it is taken to be the default.
	PubSubLimit int64
	// MonitorRefusal is the server's answer to MONITOR, if it refuses.
	MonitorRefusal error

	flags notifications
	// connID is the number of the survey's connection. A process counts its connections upwards.
	connID uint64
}

// Guarded reports whether a reader that stops can do the node no harm. Without INFO the buffer limit
// is taken to fit: notifications alone could fill the same buffer, so giving up MONITOR would not lower the bound.
func (s *Survey) Guarded() bool {
	headroom, limited := s.Info.Headroom()
	return s.Leases() || s.Subscribe && s.PubSubLimit > 0 && (!limited || s.PubSubLimit <= headroom)
}

// replaces reports whether the node is certainly a newer process than old. Without run ids, it
// misses one that has already taken more connections than old had.
func (s *Survey) replaces(old *Survey) bool {
	if s.Info.RunID != "" && old.Info.RunID != "" {
		return s.Info.RunID != old.Info.RunID
	}
	return s.connID != 0 && s.connID <= old.connID
}

func (c *control) survey(ctx context.Context) (Survey, error) {
	s := Survey{PubSubLimit: defaultPubSubLimit}
	if err := c.tryCommands(ctx, &s); err != nil {
		return s, err
	}
	var err error
	if s.flags, err = c.readNotifications(ctx); err != nil {
		return s, err
	}
	if s.flags.removalsOnly = c.source.opts.BesideCapture; s.flags.known {
		limits, err := c.do(ctx, command.Own("CONFIG"), "GET", "client-output-buffer-limit")
		if _, pubsub, ok := strings.Cut(strings.Join(limits.items, " "), "pubsub "); ok && err == nil {
			hard, _, _ := strings.Cut(pubsub, " ")
			s.PubSubLimit = int64(number(hard))
		}
	} else if s.Subscribe && !s.flags.removalsOnly {
		if s.flags, err = c.probeMisses(ctx); err != nil {
			return s, err
		}
	}

	// The server's own rates lag by a second or so, and miss a load that has just begun.
	first, err := c.readInfo(ctx, Info{})
	if err != nil || !first.Known || !pause(ctx, loadSample) {
		return s, err
	}
	s.Info, err = c.readInfo(ctx, first)
	s.Info.CommandRate, s.Info.InputRate = max(s.Info.CommandRate, first.CommandRate), max(s.Info.InputRate, first.InputRate)
	return s, err
}

// tryCommands finds out what the node accepts, on a connection of its own. MONITOR is followed at
// once by commands that end it, so the server prints nothing for it.
func (c *control) tryCommands(ctx context.Context, s *Survey) error {
	trial, err := c.source.dial(ctx)
	if err != nil {
		return err
	}
	defer trial.close()
	hello, err := trial.do(command.OwnHello, "3")
	if err != nil && (!refused(err) || hasCode(err, "DENIED", "NOAUTH")) {
		return explainRefusal("HELLO", err)
	}
	s.RESP3 = err == nil
	if i := slices.Index(hello.items, "id"); i >= 0 && i+1 < len(hello.items) {
		s.connID, _ = strconv.ParseUint(hello.items[i+1], 10, 64)
	}

	watch, watches := []string{"MONITOR"}, &s.Monitor
	if c.source.opts.BesideCapture {
		watch, watches = []string{command.OwnPSubscribe, removalsPattern}, &s.removalsAlone
	}
	err = trial.send([]string{command.OwnPing}, []string{command.OwnWait, "0", "1"}, watch,
		[]string{command.OwnPSubscribe, channelPattern}, []string{command.OwnReset}, []string{command.OwnQuit})
	if err != nil {
		return err
	}
	var refusal error
	for _, accepted := range []*bool{&s.Ping, &s.Wait, watches, &s.Subscribe, &s.Reset} {
		err := trial.nextAnswer()
		if err != nil && (!refused(err) || hasCode(err, "DENIED", "NOAUTH")) {
			return explainRefusal("PING", err)
		}
		if *accepted = err == nil; accepted == &s.Monitor {
			s.MonitorRefusal = err
		} else if accepted == &s.Subscribe {
			refusal = err
		}
	}
	if s.Subscribe = s.Subscribe || s.removalsAlone; !s.Subscribe && c.source.opts.BesideCapture {
		return &accessError{"PSUBSCRIBE", refusal, "grant +psubscribe &" + channelPattern + ", or capture without --redis.addr"}
	}
	if !s.Monitor && !s.Subscribe {
		return explainRefusal("MONITOR and PSUBSCRIBE", s.MonitorRefusal)
	}
	return nil
}

// nextAnswer reads the reply to the next command, past any MONITOR lines and notifications.
func (c *conn) nextAnswer() error {
	for {
		r, err := c.receive()
		if err != nil {
			return err
		}
		isLine := r.kind == '+' && strings.Contains(r.items[0], " [")
		if !isLine && (len(r.items) == 0 || r.items[0] != "pmessage") {
			return nil
		}
	}
}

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
		if _, err = c.do(ctx, command.OwnPTTL, fmt.Sprintf("drover:probe:%016x", rand.Uint64())); !hasCode(err, "MOVED") {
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

// readInfo returns the zero Info if the server refuses.
func (c *control) readInfo(ctx context.Context, last Info) (Info, error) {
	r, err := c.do(ctx, command.OwnInfo)
	if err != nil {
		if refused(err) && !isAccessError(err) {
			err = nil
		}
		return Info{}, err
	}
	return parseInfo(strings.Join(r.items, ""), time.Now(), c.source.sent.Load(), last), nil
}
