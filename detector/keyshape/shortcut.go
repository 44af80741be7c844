package keyshape

import (
	"math/bits"

	"github.com/zeebo/xxh3"
)

// shortcut remembers the pattern of keys that differ only in their last id. Most new keys are
// like an earlier one in that way, and are spared the walk down the tree.
type shortcut[T any] struct {
	frame uint64
	value *T
}

// frameOf finds the last token with a digit, and hashes what stands around it.
func frameOf(key []byte) (frame uint64, id []byte) {
	const alphanumeric, uuidHead = lower | upper | digit, 24
	end := len(key)
	for end > 0 && byteTraits[key[end-1]]&digit == 0 {
		end--
	}
	if end == 0 {
		return 0, nil
	}
	start := end - 1
	for start > 0 && byteTraits[key[start-1]]&alphanumeric != 0 {
		start--
	}
	for end < len(key) && byteTraits[key[end]]&alphanumeric != 0 {
		end++
	}
	switch {
	case end-start == 12 && start >= uuidHead && key[start-1] == '-' && key[start-16] == '-':
		start -= uuidHead
	case start == 0 || byteTraits[key[start]]&digit == 0 && end-start <= 3:
		// The letters may be part of the pattern, as in key123 or v2.
		for start < end && byteTraits[key[start]]&digit == 0 {
			start++
		}
	}
	frame = xxh3.Hash(key[:start])
	if end < len(key) {
		frame = bits.RotateLeft64(frame, 1) ^ xxh3.Hash(key[end:])
	}
	return frame, key[start:end]
}
