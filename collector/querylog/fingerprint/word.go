package fingerprint

import (
	"encoding/binary"
	"math/bits"
)

// Words are most of a log, and their lengths defeat branch prediction. So they are read eight bytes
// at a time, as one number.
const (
	chunk = 8
	// ones times a byte is eight of that byte.
	ones = 0x0101010101010101
	// slotFactor gives each keyword a slot of its own.
	slotFactor = 0xe32504cbd929861b
)

type keywordSlot struct {
	word  uint64
	token token
}

var keywordTokens = map[token][]string{
	keyword:      {"select", "where", "and", "or", "between", "when", "then", "else", "limit", "offset", "like", "interval"},
	wordIs:       {"is", "not"},
	wordIn:       {"in", "array"},
	wordAny:      {"any", "all", "unnest"},
	wordValues:   {"values", "value"},
	wordPassword: {"password"},
	wordStdin:    {"stdin"},
	wordConstant: {"null", "true", "false"},
}

var keywordSlots = func() (table [256]keywordSlot) {
	for t, words := range keywordTokens {
		for _, word := range words {
			packed := firstChunk([]byte(word))
			table[packed*slotFactor>>56] = keywordSlot{packed, t}
		}
	}
	return table
}()

// firstChunk returns the first eight bytes of b, padded with zeros.
func firstChunk(b []byte) uint64 {
	if len(b) >= chunk {
		return binary.LittleEndian.Uint64(b)
	}
	var padded [chunk]byte
	copy(padded[:], b)
	return binary.LittleEndian.Uint64(padded[:])
}

// wordToken returns the token of the word that is the first n bytes of sql.
func wordToken(sql []byte, n int) token {
	lower := (firstChunk(sql) | 0x20*ones) & (1<<(8*uint(n)) - 1)
	if slot := &keywordSlots[lower*slotFactor>>56]; slot.word == lower && n <= chunk {
		return slot.token
	}
	return operand
}

// wordEnd returns the index of the first byte from i on that is not among wordBytes.
func wordEnd(sql []byte, i int) int {
	for ; ; i += chunk {
		c := firstChunk(sql[i:])
		low := c & (0x7f * ones)
		inWord := c | within(low|0x20*ones, 'a', 'z') | within(low, '0', '9') | within(low, '_', '_') | within(low, '$', '$')
		if others := ^inWord & (0x80 * ones); others != 0 {
			return i + bits.TrailingZeros64(others)/8
		}
	}
}

// within sets the top bit of each of eight ASCII bytes if it lies in a range.
func within(ascii, first, last uint64) uint64 {
	return (ascii + (0x80-first)*ones) &^ (ascii + (0x7f-last)*ones)
}
