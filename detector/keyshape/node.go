package keyshape

import "slices"

// node is one segment of one or more patterns.
type node[T any] struct {
	label    string
	children []*node[T]
	byLabel  map[string]*node[T] // an index of many children, made when it is needed
	keys     uint32              // that have passed through
	doubt    doubt
	wild     bool           // the label has a *
	varies   [wildcard]bool // by doubt: new words count as ids
	value    *T
	glob     string
	example  []byte
}

// fewChildren is the most that are quicker to go through than to look up.
const fewChildren = 8

func (n *node[T]) child(label []byte) *node[T] {
	if len(n.children) <= fewChildren {
		for _, child := range n.children {
			if child.label == string(label) {
				return child
			}
		}
		return nil
	}
	if n.byLabel == nil {
		n.byLabel = make(map[string]*node[T], len(n.children))
		for _, child := range n.children {
			n.byLabel[child.label] = child
		}
	}
	return n.byLabel[string(label)]
}

func (n *node[T]) adopt(child *node[T]) {
	if n.children = append(n.children, child); n.byLabel != nil {
		n.byLabel[child.label] = child
	}
}

func (n *node[T]) disown(unwanted func(*node[T]) bool) {
	n.children, n.byLabel = slices.DeleteFunc(n.children, unwanted), nil
}

func (n *node[T]) count(d doubt) (children int) {
	for _, child := range n.children {
		if child.doubt == d {
			children++
		}
	}
	return children
}

// holds reports whether a pattern that goes through n passes a test.
func (n *node[T]) holds(test func(*T) bool) bool {
	return n.value != nil && test(n.value) || slices.ContainsFunc(n.children, func(child *node[T]) bool { return child.holds(test) })
}

func (n *node[T]) forget(drop func(*T) bool) (empty bool) {
	if n.value != nil && drop(n.value) {
		n.value, n.example = nil, nil
	}
	n.disown(func(child *node[T]) bool { return child.forget(drop) })
	return n.value == nil && len(n.children) == 0
}
