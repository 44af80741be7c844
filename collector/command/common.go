package command

import (
	"bytes"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/drover/drover/collector"
)

const (
	// A shape is common from its commonKeys'th key on, until it has not been stored for commonFor.
	commonKeys, commonFor = 4, 10 * time.Minute
	// mostCredit is how many other values in a row it takes to push out a common one.
	mostCredit = 16
	shapeSlots = 1 << 10
	// Once variedAfter values of a size have all differed, only one in lookEvery is looked at, until one repeats.
	variedAfter, lookEvery = 64, 13
	// A time has at least timeDigits digits, and a part of a key shorter than leastID turns up in a value by chance.
	timeDigits, leastID = 9, 3
	// A packed time lies in up to three chunks, so binary values are alike if no more than oddChunks differ.
	chunkLen, oddChunks = 4, 4
)

// shapes counts the keys under which small values have lately been stored. It holds only hashes, which go nowhere else.
type shapes struct {
	slots [shapeSlots]shape
	// unlike counts the values of about each size in a row that were like no other.
	unlike [collector.MaxCommonSize/chunkLen + 1]uint8
}

type shape struct {
	hash, lastKey uint64
	lastAt        collector.Time
	// chunks has a byte of a hash for each chunk of a binary value.
	chunks       [collector.MaxCommonSize / chunkLen]uint8
	keys, credit uint8
}

// looksAt reports whether isCommon needs the whole of the next value of a size.
func (t *shapes) looksAt(size int) bool {
	return size <= collector.MaxCommonSize && t.unlike[size/chunkLen] <= variedAfter
}

// isCommon takes note of a value that e stores, and reports whether many other keys have been given its like.
func (t *shapes) isCommon(e *collector.Event, key []byte, value Arg) bool {
	if value.Size > collector.MaxCommonSize {
		return false
	}
	looks, unlike := t.looksAt(value.Size), &t.unlike[value.Size/chunkLen]
	if *unlike++; *unlike == variedAfter+lookEvery {
		*unlike = variedAfter
	}
	if !looks || len(value.Text) != value.Size {
		return false
	}
	var buf [collector.MaxCommonSize]byte
	now := shape{lastKey: e.Hash, lastAt: e.Time, keys: 1}
	fixed, binary := appendFixed(buf[:0], value.Text, key[bytes.LastIndexAny(key, ":/")+1:])
	if binary {
		for i, c := range fixed {
			now.chunks[i/chunkLen] = 31*now.chunks[i/chunkLen] + c
		}
		now.hash = xxh3.Hash([]byte{byte(len(fixed)), byte(e.Part), byte(e.Part >> 8)})
	} else {
		now.hash = xxh3.Hash(fixed) + uint64(e.Part)
	}

	s := &t.slots[now.hash%shapeSlots]
	switch stale := e.Time.Sub(s.lastAt).Abs() > commonFor; {
	case !stale && s.hash == now.hash && (!binary || s.resembles(&now, len(fixed))):
		if s.lastKey != e.Hash {
			s.keys, s.credit, *unlike = min(s.keys+1, commonKeys), min(s.credit+1, mostCredit), 0
		}
		s.lastKey, s.lastAt, s.chunks = e.Hash, e.Time, now.chunks
		return s.keys == commonKeys
	case !stale && s.credit > 0:
		s.credit--
	default:
		*s = now
	}
	return false
}

func (s *shape) resembles(other *shape, size int) bool {
	odd, all := 0, (size+chunkLen-1)/chunkLen
	for i := range all {
		if s.chunks[i] != other.chunks[i] {
			odd++
		}
	}
	return odd <= oddChunks && odd < all
}

// appendFixed appends a value without what one marker may not share with the next: times written as text, and the key's id.
func appendFixed(dst, value, id []byte) (fixed []byte, binary bool) {
	numberAt, digits := 0, 0
	for _, c := range value {
		switch {
		case c-'0' <= 9:
			if digits++; digits == 1 {
				numberAt = len(dst)
			}
		case digits == 0, c == '.', c == '-', c == ':', c == 'T', c == ' ':
		case digits >= timeDigits:
			dst, digits = dst[:numberAt], 0
		default:
			digits = 0
		}
		dst, binary = append(dst, c), binary || c-' ' > '~'-' '
	}
	if digits >= timeDigits {
		dst = dst[:numberAt]
	}
	if at := bytes.Index(dst, id); len(id) >= leastID && at >= 0 && len(id) < len(dst) {
		dst = append(dst[:at], dst[at+len(id):]...)
	}
	return dst, binary
}
