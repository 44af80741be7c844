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
				if got := chunkToken(firstChunk([]byte(sql)), len(word)); got != want {
					t.Errorf("%q is token %d, not %d", sql, got, want)
				}
			}
			if got := chunkToken(firstChunk([]byte(word+"_")), len(word)+1); got != operand {
				t.Errorf("%s_ is token %d", word, got)
			}
		}
	}
}

// Tabs keep words from being copied as a row, and must give the same shape.
func TestARowOfWordsHasTheShapeOfItsWords(t *testing.T) {
	for _, sql := range []string{
		"SELECT a, b.c,d, sixteen_letters_ , seventeen_letters x FROM t WHERE a IS NULL AND b IS NOT TRUE AND c = NULL OR d IN (1, 2) LIMIT -1",
		"INSERT INTO t (a, b) VALUES (now, 1), (now, 2) ON CONFLICT DO UPDATE SET a = e'x', b.1 = null, c = x'ff' RETURNING a, b, c, d",
		"COPY products FROM stdin with secret rows that follow the statement",
	} {
		for _, dialect := range []Dialect{PostgreSQL, MySQL} {
			got, want := New(dialect).Fingerprint([]byte(sql), nil), New(dialect).Fingerprint([]byte(strings.ReplaceAll(sql, " ", "\t")), nil)
			if *got.Query != *want.Query || got.Args != want.Args {
				t.Errorf("got %+v, want %+v", got.Query, want.Query)
			}
		}
	}
}

func TestAWordEndsAtItsFirstOtherByte(t *testing.T) {
	for c, inWord := range wordBytes {
		for n := range 2*chunk + 1 {
			sql, want := append(bytes.Repeat([]byte("a"), n), byte(c), 'a'), n
			if inWord && c != 0xa0 {
				want = len(sql)
			}
			if got := wordEnd(sql, 0); got != want {
				t.Fatalf("%q ends at %d, not %d", sql, got, want)
			}
		}
	}
}
