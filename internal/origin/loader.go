package origin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sony/gobreaker/v2"
	"golang.org/x/time/rate"
)

// The breaker opens after tripFailures in a row, or that many if they are half of the window's
// loads. After breakerPause it lets one load through, which the timeout always brings to an end.
const (
	tripFailures  = 5
	breakerWindow = 30 * time.Second
	breakerPause  = 5 * time.Second
)

// source is one kind of origin. Its errors are safe to show.
type source interface {
	// admit refuses captures that must not be sent.
	admit(captures []string) error
	fetch(ctx context.Context, captures []string) (Answer, error)
	close()
}

// Loader loads values from one origin. It is safe for concurrent use.
type Loader struct {
	source   source
	captures int
	timeout  time.Duration
	limiter  *rate.Limiter
	breaker  *gobreaker.CircuitBreaker[Answer]

	life    context.Context //nolint:containedctx // A flight outlives the call that started it.
	end     context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	lanes map[string]*lane
}

// lane holds the flights for one id, which run one at a time. It lasts only as long as they do.
type lane struct {
	turn    chan struct{}
	flights int
	// boarding has not asked the origin yet. No other may be joined: its answer could predate the call.
	boarding *flight
}

type flight struct {
	callers int
	cancel  context.CancelFunc
	done    chan struct{}
	answer  Answer
	err     error
}

// New validates the configuration and reads its secrets. It connects to nothing.
func New(c Config, captureNames []string) (*Loader, error) {
	if err := c.Check(captureNames); err != nil {
		return nil, err
	}
	c.Timeout, c.MaxBytes, c.Rate = cmp.Or(c.Timeout, defaultTimeout), cmp.Or(c.MaxBytes, defaultMaxBytes), cmp.Or(c.Rate, defaultRate)
	open := newSQLSource
	if c.HTTP != nil {
		open = newHTTPSource
	}
	src, err := open(c, captureNames)
	if err != nil {
		return nil, err
	}
	l := &Loader{
		source: src, captures: len(captureNames), timeout: c.Timeout, lanes: map[string]*lane{},
		limiter: rate.NewLimiter(rate.Limit(c.Rate), int(min(max(c.Rate/10, 1), maxConnections))),
		breaker: newBreaker(),
	}
	l.life, l.end = context.WithCancel(context.Background())
	return l, nil
}

func newBreaker() *gobreaker.CircuitBreaker[Answer] {
	return gobreaker.NewCircuitBreaker[Answer](gobreaker.Settings{
		Interval: breakerWindow, BucketPeriod: time.Second, Timeout: breakerPause, IsExcluded: sparesBreaker,
		ReadyToTrip: func(c gobreaker.Counts) bool {
			return c.ConsecutiveFailures >= tripFailures || c.TotalFailures >= max(tripFailures, c.TotalSuccesses)
		},
	})
}

// Load asks the origin about the key with these captures. The answer comes from a load that began
// after the call did. Calls may share a load, so the value must not be changed. Only ctx bounds
// the wait for the rate limit and for an earlier load of the same id.
func (l *Loader) Load(ctx context.Context, captures []string) (Answer, error) {
	if len(captures) != l.captures {
		return Answer{}, fmt.Errorf("%w: it has %d parts, and the rule captures %d", ErrBadID, len(captures), l.captures)
	}
	if err := cmp.Or(ctx.Err(), l.source.admit(captures)); err != nil {
		return Answer{}, err
	}
	if l.BreakerOpen() {
		return Answer{}, ErrBreakerOpen
	}
	ln, f := l.board(captures)
	if f == nil {
		return Answer{}, errCancelled
	}
	select {
	case <-f.done:
		return f.answer, f.err
	case <-ctx.Done():
		l.leave(ln, f)
		return Answer{}, ctx.Err()
	}
}

// board joins the id's next flight. There is none once the loader is closed.
func (l *Loader) board(captures []string) (*lane, *flight) {
	id := fmt.Sprintf("%q", captures)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.life.Err() != nil {
		return nil, nil
	}
	ln := l.lanes[id]
	if ln == nil {
		ln = &lane{turn: make(chan struct{}, 1)}
		l.lanes[id] = ln
	}
	if ln.boarding == nil {
		ctx, cancel := context.WithCancel(l.life)
		f, own := &flight{cancel: cancel, done: make(chan struct{})}, slices.Clone(captures)
		ln.boarding = f
		ln.flights++
		l.running.Go(func() {
			defer cancel()
			f.answer, f.err = l.fly(ctx, ln, f, own)
			l.mu.Lock()
			defer l.mu.Unlock()
			if ln.flights--; ln.flights == 0 {
				delete(l.lanes, id)
			}
			close(f.done)
		})
	}
	ln.boarding.callers++
	return ln, ln.boarding
}

// leave cancels a flight when its last caller has gone.
func (l *Loader) leave(ln *lane, f *flight) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if f.callers--; f.callers == 0 {
		ln.endBoarding(f)
		f.cancel()
	}
}

func (ln *lane) endBoarding(f *flight) {
	if ln.boarding == f {
		ln.boarding = nil
	}
}

func (l *Loader) fly(ctx context.Context, ln *lane, f *flight, captures []string) (Answer, error) {
	select {
	case ln.turn <- struct{}{}:
		defer func() { <-ln.turn }()
	case <-ctx.Done():
		return Answer{}, errCancelled
	}
	if l.limiter.Wait(ctx) != nil {
		return Answer{}, errCancelled
	}
	l.mu.Lock()
	ln.endBoarding(f)
	l.mu.Unlock()

	answer, err := l.breaker.Execute(func() (Answer, error) { return l.fetch(ctx, captures) })
	if errors.Is(err, gobreaker.ErrOpenState) || errors.Is(err, gobreaker.ErrTooManyRequests) {
		err = ErrBreakerOpen
	}
	return answer, err
}

func (l *Loader) fetch(ctx context.Context, captures []string) (Answer, error) {
	timed, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	answer, err := l.source.fetch(timed, captures)
	switch {
	case err == nil:
		return answer, nil
	case ctx.Err() != nil:
		return Answer{}, errCancelled
	case timed.Err() != nil:
		return Answer{}, fmt.Errorf("the origin did not answer within %v", l.timeout)
	default:
		return Answer{}, err
	}
}

// Timeout is how long the origin has for one load.
func (l *Loader) Timeout() time.Duration { return l.timeout }

// BreakerOpen reports whether loads are paused because the origin keeps failing.
func (l *Loader) BreakerOpen() bool { return l.breaker.State() == gobreaker.StateOpen }

// Close cancels the loads in progress and closes the connections.
func (l *Loader) Close() {
	l.mu.Lock()
	l.end()
	l.mu.Unlock()
	l.running.Wait()
	l.source.close()
}
