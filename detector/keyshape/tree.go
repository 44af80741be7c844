package keyshape

import (
	"bytes"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
)

const (
	// maxDepth is the number of segments that shape a pattern; one * stands for the rest.
	maxDepth = 10
	// established is the number of keys that show a word to be a name, not an id.
	established = 32
	// titleKeys is the most keys that one title is taken to have.
	titleKeys   = 8
	maxChildren = 192
	// fewThatMatter is the most words in one place that are spared for their use. If more have it, they are alike.
	fewThatMatter = 16
)

// doubt says how likely a word is to be an id in disguise, such as a user name.
type doubt uint8

const (
	likelyName doubt = iota // an id follows it, or it starts the key
	maybeID
	betweenIDs // it may be a title, as in 7-old-mill-2019
	wildcard
)

// fanOut is how many such words may follow one prefix before they are taken for ids.
var fanOut = [...]int{likelyName: 128, maybeID: 12, betweenIDs: 12}

// rootFanOut takes the place of that for words between ids at the start of a key, where an application may name all its families so.
const rootFanOut = 48

// Tree sorts keys into patterns, and keeps a value of the caller's for each. Parts that look
// like ids become * at once. Words become * when too many different ones share a position.
type Tree[T any] struct {
	// Create returns the value for a new pattern, or nil if there is no room for it.
	Create func(glob string) *T
	// Merge is called when a pattern turns out to be a case of a wider one. into may be nil.
	Merge func(from, into *T)
	// Rename is called when a pattern's version gives way to a *.
	Rename func(value *T, glob string)
	// Matters reports whether a pattern has had enough use to be no id's, though it has few keys.
	Matters func(*T) bool

	root node[T]
	// spelt, label and glob are room for the segment at hand, its node's label and the key's glob.
	spelt, label, glob []byte

	recent  [1024]candidate
	retired []*node[T]
	// full is true from a refusal by Create until a pattern has gone.
	full bool
	// settled is true if the latest key found all its nodes in place.
	settled bool
	// insist is true during FindBusy, and peeking during Peek.
	insist, peeking bool
	shortcuts       [2048]shortcut[T]
}

// candidate counts a word that was taken for an id, in case it keeps coming back.
type candidate struct{ tag, keys uint16 }

