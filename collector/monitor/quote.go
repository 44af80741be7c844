package monitor

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"github.com/drover/drover/collector/command"
)

// readArgument reads from after an opening quote to after the closing one. The argument is valid
// until the next is read.
func (r *Reader) readArgument(s []byte) (arg command.Arg, rest []byte, ok bool) {
	n := indexSpecial(s[:min(len(s), stride)])
	if n == stride {
		n = indexFarSpecial(s)
	}
	if n < len(s) && s[n] == '"' {
		return command.Whole(s[:n]), s[n+1:], true
	}
	arg.Text = r.scratch
	if r.translator.NextIsValue() && !r.in.Partial {
		if arg, s = unescapeHead(arg, s); len(s) > 0 && s[0] != '"' && arg.Size == command.HeadLen {
			if end := guessClosingQuote(s); end > 0 {
				size := arg.Size + estimateSize(s[:end])
				if !r.translator.NeedsWhole(arg.Text, size) {
					return command.Arg{Text: arg.Text, Size: size}, s[end+1:], true
				}
			}
		}
	}
	for {
		if arg, s = unescape(arg, s); len(s) > 0 && s[0] == '"' {
			return arg, s[1:], true
		}
		if !r.in.Partial || len(s) >= len(`\x00`) {
			return arg, nil, false
		}
		s = r.in.More(s)
	}
}

// unescape adds to arg until a closing quote, a broken escape or the end of s. It keeps only as
// much text as arg has room for.
func unescape(arg command.Arg, s []byte) (_ command.Arg, rest []byte) {
	text, size := arg.Text, arg.Size
	for len(s) > 0 && s[0] != '"' {
		c, width := s[0], 1
		switch {
		case c == '\\':
			if c, width = readEscape(s); width == 0 {
				return command.Arg{Text: text, Size: size}, s
			}
		case len(s) >= 8 && specials(word(s, 0)) == 0: // bytes go one by one only near an escape
			n := indexSpecial(s)
			text, size, s = append(text, s[:min(n, cap(text)-len(text))]...), size+n, s[n:]
			continue
		}
		if len(text) < cap(text) {
			text = append(text, c)
		}
		size, s = size+1, s[width:]
	}
	return command.Arg{Text: text, Size: size}, s
}

// unescapeHead is unescape for the first bytes of a value only.
func unescapeHead(arg command.Arg, s []byte) (_ command.Arg, rest []byte) {
	head, n, i := arg.Text[:command.HeadLen], 0, 0
	for ; n < len(head) && i < len(s) && s[i] != '"'; n++ {
		c, width := s[i], 1
		if c == '\\' {
			if c, width = readEscape(s[i:]); width == 0 {
				break
			}
		}
		head[n], i = c, i+width
	}
	return command.Whole(head[:n]), s[i:]
}

// readEscape decodes the escape that s starts with. The width is 0 if it is broken or cut short.
func readEscape(s []byte) (c byte, width int) {
	if len(s) >= 4 && s[1] == 'x' {
		high, low := escapes.hex[s[2]], escapes.hex[s[3]]
		return high<<4 | low&0xf, int(high & low & isHex >> 2)
	}
	if len(s) >= 2 && escapes.letter[s[1]] != 0 {
		return escapes.letter[s[1]], 2
	}
	return 0, 0
}

// isHex marks the value of a hexadecimal digit.
const isHex = 0x10

// escapes is in tables because no processor can predict branches on the bytes of a digest.
var escapes = func() (t struct{ letter, hex [256]byte }) {
	t.letter = [256]byte{'"': '"', '\\': '\\', 'n': '\n', 'r': '\r', 't': '\t', 'a': '\a', 'b': '\b'}
	for i := range byte(16) {
		t.hex["0123456789abcdef"[i]], t.hex["0123456789ABCDEF"[i]] = isHex|i, isHex|i
	}
	return t
}()

// guessClosingQuote finds the end of a value without walking its escapes: a quote inside it always
// follows a backslash, so a space and a quote start the next argument. It returns -1 if the
// value ends in a way that needs a closer look.
func guessClosingQuote(s []byte) int {
	end := indexPair(s, ' ', '"') - 1
	if end > 0 && s[end] == '\r' {
		end--
	}
	if end > 0 && s[end] == '"' && s[end-1] != '\\' {
		return end
	}
	return -1
}

// estimateSize returns the unescaped length of s, which is not empty. It is exact unless the
// value itself holds backslashes, each of which makes it up to three bytes too small.
func estimateSize(s []byte) int {
	escapes := bytes.Count(s, []byte{'\\'})
	size := len(s) - escapes
	if escapes != bytes.Count(s, []byte{'"'}) {
		size -= 2 * countHexEscapes(s)
	}
	return max(size, 1)
}

// The functions below work on eight bytes at a time. They load past the end of s, which must
// therefore lie in the buffer, and ignore what they find there.

const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
	// stride is about the distance from which a call of bytes.IndexByte beats a loop over words.
	stride = 64
)

func word(s []byte, i int) uint64 { return binary.LittleEndian.Uint64(s[i : i+8]) }

// firstZero marks the lowest zero byte of w with its top bit; marks above that may be false.
func firstZero(w uint64) uint64 { return (w - lowBits) &^ w & highBits }

// specials marks the first quote or backslash in w.
func specials(w uint64) uint64 { return firstZero(w^'"'*lowBits) | firstZero(w^'\\'*lowBits) }

// indexSpecial returns the position of the first quote or backslash, or len(s).
func indexSpecial(s []byte) int {
	for i := 0; i < len(s); i += 8 {
		if found := specials(word(s, i)); found != 0 {
			return min(i+bits.TrailingZeros64(found)/8, len(s))
		}
	}
	return len(s)
}

// indexFarSpecial is indexSpecial for a long stretch.
func indexFarSpecial(s []byte) int {
	for _, c := range [...]byte{'"', '\\'} {
		if n := bytes.IndexByte(s, c); n >= 0 {
			s = s[:n]
		}
	}
	return len(s)
}

// pairsAt has a zero byte wherever a is followed by b.
func pairsAt(s []byte, i int, a, b uint64) uint64 {
	nine := (*[9]byte)(s[i : i+9])
	return (binary.LittleEndian.Uint64(nine[:]) ^ a*lowBits) | (binary.LittleEndian.Uint64(nine[1:]) ^ b*lowBits)
}

// indexPair returns the position of the first a that is followed by b, or len(s).
func indexPair(s []byte, a, b uint64) int {
	for i := 0; ; {
		n := bytes.IndexByte(s[min(i, len(s)):], byte(a))
		if n < 0 {
			return len(s)
		}
		i += n
		for end := min(i+stride, len(s)); i < end; i += 8 {
			if found := firstZero(pairsAt(s, i, a, b)); found != 0 {
				if at := i + bits.TrailingZeros64(found)/8; at+1 < len(s) {
					return at
				}
				return len(s)
			}
		}
	}
}

// allZeros marks each zero byte of w with its top bit.
func allZeros(w uint64) uint64 { return ^(w&^highBits + (highBits - lowBits) | w) & highBits }

// countHexEscapes counts the places where a backslash is followed by an x.
func countHexEscapes(s []byte) (n int) {
	for ; len(s) > 32; s = s[32:] {
		n += bits.OnesCount64(allZeros(pairsAt(s, 0, '\\', 'x')) | allZeros(pairsAt(s, 8, '\\', 'x'))>>1 |
			allZeros(pairsAt(s, 16, '\\', 'x'))>>2 | allZeros(pairsAt(s, 24, '\\', 'x'))>>3)
	}
	return n + bytes.Count(s, []byte(`\x`))
}
