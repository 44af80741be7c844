package live

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/collector/command"
	"github.com/drover/drover/collector/live/safety"
	"github.com/drover/drover/report"
)

const (
	unguardedFlag = "--redis.monitor-unguarded"
	// leaseACL gives XREAD drover's own keys alone, by a selector.
	leaseACL = "+punsubscribe +readonly (+xread ~" + command.LeaseKeyPrefix + "*)"
	// staleInfo is the age at which INFO no longer says what memory is spare.
	staleInfo = 10 * time.Second
)

// judge holds the node's state against the guard.
func (s *session) judge(now time.Time) {
	info := s.survey.Info
	if before := s.beforeDrop; before.Known && info.at.After(before.at) {
		if s.beforeDrop = (Info{}); tookLargeCommand(before, info) {
			s.guard.SawLargeCommand(now)
		}
	}
	s.limits = s.survey.limits()
	s.limits.MemoryKnown = s.limits.MemoryKnown && now.Sub(info.at) < staleInfo
	s.limits.SecondBuffer = s.survey.lease.name == "" && s.wantsNotifications() && !s.plan.Continuous(now)
	s.verdict = s.guard.Judge(s.limits, now, s.random)
	signal(s.mainNews)
}

// tookLargeCommand reports whether the node's counts have jumped by as much. One that outgrows the pubsub
// limit is printed, but never arrives: Redis drops the connection first.
func tookLargeCommand(before, after Info) bool {
	elapsed := after.at.Sub(before.at)
	jump := func(from, to uint64, rate float64) float64 {
		return float64(to) - float64(from) - rate*elapsed.Seconds()
	}
	return after.RunID == before.RunID && elapsed < staleInfo &&
		(jump(before.theirs.commands, after.theirs.commands, before.CommandRate) >= safety.LongScript || jump(before.theirs.input, after.theirs.input, before.InputRate) >= safety.LargeCommand)
}

func (s *Survey) limits() safety.Node {
	return safety.Node{
		MemoryKnown: s.Info.tellsMemory, UsedMemory: s.Info.UsedMemory, MaxMemory: s.Info.MaxMemory, Evictable: s.Info.evictable,
		Limit: s.PubSubLimit, LimitAssumed: !s.LimitKnown, Unsubscribed: !s.Together,
		OtherMonitors: s.OtherMonitors, LargestInput: s.Info.largestInput,
	}
}

// mayMonitor reports whether MONITOR is allowed, wanted and safe.
func (s *session) mayMonitor() bool {
	return s.can.Monitor && !s.source.opts.NoMonitor && (s.verdict.Obstacle == safety.None || s.source.opts.Unguarded)
}

// wantsNotifications is false where the node is known to send none.
func (s *session) wantsNotifications() bool {
	return s.can.Subscribe && (!s.survey.flags.known || s.survey.flags.has('E'))
}

// needsLease reports whether the node could not bear a subscription's full buffer, beside that of any windows.
func (s *session) needsLease() bool {
	return !s.limits.Fits(1) || s.mayMonitor() && !s.limits.Fits(2)
}

// maySubscribe reports whether a subscription without MONITOR is safe, or the user has accepted that it is not.
func (s *session) maySubscribe() bool {
	return s.can.Subscribe && (s.survey.lease.name != "" || s.limits.Fits(1) || s.source.opts.Unguarded)
}

// subscription says whether to read notifications without MONITOR, and on leases of what span, if any.
func (s *session) subscription() (on bool, lease time.Duration) {
	if s.survey.lease.name != "" && s.needsLease() {
		lease = (s.limits.Exposure() / leasesInFlight).Truncate(time.Millisecond)
	}
	return s.wantsNotifications() && s.maySubscribe(), lease
}

// monitorOff says why MONITOR is off and how to see commands, or nothing if it is on or not wanted.
func (s *session) monitorOff() *report.MonitorOff {
	if s.mayMonitor() || s.source.opts.NoMonitor {
		return nil
	}
	off := &report.MonitorOff{Reason: s.verdict.Reason(), Meanwhile: s.meanwhile(), RanksKeys: s.source.ranking.Load()}
	first := s.verdict.Remedy()
	switch refusal := s.survey.MonitorRefusal; {
	case !s.can.Monitor:
		off.Reason, first = fmt.Sprintf("The server refuses it (%v).", refusal), s.grant(refusal, "+monitor")
	case s.verdict.Obstacle == safety.Unsubscribed:
		off.Reason = fmt.Sprintf("The server refuses a subscription beside it (%v). %s", s.survey.togetherRefusal, off.Reason)
		first = s.grant(s.survey.togetherRefusal, "(resetchannels +psubscribe &"+channelPattern+")")
	case s.verdict.Obstacle == safety.MemoryUnknown:
		first = s.grant(s.survey.Info.refusal, "+info")
	}
	if first.Text != "" {
		off.Remedies = append(off.Remedies, first)
	}
	off.Remedies = append(off.Remedies, report.Remedy{
		Text: "Capture packets instead, unless clients use TLS. On the Redis host, add to drover run:", Command: "--capture.interface any --capture.port " + s.source.port(),
	})
	if s.can.Monitor {
		off.Remedies = append(off.Remedies, report.Remedy{Text: "Accept that " + s.verdict.WorstCase() + ":", Command: unguardedFlag})
	}
	return off
}

