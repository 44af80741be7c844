package mask

import (
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/keyshape"
)

var sealedAt = collector.TimeOf(time.Date(2026, 5, 7, 12, 30, 10, 0, time.UTC))

func seal(mode Mode, key string) string {
	sealed, _ := New(mode, nil, testSecret).Seal(nil, []byte(key), sealedAt)
	return string(sealed)
}

func patternOf(key string) string {
	tree := keyshape.Tree[string]{Create: func(glob string) *string { return &glob }}
	return *tree.Find([]byte(key))
}

func TestSealedKeysShowAndSortLikeRealOnes(t *testing.T) {
	for key, secret := range map[string]string{
		"product:42":                          "",
		"display:home\xff\\":                  "",
		"homepage":                            "",
		"user:ada.l@example.org:cart":         "ada.l@",
		"sess:Zm9vYmFyQmF6UXV4MTIzNDU2Nzg5MA": "YmFyQmF6",
		"order_550e8400-e29b-41d4-a716-446655440000_lines":        "446655440000",
		"550e8400-e29b-41d4-a716-446655440000":                    "446655440000",
		"1_safe_balances_0x9e107d9d372bb6826bd81d3542a419d6":      "372bb682",
		":1:django.contrib.sessions.cached_db8kxe4bswe7xj96o4a4":  "e4bswe7x",
		"session:9e107d9d372bb6826bd81d3542a419d6.lock":           "372bb682",
		"page:Red apple pie:html":                                 "",
		"auth:corporate:42":                                       "corporate",
		":1:page.d41d8cd98f00b204e9800998ecf8427e.en":             "8f00b204",
		"sms:+15551234567:token:correcthorse":                     "correcthorse",
		"{u:9e107d9d372bb6826bd81d3542a419d6}:price:202605071230": "372bb682",
	} {
		for _, mode := range []Mode{Masked, Patterns, Full} {
			m, sealed := New(mode, nil, testSecret), seal(mode, key)
			if mode != Full && secret != "" && (strings.Contains(sealed, secret) || !IsSealed(sealed)) {
				t.Errorf("%s: %q leaves as %q", mode, key, sealed)
			}
			if got, want := m.Key(sealed), m.Key(key); got != want {
				t.Errorf("%s: %q shows as %q, and sealed as %q", mode, key, want, got)
			}
			if got, want := m.Pattern(patternOf(sealed)), m.Pattern(patternOf(key)); got != want {
				t.Errorf("%s: the pattern of %q is %q, and sealed %q", mode, key, want, got)
			}
			if again := seal(mode, sealed); again != sealed {
				t.Errorf("%s: sealing %q again gives %q", mode, sealed, again)
			}
		}
	}
}

func TestPatternsModeSealsEveryIDButTheTime(t *testing.T) {
	for key, gone := range map[string]string{
		"product:4217": "4217", "display:best-sellers": "best", "homepage": "homepage", "key4217": "4217", "people:v217:ada": "ada",
	} {
		if sealed := seal(Patterns, key); strings.Contains(sealed, gone) {
			t.Errorf("%q leaves as %q", key, sealed)
		}
	}
	if sealed := seal(Patterns, "price:4217:202605071230"); strings.Contains(sealed, "4217") || !strings.HasSuffix(sealed, ":202605071230") {
		t.Errorf("got %q", sealed)
	}
}

func TestAStrangersStandInShieldsNoSecret(t *testing.T) {
	key := "sess:Zm9vYmFyQmF6UXV4MTIz" + seal(Patterns, "x")
	if shown, sealed := New(Masked, nil, testSecret).Key(key), seal(Masked, key); strings.Contains(shown+sealed, "YmFyQmF6") {
		t.Errorf("shows as %q, and leaves as %q", shown, sealed)
	}
}