// Find returns the value of key's pattern, or nil if there is no room for that pattern. It
// expects to be asked about each key rarely, as it counts the calls as keys.
func (t *Tree[T]) Find(key []byte) *T {
	frame, id := frameOf(key)
	known := &t.shortcuts[frame%uint64(len(t.shortcuts))]
	if known.frame == frame && known.value != nil && !t.insist {
		return known.value
	}
	t.settled = true
	value, leaf := t.find(key)
	t.insist = false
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

// FindBusy is Find for a key that must not be judged with strangers: a word of its that has an id behind it
// stays a word, though others in its place have become *.
func (t *Tree[T]) FindBusy(key []byte) *T {
	t.insist = true
	return t.Find(key)
}

// Peek returns the value of the pattern that Find would put key in, if there is one already. It learns nothing.
func (t *Tree[T]) Peek(key []byte) *T {
	t.peeking = true
	value, _ := t.find(key)
	t.peeking = false
	return value
}

func (t *Tree[T]) find(key []byte) (*T, *node[T]) {
	var path [maxDepth + 1]*node[T]
	var s segment
	n, depth, at := &t.root, 0, place{first: true}
	// New nodes hang on the tree only once their pattern has room.
	var fork, branch *node[T]
	t.glob = t.glob[:0]
	for rest := key; len(rest) > 0; depth++ {
		s, rest = cutAfter(&s, rest)
		if depth == maxDepth {
			s, rest = segment{traits: opaque}, nil
		}
		at.last = len(rest) == 0
		// All versions share a node, so that a key's pattern outlasts a bump.
		start, end := s.version(at)
		t.spelt = s.spell(t.spelt[:0], at)
		fixed := bytes.IndexByte(t.spelt, '*') < 0
		if t.label = append(t.label[:0], t.spelt...); end > 0 && fixed {
			t.label = slices.Replace(t.label, start, end, '*')
		} else if end > 0 {
			t.label = append(append(t.label[:0], s.text[0], '*'), s.separators...)
		}
		child, keepsVersion := n.child(t.label), end > 0 && fixed
		if child == nil {
			t.settled = false
			doubt := t.widen(n, &s, rest, at.first)
			keepsVersion = keepsVersion && (doubt != wildcard || start == 0)
			if child = n.child(t.label); child == nil {
				if t.peeking || t.full && len(t.retired) == 0 {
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
		if keepsVersion {
			t.glob = append(t.glob, t.spelt...)
		} else {
			t.glob = append(t.glob, child.label...)
		}
		at.first, at.afterID = depth == 0 && len(s.text) == 0, at.afterID || child.wild && end == 0
		if n, path[depth] = child, child; !t.peeking {
			n.keys = min(n.keys+1, established)
		}
	}
	switch {
	case t.peeking && n.glob != string(t.glob) && !Match(n.glob, key): // another version
		return nil, nil
	case t.peeking:
	case n.value == nil:
		n.glob = string(t.glob)
		if n.value = t.Create(n.glob); n.value == nil {
			t.full = true
			return nil, nil
		}
		n.example = bytes.Clone(key)
	case n.glob != string(t.glob):
		t.dropVersion(path[:depth])
	}
	if fork != nil {
		fork.adopt(branch)
	}
	return n.value, n
}

// dropVersion puts a * in the glob of a pattern that has been seen with a second version.
func (t *Tree[T]) dropVersion(path []*node[T]) {
	t.glob = t.glob[:0]
	for _, step := range path {
		t.glob = append(t.glob, step.label...)
	}
	if leaf := path[len(path)-1]; leaf.glob != string(t.glob) {
		leaf.glob = string(t.glob)
		t.Rename(leaf.value, leaf.glob)
	}
}

// widen decides on a label that n has no child for, and turns it into * if n has seen too many.
func (t *Tree[T]) widen(n *node[T], s *segment, rest []byte, first bool) doubt {
	doubt, idFollows := maybeID, false
	for len(rest) > 0 && !idFollows {
		var later segment
		later, rest = cut(rest)
		idFollows = later.holdsID()
	}
	firstID, lastID := bytes.IndexByte(t.label, '*'), bytes.LastIndexByte(t.label, '*')
	switch {
	case len(n.children) >= maxChildren:
		t.label = append(t.label[:0], '*')
		return wildcard
	case len(t.label) > 0 && t.label[0] == '*' && len(t.label) <= 1+len(s.separators):
		return wildcard
	case !s.holdsID() && (idFollows || first && len(s.separators) > 0):
		doubt = likelyName
	case firstID < lastID:
		doubt = betweenIDs
	}
	most := fanOut[doubt]
	if doubt == betweenIDs && first {
		most = rootFanOut
	}
	if !t.peeking && !n.varies[doubt] && n.count(doubt) >= most {
		n.varies[doubt] = true
		t.retire(n, doubt)
	}
	if t.insist && idFollows && n.varies[doubt] && doubt != betweenIDs {
		clear(t.shortcuts[:])
		return doubt
	}
	namesFamily := idFollows || firstID >= 0
	if !n.varies[doubt] || namesFamily && !t.peeking && len(n.children) < maxChildren-16 && t.keepsComing(n) {
		return doubt
	}
	if doubt == betweenIDs { // the words around the ids may still be names
		t.label = slices.Delete(t.label, firstID, lastID)
		if child := n.child(t.label); child != nil {
			return child.doubt
		}
		return t.widen(n, s, rest, first)
	}
	t.label = append(append(t.label[:0], '*'), s.separators...)
	return wildcard
}

// retire gives up the words after n that have turned out to be ids.
func (t *Tree[T]) retire(n *node[T], d doubt) {
	var spared []*node[T]
	for _, child := range n.children {
		if child.keys < established && (d == likelyName && child.holds(t.Matters) || d == betweenIDs && child.doubt == d && child.keys > titleKeys) {
			spared = append(spared, child)
		}
	}
	if len(spared) > fewThatMatter {
		spared = nil
	}
	n.disown(func(child *node[T]) bool {
		if child.doubt != d || child.keys >= established || slices.Contains(spared, child) {
			return false
		}
		t.retired = append(t.retired, child)
		return true
	})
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
