package doctor

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/collector/live"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/detector/units"
)

const (
	// nodesAtOnce keeps a large cluster within the usual limit on open files.
	nodesAtOnce = 128
	mebibyte    = 1 << 20
	// safeHeadroom is what a node that cannot evict needs, so that no backlog makes it refuse a write.
	safeHeadroom = 16 * mebibyte
)

// Redis examines the nodes in parallel, and returns a section for each.
func Redis(ctx context.Context, nodes []*live.Source) []Section {
	sections, exams := make([]Section, len(nodes)), make([]live.Examination, len(nodes))
	var group errgroup.Group
	group.SetLimit(nodesAtOnce)
	for i, node := range nodes {
		group.Go(func() error {
			exams[i] = node.Examine(ctx)
			return nil
		})
	}
	_ = group.Wait() // a failure is a finding
	for i := range exams {
		e := &exams[i]
		if sections[i] = nodeSection(e); e.State.Up && !e.State.BesideCapture && lacksPrimary(e, exams) {
			sections[i].Checks = append(sections[i].Checks, Check{Name: "primary", Status: Gap,
				Finding: "Only this replica's own reads are seen, not those that " + e.Info.Primary + " serves. Give that address too."})
		}
	}
	return sections
}

// lacksPrimary reports whether e is a replica whose primary is not among all.
func lacksPrimary(e *live.Examination, all []live.Examination) bool {
	return e.Info.Replica && !slices.ContainsFunc(all, func(other live.Examination) bool {
		return other.Name == e.Info.Primary || !other.Info.Replica && other.Info.ReplicationID == e.Info.ReplicationID
	})
}

func nodeSection(e *live.Examination) Section {
	state := e.State
	s := Section{Name: e.Name, User: e.User, Sees: state.Up && (state.Commands || state.Misses || state.RanksKeys), Sampled: state.Sampled}
	s.BesideCapture, s.addsEvictions = state.BesideCapture, state.Evictions
	switch {
	case state.Up && state.BesideCapture:
		s.Description, s.Checks = describe(e.Info), []Check{reach(e), permissions(e), notifications(e), bufferLimit(e), memory(e)}
	case state.Up:
		s.Description, s.BlindSpots = describe(e.Info), detector.BlindSpotsOf(e.Name, state)
		s.Checks = []Check{reach(e), permissions(e), notifications(e), bufferLimit(e), memory(e), guard(e), cost(e)}
	case len(e.Permissions) > 0:
		s.Checks = []Check{reach(e), permissions(e)}
		s.Checks[1].Status = Failed
	default:
		s.Checks = []Check{{Name: "reach", Status: Failed, Finding: sentence(state.Problem)}}
	}
	return s
}

func describe(info live.Info) string {
	if !info.Known {
		return ""
	}
	role := "primary"
	if info.Replica {
		role = "replica of " + info.Primary
	}
	if info.Mode == "cluster" {
		role += " in a cluster"
	}
	return info.Server + ", " + role + ", " + units.Counted(info.Keys, "key")
}

func reach(e *live.Examination) Check {
	how := ""
	if e.TLS {
		how = " over TLS"
	}
	return Check{Name: "reach", Finding: fmt.Sprintf("Answers in %s%s, to the user %s.", units.Seconds(max(e.RoundTrip.Seconds(), 0.0001)), how, e.User)}
}

func permissions(e *live.Examination) Check {
	c := Check{Name: "permissions"}
	var granted, findings, rules []string
	for _, p := range e.Permissions {
		switch p.Access {
		case live.Granted:
			granted = append(granted, p.Command)
		case live.Denied:
			c.Status, rules = Gap, append(rules, p.Rule)
			findings = append(findings, p.Command+" is denied, so "+p.Loss+".")
		case live.Unavailable:
			c.Status = max(c.Status, Note)
			findings = append(findings, p.Command+" is not on this server, so "+p.Loss+".")
		case live.Untried:
			c.Status = max(c.Status, Note)
			findings = append(findings, p.Command+" was not tried. Without "+p.Rule+", "+p.Loss+".")
		}
	}
	if len(granted) > 0 {
		findings = append(findings, "Allowed: "+strings.Join(granted, ", ")+".")
	}
	c.Finding = strings.Join(findings, "\n")
	if len(rules) > 0 {
		c.Commands = []string{"ACL SETUSER " + argument(e.User) + " " + strings.Join(rules, " ")}
	}
	return c
}

var plainArgument = regexp.MustCompile(`^[\w.:@-]+$`)

// argument quotes a name for redis-cli, if it needs that.
func argument(name string) string {
	if plainArgument.MatchString(name) {
		return name
	}
	return strconv.Quote(name)
}

