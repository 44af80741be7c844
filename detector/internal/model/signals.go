package model

// Signal passes a fact to those who listen, in the order in which they began to.
type Signal[T any] struct{ listeners []func(T) }

// Listen adds a listener.
func (s *Signal[T]) Listen(listener func(T)) { s.listeners = append(s.listeners, listener) }

// Send calls the listeners.
func (s *Signal[T]) Send(fact T) {
	for _, listener := range s.listeners {
		listener(fact)
	}
}

// Signals are the facts that cannot wait for the next tick. Most events send none, so that they cost little.
type Signals struct {
	// WaitReviewed is sent at each tick while a cached key's misses wait for their first fill, and once more when they no longer do.
	WaitReviewed Signal[*TrackedKey]
	// RunBegan is sent for the first of a run of fills, RunGrew when it has more evidence, and RunEnded at its end.
	RunBegan, RunGrew, RunEnded Signal[*TrackedKey]
	// KeyRated is sent each second, when a tracked key has its new rates.
	KeyRated Signal[KeySecond]
	// FoundAbsent is sent for a lookup that has turned out to be for an id that does not exist.
	FoundAbsent Signal[*Lookup]
	// Glimpsed is sent for what tells the clients of such lookups from the rest.
	Glimpsed Signal[Glimpse]
	// CacheLost is sent for a flush, a restart or a failover that emptied a cache in use.
	CacheLost Signal[BulkLoss]
}

// KeySecond is a tracked key at the end of a second.
type KeySecond struct {
	Key *TrackedKey
	At  Time
}
