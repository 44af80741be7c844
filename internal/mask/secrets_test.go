package mask

import (
	"slices"
	"testing"
)

var (
	ordinaryKeys = []string{"product:123456", "user:42:profile", ":1:display:home-best-sellers", "Product:12345678", "rate:42:1767225600"}
	secretKeys   = []string{
		"cart:550e8400-e29b-41d4-a716-446655440000", "etag:d41d8cd98f00b204e9800998ecf8427e",
		"session:q8Zk3VbN7xTg2LmW9pRfYc4HsJ6uDe1A", "user:jane.doe@example.com:orders",
	}
)

func TestShapesBeginAndEndInTheRightPlace(t *testing.T) {
	for key, want := range map[string][]string{
		"a%2540b.de.x1 c@2xy.org/é@1.x": {"a%2540b.de", "c@2xy.org"}, "@a.com a@b.c a@.com": nil,
		"(415) 555-2671,078-05-1120": {"(415) 555-2671", "078-05-1120"}, "v415-555-2671 415-555-2671_": nil,
		"3782 822463 10005": {"3782 822463 10005"}, "4111.1111.1111.1111": nil,
		"My_TEL_no=5552671": {"5552671"}, "hotel:5552671": nil,
		"eyJa:eyJaaaaaa.b==.c":                   {"eyJaaaaaa.b=="},
		"f00000000_0000_0000_0000_00000000000ff": {"00000000_0000_0000_0000_00000000000f"},
	} {
		var got []string
		for _, found := range appendSecrets(nil, key) {
			got = append(got, key[found.start:found.end])
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q holds %q", key, got)
		}
	}
}

func TestOrdinaryKeysCostNoAllocation(t *testing.T) {
	for _, key := range ordinaryKeys {
		if n := testing.AllocsPerRun(10, func() { appendSecrets(nil, key) }); n != 0 {
			t.Errorf("%q takes %v", key, n)
		}
	}
}

func BenchmarkFindSecrets(b *testing.B) {
	for i, key := range append(ordinaryKeys, secretKeys...) {
		b.Run(key, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if found := len(appendSecrets(nil, key)) > 0; found != (i >= len(ordinaryKeys)) {
					b.Fatalf("found a secret: %v", found)
				}
			}
		})
	}
}
