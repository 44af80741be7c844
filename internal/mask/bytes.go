package mask

import (
	"iter"

	"github.com/drover/drover/detector/keyshape"
)

// class is a set of kinds of byte.
type class uint32

const (
	digit class = 1 << iota
	lower
	upper
	hexLetter
	beyondHex // the other letters
	rareLetter
	vowel
	dash
	underscore
	plus
	slash
	atSign
	percent
	groupGap
	// inSegment is what does not end a segment of a key, and inWord what does not end a word in one.
	inSegment
	inWord
	nonASCII

	letter     = lower | upper
	alnum      = letter | digit
	hexDigit   = digit | hexLetter
	base64Byte = alnum | plus | slash | dash | underscore
)

var classOf = func() (table [256]class) {
	for c := range table {
		if table[c] = inSegment | inWord; c >= 0x80 {
			table[c] |= nonASCII
		}
	}
	for kind, members := range map[class]string{
		digit: "0123456789", lower: "abcdefghijklmnopqrstuvwxyz", upper: "ABCDEFGHIJKLMNOPQRSTUVWXYZ", hexLetter: "abcdefABCDEF",
		beyondHex:  "ghijklmnopqrstuvwxyzGHIJKLMNOPQRSTUVWXYZ",
		rareLetter: "jkqvwxyzJKQVWXYZ", vowel: "aeiouyAEIOUY", groupGap: "-. ",
		dash: "-", underscore: "_", plus: "+", slash: "/", atSign: "@", percent: "%",
		inSegment: keyshape.MaskSeparators, inWord: keyshape.CommonJoiners + "*", // these two are taken away
	} {
		for _, c := range members {
			table[c] ^= kind
		}
	}
	return table
}()

func (k class) has(c byte) bool { return classOf[c]&k != 0 }

func isAlnum(c byte) bool { return alnum.has(c) }

func count(s string, k class) int {
	n := 0
	for i := range len(s) {
		n += int(min(classOf[s[i]]&k, 1)) // no branch, which random text would defeat
	}
	return n
}

// skip returns the index of the first byte from i on that is not of the class, or len(s).
func skip(s string, i int, k class) int {
	for i < len(s) && k.has(s[i]) {
		i++
	}
	return i
}

func all(s string, k class) bool { return skip(s, 0, k) == len(s) }

// runs yields the longest runs of bytes of one class, each with its offset.
func runs(s string, k class) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for start := 0; start < len(s); start++ {
			end := skip(s, start, k)
			if end > start && !yield(start, s[start:end]) {
				return
			}
			start = end
		}
	}
}
