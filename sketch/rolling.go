package sketch

// Rolling makes a recent window out of summaries that cannot forget. Once it has rotated, two
// overlapping summaries take every update: the older one answers, and the newer one takes its
// place at the next rotation. So the answer covers between one and two periods.
type Rolling[T any] struct {
	pair    [2]T
	rotated bool
}

// All returns the summaries that must take each update.
func (r *Rolling[T]) All() []T {
	if r.rotated {
		return r.pair[:]
	}
	return r.pair[:1]
}

// Window returns the summary that covers the window.
func (r *Rolling[T]) Window() *T { return &r.pair[0] }

// Rotate starts a period with an empty summary, and drops the one from two periods ago.
func (r *Rolling[T]) Rotate(empty T) {
	if r.rotated {
		r.pair[0] = r.pair[1]
	}
	r.pair[1], r.rotated = empty, true
}
