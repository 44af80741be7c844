package keyshape

import "strings"

// Path is the way to one pattern. It holds no more of a key than the pattern's glob does.
type Path struct {
	Glob string `json:"glob"`
	// Steps begins with the tree's root.
	Steps []Step `json:"steps"`
}

// Step is what has been learned of one segment.
type Step struct {
	Label  string         `json:"label"`
	Keys   uint32         `json:"keys"`
	Doubt  doubt          `json:"doubt"`
	Varies [wildcard]bool `json:"varies"`
}

// Paths yields each pattern's value, and the way to it.
func (t *Tree[T]) Paths(yield func(*T, Path) bool) { t.root.paths(nil, yield) }

func (n *node[T]) paths(steps []Step, yield func(*T, Path) bool) bool {
	steps = append(steps[:len(steps):len(steps)], Step{n.label, n.keys, n.doubt, n.varies})
	if n.value != nil && !yield(n.value, Path{n.glob, steps}) {
		return false
	}
	for _, child := range n.children {
		if !child.paths(steps, yield) {
			return false
		}
	}
	return true
}

// Graft makes the pattern of another tree's path, and returns its value, or nil if there is no room.
func (t *Tree[T]) Graft(path Path) *T {
	if len(path.Steps) == 0 || len(path.Steps) > maxDepth+2 {
		return nil
	}
	n := &t.root
	n.varies = path.Steps[0].Varies
	for _, s := range path.Steps[1:] {
		child := n.child([]byte(s.Label))
		if child == nil {
			child = &node[T]{label: s.Label, keys: min(s.Keys, established), doubt: min(s.Doubt, wildcard), varies: s.Varies, wild: strings.Contains(s.Label, "*")}
			n.adopt(child)
		}
		n = child
	}
	if n.value == nil {
		n.glob, n.value, n.example = path.Glob, t.Create(path.Glob), []byte(strings.ReplaceAll(path.Glob, "*", "1234"))
	}
	return n.value
}
