package keyshape

import (
	"bytes"
	"strings"

	"github.com/zeebo/xxh3"
)

const (
	// maxDepth is the number of segments that shape a pattern; one * stands for the rest.
	maxDepth = 10
	// established is the number of keys that show a word to be a name, not an id.
	established = 32
	maxChildren = 192
)

// doubt says how likely a word is to be an id in disguise, such as a user name.
type doubt uint8

const (
	likelyName doubt = iota // an id follows it, or it starts the key
	maybeID
	wildcard
)

// fanOut is how many such words may follow one prefix before they are taken for ids.
var fanOut = [...]int{likelyName: 128, maybeID: 12}

// Tree sorts keys into patterns, and keeps a value of the caller's for each. Parts that look
// like ids become * at once. Words become * when too many different ones share a position.
type Tree[T any] struct {
	// Create returns the value for a new pattern, or nil if there is no room for it.
	Create func(glob string) *T
	// Merge is called when a pattern turns out to be a case of a wider one. into may be nil.
	Merge func(from, into *T)

	root    node[T]
	label   []byte
	recent  [1024]candidate
	retired []*node[T]
	// full is true from a refusal by Create until a pattern has gone.
	full bool
	// settled is true if the latest key found all its nodes in place.
	settled   bool
	shortcuts [2048]shortcut[T]
}

// candidate counts a word that was taken for an id, in case it keeps coming back.
type candidate struct{ tag, keys uint16 }

// Find returns the value of key's pattern, or nil if there is no room for that pattern. It
// expects to be asked about each key rarely, as it counts the calls as keys.
func (t *Tree[T]) Find(key []byte) *T {
	frame, id := frameOf(key)
	known := &t.shortcuts[frame%uint64(len(t.shortcuts))]
	if known.frame == frame && known.value != nil {
		return known.value
	}
	t.settled = true
	value, leaf := t.find(key)
	if t.settled && value != nil && id != nil && leaf.keys == established && !strings.Contains(leaf.glob, string(id)) {
		*known = shortcut[T]{frame, value}
	}
	if len(t.retired) > 0 {
		t.full = false
		clear(t.shortcuts[:])
	}
	for len(t.retired) > 0 {
		last := len(t.retired) - 1
		n := t.retired[last]
		t.retired = append(t.retired[:last], n.children...)
		if n.value != nil {
			into, _ := t.find(n.example)
			t.Merge(n.value, into)
			t.full = false
		}
	}
	return value
}

func (t *Tree[T]) find(key []byte) (*T, *node[T]) {
	var path [maxDepth + 1]*node[T]
	n, depth, sawID := &t.root, 0, false
	// New nodes hang on the tree only once their pattern has room.
	var fork, branch *node[T]
	for rest := key; len(rest) > 0; depth++ {
		var s segment
		s, rest = cut(rest)
		if depth == maxDepth {
			s, rest = segment{traits: opaque}, nil
		}
		first := depth == 0 || depth == 1 && len(t.label) > 0 && byteTraits[t.label[0]] == separator
		t.spell(&s, first, len(rest) == 0, sawID)
		child := n.child(t.label)
		if child == nil {
			t.settled = false
			doubt := t.widen(n, &s, rest, first)
			if child = n.child(t.label); child == nil {
				if t.full && len(t.retired) == 0 {
					return nil, nil
				}
				child = &node[T]{label: string(t.label), doubt: doubt, wild: bytes.IndexByte(t.label, '*') >= 0}
				if fork == nil {
					fork, branch = n, child
				} else {
					n.adopt(child)
				}
			}
		}
		sawID = sawID || child.wild
		n, path[depth] = child, child
		n.keys = min(n.keys+1, established)
	}
	if n.value == nil {
		var glob []byte
		for _, step := range path[:depth] {
			glob = append(glob, step.label...)
		}
		n.glob = string(glob)
		if n.value = t.Create(n.glob); n.value == nil {
			t.full = true
			return nil, nil
		}
		n.example = bytes.Clone(key)
	}
	if fork != nil {
		fork.adopt(branch)
	}
	return n.value, n
}

