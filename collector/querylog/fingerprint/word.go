package fingerprint

import (
	"encoding/binary"
	"math/bits"
	"unicode"
	"unicode/utf8"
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

// chunkToken returns the token of the word of n bytes whose first chunk is given.
func chunkToken(first uint64, n int) token {
	lower := (first | 0x20*ones) & (1<<(8*uint(n)) - 1)
	if slot := &keywordSlots[lower*slotFactor>>56]; slot.word == lower && n <= chunk {
		return slot.token
	}
	return operand
}

// wordEnd returns where the word that goes on at i ends.
func wordEnd(sql []byte, i int) int {
	for {
		n := wordLen(firstChunk(sql[i:]))
		if i += n; n == chunk {
			continue
		}
		if i == len(sql) || sql[i] < utf8.RuneSelf {
			return i
		}
		r, size := decodeRune(sql[i:])
		if !isLetter(r) && !unicode.IsDigit(r) {
			return i
		}
		i += size
	}
}

// decodeRune also knows the no-break space of Latin-1.
func decodeRune(b []byte) (r rune, size int) {
	if b[0] == '\u00a0' {
		return '\u00a0', 1
	}
	return utf8.DecodeRune(b)
}

// isLetter takes what is not UTF-8 for a letter of another encoding.
func isLetter(r rune) bool { return r == utf8.RuneError || unicode.IsLetter(r) || unicode.IsMark(r) }

// wordLen returns how many of eight bytes, from the first on, are ASCII and among wordBytes.
func wordLen(c uint64) int {
	low := c & (0x7f * ones)
	inWord := within(low|0x20*ones, 'a', 'z') | within(low, '0', '9') | within(low, '_', '_') | within(low, '$', '$')
	return bits.TrailingZeros64((c|^inWord)&(0x80*ones)) / 8
}

// plainWords is a shortcut for word. It copies a row of short names and keywords, with the spaces, commas
// and points between them, and returns where it stopped.
func (l *lexer) plainWords(start int) int {
	sql, last := l.sql, l.last
	end := start
	for i := start; i+2*chunk+2 <= len(sql) && (sql[i]|0x20)-'a' < 26; {
		ahead := (*[2*chunk + 2]byte)(sql[i:])
		first := binary.LittleEndian.Uint64(ahead[:])
		n := wordLen(first)
		if n == chunk {
			n += wordLen(binary.LittleEndian.Uint64(ahead[chunk:]))
		}
		t, next := chunkToken(first, n), ahead[n]
		if t >= wordStdin || next != ' ' && next != ',' && next != '.' {
			break
		}
		last, end, i = t, i+n, i+n+1
		if next == ',' && ahead[n+1] == ' ' {
			i++
		}
	}
	if end > start {
		l.begin(last)
		l.text = append(l.text, sql[start:end]...)
		l.groups[min(l.depth, maxDepth-1)].rowEnd = 0
	}
	return end
}

// within sets the top bit of each of eight ASCII bytes if it lies in a range.
func within(ascii, first, last uint64) uint64 {
	return (ascii + (0x80-first)*ones) &^ (ascii + (0x7f-last)*ones)
}