func notifications(e *live.Examination) Check {
	c := Check{Name: "notifications", Finding: fmt.Sprintf("notify-keyspace-events is %q", e.Flags)}
	switch {
	case !e.Subscribe:
		c.Status, c.Finding = Note, "None can be received without PSUBSCRIBE."
		if e.FlagsKnown && e.Flags != e.WantedFlags {
			c.Status, c.Finding = Gap, c.Finding+" The server also lacks flags."
		}
	case !e.FlagsKnown && e.State.BesideCapture:
		c.Status, c.Finding = Note, "The flags are hidden. Check that notify-keyspace-events includes "+e.WantedFlags+"."
	case !e.FlagsKnown && e.State.Misses:
		c.Status, c.Finding = Note, "The flags are hidden, but a probe's miss was reported. Check that notify-keyspace-events includes "+e.WantedFlags+"."
	case !e.FlagsKnown:
		c.Status, c.Finding = Gap, e.State.Remedy
		if advice, command, ok := strings.Cut(c.Finding, " CONFIG SET "); ok {
			c.Finding, c.Commands = advice, []string{"CONFIG SET " + command}
		}
	case e.Flags == e.WantedFlags:
		c.Finding += ", which has all that drover needs."
	case e.WouldEnable:
		c.Status, c.Finding = Note, c.Finding+fmt.Sprintf(". drover run would make it %q; doctor has left it alone.", e.WantedFlags)
	default:
		c.Status, c.Finding = Gap, c.Finding+", which lacks flags that drover needs. Let --redis.enable-notifications add them, or run:"
	}
	if c.Status == Gap && e.FlagsKnown {
		c.Commands = []string{"CONFIG SET notify-keyspace-events " + e.WantedFlags}
	}
	return c
}

func bufferLimit(e *live.Examination) Check {
	c := Check{Name: "buffer limit", Finding: "Redis drops a subscriber that falls " + size(e.PubSubLimit) + " behind."}
	switch {
	case !e.FlagsKnown:
		c.Status, c.Finding = Note, "It cannot be read, and is taken to be the default of "+size(e.PubSubLimit)+"."
	case e.PubSubLimit == 0:
		c.Status, c.Finding = Note, "A subscriber's output buffer has no limit."
	}
	return c
}

func memory(e *live.Examination) Check {
	c, info := Check{Name: "memory"}, e.Info
	headroom, limited := info.Headroom()
	used := fmt.Sprintf("%s of %s used, %s to spare.", size(info.UsedMemory), size(info.MaxMemory), size(headroom))
	switch {
	case !info.Known:
		c.Status, c.Finding = Note, "Unknown without INFO."
	case !limited:
		c.Finding = size(info.UsedMemory) + " used, with no maxmemory."
	case info.Evicts:
		c.Finding = used + " When full, it evicts keys."
	case headroom >= safeHeadroom:
		c.Finding = used + " When full, it refuses writes."
	default:
		c.Status, c.Finding = Gap, used+" When full, it refuses writes, and a stalled reader's backlog could tip it over. If the host has the memory:"
		c.Commands = []string{fmt.Sprintf("CONFIG SET maxmemory %dmb", (info.UsedMemory+2*safeHeadroom)/mebibyte)}
	}
	return c
}

// guard says what keeps a drover that has stopped reading from filling the node's memory.
func guard(e *live.Examination) Check {
	c := Check{Name: "guard"}
	switch {
	case e.Leases():
		c.Finding = "Leases: if drover stalls, the server stops sending within " + units.Seconds(e.Exposure.Seconds()) + "."
		return c
	case e.Guarded():
		c.Finding = "The pubsub buffer limit: if drover stalls, it holds at most " + size(e.PubSubLimit) + " of the node's memory."
		return c
	case e.State.Commands:
		c.Finding = "None, and --redis.monitor-unguarded turns MONITOR on: a stalled drover could fill the node's memory."
	default:
		c.Finding = "None, so MONITOR stays off: a stalled drover could fill the node's memory."
	}
	c.Status = Gap
	limit := int64(32 * mebibyte)
	if headroom, limited := e.Info.Headroom(); limited {
		limit = min(limit, headroom/2)
	}
	switch {
	case canGrant(e, "WAIT"):
		c.Finding += " Granting WAIT, as above, mends that."
	case !e.Subscribe:
		c.Finding += " The buffer limit applies only with PSUBSCRIBE."
	case limit < mebibyte:
		c.Finding += " No buffer limit fits in its spare memory. Raise maxmemory, or accept the risk with --redis.monitor-unguarded."
	default:
		c.Finding += " Set a limit that fits in its spare memory; it applies to every subscriber:"
		c.Commands = []string{fmt.Sprintf(`CONFIG SET client-output-buffer-limit "pubsub %dmb %dkb 60"`, limit/mebibyte, limit/4096)}
	}
	return c
}

func canGrant(e *live.Examination, command string) bool {
	return slices.ContainsFunc(e.Permissions, func(p live.Permission) bool { return p.Command == command && p.Access == live.Denied })
}

func cost(e *live.Examination) Check {
	c, state := Check{Name: "cost"}, e.State
	load := "At " + units.Rounded(e.Info.CommandRate) + " commands a second, "
	switch {
	case e.Budget == 0:
		c.Finding = "MONITOR is off, as --redis.monitor-budget is 0%."
	case !state.Commands:
		c.Finding = "MONITOR would be off."
	case !e.Info.Known:
		c.Status, c.Finding = Note, "The load is unknown without INFO. MONITOR would be held to "+units.Percent(e.Budget)+" of a core."
	case state.Sampled:
		always := units.Percent(e.Info.MonitorCost()) + " of a core"
		if e.Info.MonitorCost() >= 1 {
			always = "more than a whole core"
		}
		c.Status, c.Finding = Note, fmt.Sprintf("%sMONITOR would take %s if it stayed on. The budget of %s buys windows that cover about %s of the time, so rates would be estimates.",
			load, always, units.Percent(e.Budget), units.Percent(state.Coverage))
	default:
		c.Finding = fmt.Sprintf("%sMONITOR would take %s of a core. The budget of %s keeps it on: coverage 100%%.", load, units.Percent(state.Cost), units.Percent(e.Budget))
	}
	if state.Misses && (state.Sampled || !state.Commands) {
		c.Finding += " Notifications stay on, and add a little for each miss."
	}
	return c
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }
