package model

// PerPattern gives its owner a T for each pattern, which nobody else can reach and which goes when the pattern does.
// Make it with AttachToPatterns: the zero value would overwrite another owner's state.
type PerPattern[T any] struct{ index int }

// AttachToPatterns makes a PerPattern.
func AttachToPatterns[T any](m *Model) PerPattern[T] {
	m.patterns.attachments++
	return PerPattern[T]{m.patterns.attachments - 1}
}

// Of returns the pattern's T, which starts as the zero value.
func (a PerPattern[T]) Of(p *Pattern) *T {
	for len(p.attached) <= a.index {
		p.attached = append(p.attached, nil)
	}
	state, ok := p.attached[a.index].(*T)
	if !ok {
		state = new(T)
		p.attached[a.index] = state
	}
	return state
}

// Reset sets the T of every pattern to the zero value.
func (a PerPattern[T]) Reset(m *Model) {
	var zero T
	for p := range m.Patterns() {
		*a.Of(p) = zero
	}
}

// PerKey gives its owner a T for each tracked key. The zero value is ready to use.
type PerKey[T any] struct{ places []keyPlace[T] }

type keyPlace[T any] struct {
	serial uint64
	state  T
}

// Of returns the key's T, which starts as the zero value. The pointer is valid until Of is called for another key.
func (a *PerKey[T]) Of(t *TrackedKey) *T {
	for len(a.places) <= int(t.place) {
		a.places = append(a.places, keyPlace[T]{})
	}
	place := &a.places[t.place]
	if place.serial != t.serial {
		*place = keyPlace[T]{serial: t.serial}
	}
	return &place.state
}
