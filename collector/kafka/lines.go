package kafka

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/querylog"
)

const (
	// maxOrigins is the most logs that are read from one topic at a time.
	maxOrigins = 64
	// maxHeldBytes bounds the pieces that wait for their turn, in all logs together.
	maxHeldBytes = 32 << 20
	// A log is forgotten after idleBeats with no message or, if another needs its place, after
	// uselessBeats with no statement.
	idleBeats    = 300 * beatsPerSecond
	uselessBeats = 10 * beatsPerSecond
	// maxStrays is how much may be skipped before a topic that has had no record is reported.
	maxStrays = 200
	// linesSettle is how long after its time a statement is taken to have been read.
	linesSettle = time.Second

	noLogProblem = "the topic holds no known query log: ship a PostgreSQL, MySQL or MariaDB log, " +
		"as text or as JSON with each line in message or log. For Redis traffic, use drover forward and --kafka.events-topic"
)

// The reasons for which Lines skips a message, or one of the objects in it.
const (
	skipTooLarge      = "oversized"
	skipUndecodable   = "corrupt"
	skipNoLine        = "no_line"
	skipUnknownFormat = "unknown_format"
	skipOutOfOrder    = "out_of_order"
	skipTooManyLogs   = "too_many_logs"
)

// Lines is a collector.Source of the statements in the query logs that shippers write to a topic.
type Lines struct {
	config  Config
	topic   string
	options querylog.Options

	topicSource

	// mu guards the rest.
	mu         sync.Mutex
	sink       collector.Sink
	now        beat
	origins    map[[3]uint64]*origin
	heldBytes  int
	partitions int
	// problem is the transport's.
	problem string
	// recognised is true once any log has had a record.
	recognised bool
	state      collector.SourceState
}

// NewLines returns a source that starts at the topic's newest messages. It does not connect.
func NewLines(c Config, topic string, options querylog.Options) *Lines {
	options.Node = "kafka:" + topic
	return &Lines{
		config: c, topic: topic, options: options, origins: map[[3]uint64]*origin{},
		topicSource: topicSource{status: Status{Skipped: map[string]uint64{
			skipTooLarge: 0, skipUndecodable: 0, skipNoLine: 0, skipUnknownFormat: 0, skipOutOfOrder: 0, skipTooManyLogs: 0,
		}}},
	}
}

// Run reads until ctx ends, and fails as Tail does. It calls sink, which may block, one call at a time.
func (l *Lines) Run(ctx context.Context, sink collector.Sink) error {
	l.sink = sink
	l.report()
	done := make(chan error)
	go func() { done <- Tail(ctx, l.config, l.topic, l.handler()) }()
	ticker := time.NewTicker(beatTime)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			l.tick()
		case err := <-done:
			l.interrupt(func() {})
			return err
		}
	}
}

func (l *Lines) handler() Handler {
	return Handler{
		Message:   l.take,
		Assigned:  func(partitions []int) { l.interrupt(func() { l.partitions = len(partitions) }) },
		Oversized: func() { l.interrupt(func() { l.skip(skipTooLarge, 1) }) },
		Corrupt:   func() { l.interrupt(func() { l.skip(skipUndecodable, 1) }) },
		Problem:   func(problem string) { l.interrupt(func() { l.problem = problem }) },
	}
}

// interrupt takes in news after which any log may have a gap.
func (l *Lines) interrupt(news func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, o := range l.origins {
		o.finish()
	}
	news()
	l.report()
}

func (l *Lines) take(partition int, key, value []byte) {
	l.statusMu.Lock()
	l.status.Messages, l.status.Bytes = l.status.Messages+1, l.status.Bytes+uint64(len(value))
	l.statusMu.Unlock()

	l.mu.Lock()
	defer l.mu.Unlock()
	empty := l.pieces(key, value, func(p piece) {
		id := originID(p, key)
		o := l.origins[id]
		if o == nil {
			if !l.makeRoom() {
				l.skip(skipTooManyLogs, 1)
				return
			}
			o = l.newOrigin(partition)
			l.origins[id] = o
		}
		o.add(p, partition, len(key) > 0 || l.partitions == 1)
		if l.heldBytes > maxHeldBytes {
			for _, o := range l.origins {
				o.release(l.now)
			}
		}
	})
	if empty > 0 {
		l.skip(skipNoLine, empty)
	}
}

// makeRoom reports whether another log can be read.
func (l *Lines) makeRoom() bool {
	for id, o := range l.origins {
		if len(l.origins) < maxOrigins {
			break
		}
		if l.now-o.useful >= uselessBeats {
			o.finish()
			delete(l.origins, id)
		}
	}
	return len(l.origins) < maxOrigins
}

func (l *Lines) skip(reason string, n int) {
	l.statusMu.Lock()
	defer l.statusMu.Unlock()
	l.status.Skipped[reason] += uint64(n)
}

func (l *Lines) tick() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.now++
	for id, o := range l.origins {
		if o.tick(); l.now-o.heard >= idleBeats {
			o.finish()
			delete(l.origins, id)
		}
	}
	l.report()
	if l.now%beatsPerSecond == 1 {
		l.sink(&collector.Batch{Node: l.options.Node, Until: collector.TimeOf(time.Now().Add(-linesSettle))})
	}
}

// report sends the state, if it has changed.
func (l *Lines) report() {
	state := collector.SourceState{ID: l.options.Node, Live: true, Log: true, Problem: l.problem}
	for _, o := range l.origins {
		if remedy := o.remedy(); remedy != "" { // always the same of several
			state.Remedy = min(cmp.Or(state.Remedy, remedy), remedy)
		}
	}

	l.statusMu.Lock()
	if skipped := l.status.Skipped; !l.recognised && skipped[skipNoLine]+skipped[skipUnknownFormat] >= maxStrays {
		state.Problem = cmp.Or(state.Problem, noLogProblem)
	}
	state.Up = l.partitions > 0 && state.Problem == ""
	l.status.Up, l.status.Problem, l.status.QueuedBytes = state.Up, state.Problem, uint64(l.heldBytes)
	l.statusMu.Unlock()

	if state == l.state {
		return
	}
	log := cmp.Or(l.config.Logger, slog.New(slog.DiscardHandler))
	if state.Problem == noLogProblem && l.state.Problem != noLogProblem {
		log.Warn("a query log is not being read", "query_log", l.options.Node, "problem", state.Problem)
	}
	if state.Remedy != "" && state.Remedy != l.state.Remedy {
		log.Warn(state.Remedy, "query_log", l.options.Node)
	}
	l.state = state
	l.sink(&collector.Batch{Node: l.options.Node, State: &state})
}