// spell sets t.label to the glob for one segment, judged by its looks alone.
func (t *Tree[T]) spell(s *segment, first, last, sawID bool) {
	label := t.label[:0]
	if start, end, varies := s.variable(first, last, sawID); varies {
		label = append(append(append(label, s.text[:start]...), '*'), s.text[end:]...)
	} else {
		label = append(label, s.text...)
	}
	label = append(label, s.separators...)
	t.label = label
}

// variable returns the part of the segment that a * stands for, if any.
func (s *segment) variable(first, last, sawID bool) (start, end int, varies bool) {
	switch {
	case !s.holdsID():
		return 0, len(s.text), last && !first && !sawID // display:home and display:sale are two of a kind
	case first && !last && isNamespace(s):
		return 0, 0, false
	}
	before, _, after := s.split()
	if first && len(before) == 0 {
		if stem := bytes.TrimRight(s.text, "0123456789"); len(stem) >= 3 && isWord(stem) {
			before, after = stem, nil
		}
	}
	return len(before), len(s.text) - len(after), true
}

// isNamespace reports whether a key's first segment, though it has digits, may be a constant
// such as Django's version or "shop2".
func isNamespace(s *segment) bool {
	if s.traits&(opaque|nonASCII) != 0 || len(s.text) > 24 {
		return false
	}
	if len(s.text) <= 2 {
		return true
	}
	before, _, _ := s.split()
	return len(before) == 0 && s.traits&nonHex != 0 && byteTraits[s.text[0]]&digit == 0 && len(s.text) < 16 ||
		len(before) > 0 && len(s.text)-len(before) <= 12
}

// widen decides on a label that n has no child for, and turns it into * if n has seen too many.
func (t *Tree[T]) widen(n *node[T], s *segment, rest []byte, first bool) doubt {
	doubt, idFollows := maybeID, false
	for len(rest) > 0 && !idFollows {
		var later segment
		later, rest = cut(rest)
		idFollows = later.holdsID()
	}
	switch {
	case len(n.children) >= maxChildren:
		t.label = append(t.label[:0], '*')
		return wildcard
	case len(t.label) > 0 && t.label[0] == '*' && len(t.label) <= 1+len(s.separators):
		return wildcard
	case !s.holdsID() && (idFollows || first && len(s.separators) > 0):
		doubt = likelyName
	}
	if !n.varies[doubt] && n.count(doubt) >= fanOut[doubt] {
		n.varies[doubt] = true
		n.disown(func(child *node[T]) bool {
			if child.doubt != doubt || child.keys >= established {
				return false
			}
			t.retired = append(t.retired, child)
			return true
		})
	}
	namesFamily := idFollows || bytes.IndexByte(t.label, '*') >= 0
	if !n.varies[doubt] || namesFamily && len(n.children) < maxChildren-16 && t.keepsComing(n) {
		return doubt
	}
	t.label = append(append(t.label[:0], '*'), s.separators...)
	return wildcard
}

// keepsComing reports whether t.label, though taken for an id, has led to many keys.
func (t *Tree[T]) keepsComing(n *node[T]) bool {
	hash := xxh3.Hash(t.label) ^ xxh3.HashString(n.label)
	c, tag := &t.recent[hash%uint64(len(t.recent))], uint16(hash>>48)
	switch {
	case c.tag == tag:
		c.keys = min(c.keys+1, established)
	case c.keys > 0:
		c.keys--
	default:
		*c = candidate{tag: tag, keys: 1}
	}
	return c.tag == tag && c.keys >= established
}

// Reopen makes the tree ask Create again after a refusal.
func (t *Tree[T]) Reopen() { t.full = false }

// Forget removes the patterns for which drop returns true.
func (t *Tree[T]) Forget(drop func(*T) bool) {
	t.root.forget(drop)
	t.Reopen()
	clear(t.shortcuts[:])
}
