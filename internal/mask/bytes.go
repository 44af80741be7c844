package mask

import (
	"iter"
	"strings"
)

func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isLower(c byte) bool  { return 'a' <= c && c <= 'z' }
func isUpper(c byte) bool  { return 'A' <= c && c <= 'Z' }
func isAlnum(c byte) bool  { return isDigit(c) || isLower(c) || isUpper(c) }
func isHex(c byte) bool    { return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'f' }
func isVowel(c byte) bool  { return strings.IndexByte("aeiouy", c|0x20) >= 0 }
func isBase64(c byte) bool { return isAlnum(c) || c == '+' || c == '/' || c == '-' || c == '_' }

func count(s string, class func(byte) bool) int {
	n := 0
	for i := range len(s) {
		if class(s[i]) {
			n++
		}
	}
	return n
}

// runs yields the longest runs of bytes of one class, each with its offset.
func runs(s string, class func(byte) bool) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for end := 0; end < len(s); end++ {
			start := end
			for end < len(s) && class(s[end]) {
				end++
			}
			if end > start && !yield(start, s[start:end]) {
				return
			}
		}
	}
}