// grant returns the ACL rule that mends a refusal, if one does.
func (s *session) grant(refusal error, rule string) report.Remedy {
	if !hasCode(refusal, "NOPERM") {
		return report.Remedy{}
	}
	return report.Remedy{Text: "Grant it, and restart drover:", Command: "ACL SETUSER " + QuoteArgument(s.survey.User) + " " + rule}
}

// meanwhile says what is seen without MONITOR, or what stands in the way.
func (s *session) meanwhile() report.Remedy {
	if flags := s.survey.flags; s.maySubscribe() && flags.misses() && flags.writes() {
		return report.Remedy{Text: "Notifications still show stampedes, expiry waves, scans and avalanches."}
	}
	remedy := s.remedy()
	remedy.Text = "Notifications could still show stampedes, expiry waves, scans and avalanches, and do not yet. " + remedy.Text
	return remedy
}

// remedy says how to get the notifications that are missing, if any are.
func (s *session) remedy() report.Remedy {
	switch refusal := s.survey.LeaseRefusal; {
	case !s.can.Subscribe:
		return report.Remedy{Text: fmt.Sprintf("The server refuses a subscription (%v). Grant +psubscribe &%s.", s.survey.SubscribeRefusal, channelPattern)}
	case s.continuous && !s.can.Together:
		return report.Remedy{Text: "The server sends no notifications beside MONITOR. To have them instead:", Command: "--redis.monitor-budget 0%"}
	case s.continuous || s.maySubscribe():
		return s.flags().remedy()
	case hasCode(refusal, "NOPERM"):
		return report.Remedy{
			Text:    "On this node they are safe only on a lease, which the ACL denies. Grant it:",
			Command: "ACL SETUSER " + QuoteArgument(s.survey.User) + " " + leaseACL,
		}
	default:
		return report.Remedy{Text: fmt.Sprintf("On this node they are safe only on a lease, which the server refuses (%v). "+
			"Lower the pubsub limit until it fits, or accept the risk with %s.", refusal, unguardedFlag)}
	}
}

// flags returns the node's notification flags, with what drover needs of them now.
func (s *session) flags() notifications {
	flags := s.survey.flags
	flags.needWrites, flags.unlisted = !s.mayMonitor(), s.survey.unlisted
	return flags
}

// ownClients holds the names that CLIENT LIST gives to the last two connections of each stream.
type ownClients [4]string

func (o *ownClients) add(name string, isWindow bool) {
	pair := o[:2]
	if isWindow {
		pair = o[2:]
	}
	pair[0], pair[1] = name, pair[0]
}

// monitorList is the connections that were in MONITOR when the node was last asked.
type monitorList struct {
	// lines are those of CLIENT LIST.
	lines []string
	// skip counts the polls until the next time. The list costs the node about 2 µs for each client.
	skip    int
	refused bool
}

// read asks only where the answer matters. Of a great many clients it lists the subscribers alone, to which
// every drover belongs.
func (m *monitorList) read(ctx context.Context, c *control, s *Survey) {
	const manyClients, clientsPerPoll, mostMonitors = 1000, 250, 256
	if m.skip--; m.skip > 0 || m.refused || s.Info.MaxMemory == 0 {
		return
	}
	args := []string{command.Own("CLIENT"), "LIST"}
	if s.Info.Clients > manyClients {
		args = append(args, "TYPE", "pubsub")
	}
	var text string
	err := c.source.insist(ctx, func(time.Duration) (err error) {
		text, err = c.doText(ctx, args...)
		return err
	})
	if m.refused = refused(err); err != nil {
		return
	}
	m.lines, m.skip = nil, strings.Count(text, "\n")/clientsPerPoll
	for line := range strings.Lines(text) {
		_, flags, _ := strings.Cut(line, " flags=")
		if flags, _, _ = strings.Cut(flags, " "); strings.Contains(flags, "O") && len(m.lines) < mostMonitors {
			m.lines = append(m.lines, strings.Clone(line))
		}
	}
}

// others counts the monitors that are not drover's own.
func (m *monitorList) others(own ownClients) (n int) {
	m.lines = slices.DeleteFunc(m.lines, func(line string) bool {
		return slices.ContainsFunc(strings.Fields(line), func(field string) bool { return slices.Contains(own[:], field) })
	})
	return len(m.lines)
}
