package fingerprint

import (
	"bytes"
	"strings"
	"testing"
)

func TestEachKeywordHasItsToken(t *testing.T) {
	for want, words := range keywordTokens {
		for _, word := range words {
			for _, sql := range []string{word, strings.ToUpper(word) + " (1, 2, 3)"} {
				if got := wordToken([]byte(sql), len(word)); got != want {
					t.Errorf("%q is token %d, not %d", sql, got, want)
				}
			}
			if got := wordToken([]byte(word+"_"), len(word)+1); got != operand {
				t.Errorf("%s_ is token %d", word, got)
			}
		}
	}
}

func TestAWordEndsAtItsFirstOtherByte(t *testing.T) {
	for c, inWord := range wordBytes {
		for n := range 2*chunk + 1 {
			sql, want := append(bytes.Repeat([]byte("a"), n), byte(c), 'a'), n
			if inWord {
				want = len(sql)
			}
			if got := wordEnd(sql, 0); got != want {
				t.Fatalf("%q ends at %d, not %d", sql, got, want)
			}
		}
	}
}
