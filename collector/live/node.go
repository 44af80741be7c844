package live

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/live/keysample"
	"github.com/drover/drover/collector/live/plan"
	"github.com/drover/drover/collector/live/safety"
)

var errSentinel = errors.New("it is a Sentinel, which holds no keys")

// node is what outlasts an attachment to one server. While there is a session, its lock guards it.
type node struct {
	source *Source
	sink   collector.Sink

	plan   *plan.Planner
	guard  safety.Guard
	random *rand.Rand
	// beforeDrop is the last INFO before the server fell silent and then closed a connection in MONITOR.
	beforeDrop Info
	// addedMisses is true while the flag for misses is on by drover's doing.
	addedMisses bool
	costSeconds float64
	offset      clockOffset

	keys keyPager
	// keyRemedy says what the node has refused the sampler.
	keyRemedy string

	state    collector.SourceState
	keyspace string
	attaches uint64
	last     Survey
	// warned is the remedy that was last logged, and wasRefusal the kind of the last failure.
	warned                      string
	warnedOfMonitor, wasRefusal bool
}

func newNode(s *Source, sink collector.Sink) *node {
	random := rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))
	n := &node{source: s, sink: sink, keyspace: s.place().Keyspace, plan: plan.New(s.opts.Budget, time.Now(), random), random: random}
	n.keys.Sampler = keysample.New()
	n.setState(collector.SourceState{Live: true})
	return n
}

// send names a batch's node and keyspace, and hands it over. A node that turns out to belong to
// another keyspace takes its leave of the old one.
func (n *node) send(b *collector.Batch) *collector.Batch {
	if keyspace := n.source.place().Keyspace; keyspace != n.keyspace {
		n.sink(&collector.Batch{Node: n.source.Name(), Keyspace: n.keyspace, State: &collector.SourceState{Live: true, Gone: true}})
		if n.keyspace = keyspace; b.State == nil {
			b.State = new(n.state)
		}
	}
	b.Node, b.Keyspace = n.source.Name(), n.keyspace
	return n.sink(b)
}

func (n *node) sendEvent(op collector.Op, flags collector.Flags, at time.Time) {
	b := &collector.Batch{}
	e := b.Add(nil, nil)
	e.Op, e.Flags, e.Time = op, flags, collector.TimeOf(at)
	n.send(b)
}

// setState sends the state, if it has changed, in a batch of its own.
func (n *node) setState(state collector.SourceState) {
	if state != n.state {
		n.state = state
		n.send(&collector.Batch{State: &state})
	}
}

// down reports that the node cannot be watched. An outage is logged once, and again if it turns
// into a refusal, which needs the user. Time goes on meanwhile, so that incidents can end.
func (n *node) down(err error) {
	isRefusal := isAccessError(err)
	if n.state.Problem == "" || isRefusal && !n.wasRefusal {
		message := "Redis is not being watched; drover keeps trying"
		if n.source.opts.Passive {
			message = "Redis is out of reach for probes and mitigation; drover keeps trying"
		}
		n.source.log.Warn(message, "err", err)
	}
	n.wasRefusal = isRefusal
	state := n.state
	state.Up, state.Problem, state.Cost, state.CommandRate = false, err.Error(), 0, 0
	n.setState(state)
	if n.attaches > 0 && !n.source.opts.Passive {
		n.send(&collector.Batch{Until: collector.TimeOf(time.Now())})
	}
}

// watch surveys the node, attaches, and reads until that fails or ctx ends.
func (n *node) watch(ctx context.Context) error {
	control := &control{source: n.source}
	defer control.close()
	if n.source.opts.Passive {
		return n.standBy(ctx, control)
	}
	survey, err := control.survey(ctx)
	if err != nil {
		return err
	}
	if survey.Info.Mode == "sentinel" {
		return errSentinel
	}
	n.source.tell(survey.Info)
	if survey.replaces(&n.last) {
		n.addedMisses = false
		n.source.log.Warn("Redis has restarted, or another server has taken its address")
		if !survey.Info.Replica || !n.source.place().PrimaryWatched {
			n.sendEvent(collector.OpRestart, 0, time.Now())
		}
	}
	n.last = survey
	return n.attach(ctx, control, survey)
}
