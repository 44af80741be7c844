package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/collector/live"
	"github.com/drover/drover/collector/live/safety"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/report/units"
)

// nodesAtOnce keeps a large cluster within the usual limit on open files.
const nodesAtOnce = 128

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
	s := Section{Name: e.Name, User: e.User, Sees: state.Up && (state.Commands || state.Misses || state.RanksKeys), Sampled: state.Sampled, MonitorOff: state.MonitorOff}
	s.BesideCapture, s.addsEvictions = state.BesideCapture, state.Evictions
	s.readsUnseen, s.fillsUnseen = state.LacksReadRates(), s.Sees && !state.Commands && (!state.Misses || !state.Writes)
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
			findings = append(findings, p.Command+" is not on this server"+p.Aside()+", so "+p.Loss+".")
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
		c.Commands = []string{"ACL SETUSER " + live.QuoteArgument(e.User) + " " + strings.Join(rules, " ")}
	}
	return c
}

func argument(name string) string { return live.QuoteArgument(name) }

func notifications(e *live.Examination) Check {
	c := Check{Name: "notifications", Finding: fmt.Sprintf("notify-keyspace-events is %q", e.Flags)}
	switch {
	case !e.Subscribe:
		c.Status, c.Finding = Note, "None can be received without PSUBSCRIBE."
		if e.FlagsKnown && e.Flags != e.WantedFlags {
			c.Status, c.Finding = Gap, c.Finding+" The server also lacks flags."
			c.Commands = []string{e.SetFlags}
		}
	case !e.FlagsKnown && e.State.BesideCapture:
		c.Status, c.Finding = Note, "The flags are hidden. Check that notify-keyspace-events includes "+e.WantedFlags+"."
	case !e.FlagsKnown && e.State.Misses:
		c.Status, c.Finding = Note, "The flags are hidden, but a probe's miss was reported. Check that notify-keyspace-events includes "+e.WantedFlags+"."
	case e.Remedy.Text != "":
		if c.Status, c.Finding = Gap, c.Finding+". "+e.Remedy.Text; !e.FlagsKnown {
			c.Finding = e.Remedy.Text
		}
		if e.Remedy.Command != "" {
			c.Commands = []string{e.Remedy.Command}
		}
	case e.WouldEnable:
		c.Status, c.Finding = Note, c.Finding+fmt.Sprintf(". drover run would make it %q; doctor has left it alone.", e.WantedFlags)
	default:
		c.Finding += ", which has all that drover needs."
	}
	return c
}

func bufferLimit(e *live.Examination) Check {
	c := Check{Name: "buffer limit", Finding: "Redis drops a subscriber that falls " + size(e.PubSubLimit) + " behind."}
	switch {
	case !e.LimitKnown:
		c.Status, c.Finding = Note, "It cannot be read, and is taken to be "+size(e.PubSubLimit)+". If it is not, say so with --redis.pubsub-limit."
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
	default:
		c.Finding = used + " When full, it refuses writes."
	}
	return c
}

// guard says what keeps a drover that has stopped reading from filling the node's memory.
func guard(e *live.Examination) Check {
	c, state := Check{Name: "guard"}, e.State
	switch {
	case state.MonitorOff != nil:
		c.Status, c.Finding = Gap, "MONITOR stays off; see above."
	case state.Commands && e.Verdict.Obstacle != safety.None:
		c.Status, c.Finding = Gap, "None, and --redis.monitor-unguarded turns MONITOR on: "+e.Verdict.WorstCase()+"."
		if remedy := e.Verdict.Remedy(); remedy.Command != "" {
			c.Finding, c.Commands = c.Finding+" "+remedy.Text, []string{remedy.Command}
		}
		return c
	case state.Commands || !e.NeedsLease:
		c.Finding = "The pubsub limit: if drover stalls, it holds at most " + size(e.PubSubLimit) + ", which the node can spare."
		return c
	}
	if e.Exposure > 0 {
		c.Finding += " Notifications would come on a lease: if drover stalls, the server stops sending within " + units.Seconds(e.Exposure.Seconds()) + "."
	} else if e.NeedsLease {
		c.Status, c.Finding = Gap, c.Finding+" Notifications have no lease, and the node cannot spare a full buffer."
	}
	c.Finding = strings.TrimSpace(c.Finding)
	return c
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
