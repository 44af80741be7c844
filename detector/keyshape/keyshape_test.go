package keyshape

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// newTree returns a tree whose values are the globs themselves, and the set of live globs.
func newTree(room int) (*Tree[string], map[string]bool) {
	live := map[string]bool{}
	return &Tree[string]{
		Create: func(glob string) *string {
			if len(live) >= room {
				return nil
			}
			live[glob] = true
			return &glob
		},
		Merge: func(from, _ *string) { delete(live, *from) },
		Rename: func(value *string, glob string) {
			delete(live, *value)
			*value, live[glob] = glob, true
		},
		Matters: func(glob *string) bool { return *glob == "product:*" },
	}, live
}

func word(r *rand.Rand) string {
	letters := make([]byte, 5+r.IntN(3))
	for i := range letters {
		letters[i] = byte('g' + r.IntN(20))
	}
	return string(letters)
}

func TestOneKeyGivesItsPattern(t *testing.T) {
	for key, want := range map[string]string{
		"product:42":                                 "product:*",
		"product:-1":                                 "product:*",
		"product:null:42":                            "product:null:*",
		"display:home-best-sellers":                  "display:*",
		":1:display:home-best-sellers":               ":1:display:*",
		"acct/17/profile":                            "acct/*/profile",
		"keyv::keyv:product:1":                       "keyv::keyv:product:*",
		"app:product.1":                              "app:product.*",
		"user_42_profile":                            "user_*_profile",
		"key123":                                     "key*",
		"api:v2:orders:9":                            "api:v2:orders:*",
		"shop2:product:5":                            "shop2:product:*",
		"{user:42}:cart":                             "{user:*}:cart",
		"price:42:202605071230":                      "price:*:*",
		"rate:10.0.0.1:login":                        "rate:*:login",
		"user:kim@example.com:prefs":                 "user:*:prefs",
		"sess:QmFzZVNpeHRyRmVyVGVr":                  "sess:*",
		"상품:17":                                      "상품:*",
		"bin:\x00\xff:x":                             "bin:*:x",
		"a[1]*:x":                                    "*:x",
		"1_safe_balances_0x9f86d081884c7d659a2f":     "*_safe_balances_*",
		"app:shop-7-orders-42-page-3":                "app:shop-*-orders-*-page-*",
		"code:x7k2-mnqz-9f3k":                        "code:*",
		"links:ns0%3AApple_stone:count":              "links:*:count",
		"page:Red apple pie":                         "page:*",
		"page:42:Jean-Paul Sartre:html":              "page:*:*:html",
		"wp:wp_query-1a688b44-0.00770300 1798909909": "wp:wp_query-*",
		"app:user 42 profile":                        "app:user * profile",
		"user 42 profile":                            "user * profile",
		`App\Models\User:42`:                         "App?Models?User:*",
		"celery":                                     "celery",
		"celery-task-meta-deadbeef-cafe-4ece-bde2-1355867cbd01": "celery-task-meta-*",
		"9f86d081884c7d659a2feaa0c55ad015:data":                 "*:data",
	} {
		tree, _ := newTree(10)
		if got := *tree.Find([]byte(key)); got != want {
			t.Errorf("%q is in %q, want %q", key, got, want)
		}
	}
}

func TestWordsThatVaryBecomeWildcards(t *testing.T) {
	for format, want := range map[string]string{
		"user:%s:profile": "user:*:profile",
		"blog:%s:post:7":  "blog:*:post:*",
		"product:%s-2000": "product:*",
		"%s":              "*",
	} {
		r := rand.New(rand.NewPCG(1, 1))
		tree, live := newTree(512)
		for range 1000 {
			tree.Find(fmt.Appendf(nil, format, word(r)))
		}
		if len(live) != 1 || !live[want] {
			t.Errorf("%s gave %v, want only %s", format, live, want)
		}
	}
}

func TestAFamilyIsLearnedDuringAFloodOfJunk(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	tree, _ := newTree(512)
	var got string
	for i := range 50_000 {
		tree.Find(fmt.Appendf(nil, "%s:%d", word(r), i))
		if i > 10_000 && i%100 == 0 {
			got = *tree.Find(fmt.Appendf(nil, "order:%d", i))
		}
	}
	if got != "order:*" {
		t.Errorf("orders are in %q", got)
	}
}

func TestAPatternOutlastsItsVersion(t *testing.T) {
	for format, want := range map[string]string{
		"product:v%d:7": "product:v*:*", "v%d:display:home": "v*:display:*", ":%d:product:7": ":*:product:*",
		"app_%d:product:7": "app_*:product:*", "gen%d:7": "gen*:*", "list:abc-0.5 17989099%d": "list:abc-*",
	} {
		tree, live := newTree(10)
		first := tree.Find(fmt.Appendf(nil, format, 98))
		for version := 99; version <= 101; version++ {
			if got := tree.Find(fmt.Appendf(nil, format, version)); got != first || *got != want || len(live) != 1 {
				t.Errorf("%s with %d is in %q of %v, want %q", format, version, *got, live, want)
			}
		}
	}
}

func TestTitlesBetweenIDsGiveWayAndTheWordsAroundThemStay(t *testing.T) {
	r := rand.New(rand.NewPCG(4, 4))
	tree, live := newTree(512)
	tree.Matters = func(glob *string) bool { return strings.Contains(*glob, "best-seller") }
	for i := range 200 {
		title := word(r) + "-" + word(r)
		if i == 0 {
			title = "best-seller"
		}
		for _, format := range []string{"img_%d-%s-2019", "%d-%s-2019:html", "blog:cover_%d-%s-2019"} {
			tree.Find(fmt.Appendf(nil, format, i, title))
		}
		tree.Find(fmt.Appendf(nil, "1_open_orders_%d", i))
	}
	if got, want := slices.Sorted(maps.Keys(live)), []string{"*:html", "*_open_orders_*", "blog:cover_*", "img_*"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAWordThatMattersIsNotSwallowed(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 3))
	tree, _ := newTree(512)
	tree.Find([]byte("product:42"))
	tree.Find([]byte("order:42"))
	for range 200 {
		tree.Find([]byte(word(r) + ":7"))
	}
	got := []string{
		*tree.Find([]byte("product:43")), *tree.Find([]byte("order:42")), *tree.FindBusy([]byte("order:42")), *tree.Find([]byte("order:43")),
	}
	if want := []string{"product:*", "*:*", "order:*", "order:*"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAFullTreeRefusesUntilItForgets(t *testing.T) {
	tree, live := newTree(1)
	tree.Find([]byte("a:1"))
	if got := tree.Find([]byte("b:c:1")); got != nil || len(tree.root.children) != 1 {
		t.Fatalf("a full tree grew: %v", got)
	}
	tree.Forget(func(glob *string) bool { delete(live, *glob); return true })
	if got := tree.Find([]byte("b:c:1")); got == nil || *got != "b:c:*" {
		t.Errorf("after Forget, got %v", got)
	}
}

func TestRelatedKeysShareAnID(t *testing.T) {
	want := ID([]byte("product:42"))
	for _, key := range []string{"product:null:42", "product:42:missing", "lock_42"} {
		if ID([]byte(key)) != want {
			t.Errorf("%s has another id than product:42", key)
		}
	}
	if ID([]byte("product:43")) == want || ID([]byte(":1:page:home")) == ID([]byte(":1:page:sale")) {
		t.Error("different ids agree")
	}
}

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		glob, key string
		want      bool
	}{
		{"a:*", "a:b/c", true}, {"a:*", "b:a:", false}, {"*:x:*", "a:b:x:", true}, {"", "", true},
		{"h?llo", "hello", true}, {"h?llo", "hllo", false}, {"h[ae]llo", "hallo", true},
		{"h[^e]llo", "hello", false}, {"[a-c]*z", "bzz", true}, {`a\*`, "a*", true}, {`a\*`, "ab", false},
	} {
		if got := Match(c.glob, []byte(c.key)); got != c.want {
			t.Errorf("Match(%q, %q) = %v", c.glob, c.key, got)
		}
	}
}

func FuzzAKeyMatchesItsPattern(f *testing.F) {
	for _, key := range []string{"", ":1:a:b", "a-1_b.c/d", "x:::::::y", "1:2:3:4:5:6:7:8:9:10:11:12:13", "\xff[:*"} {
		f.Add([]byte(key))
	}
	f.Fuzz(func(t *testing.T, key []byte) {
		tree, _ := newTree(1)
		if glob := *tree.Find(key); !Match(glob, key) {
			t.Errorf("%q does not match its pattern %q", key, glob)
		}
	})
}

func TestShortcutsKeepPatternsApart(t *testing.T) {
	tree, _ := newTree(512)
	for i := range 200 {
		for format, want := range map[string]string{
			"key%d": "key*", "job%d": "job*", "api:v1:x:%d": "api:v1:x:*", "api:v2:y:%d": "api:v2:y:*",
			"u:%d:cart": "u:*:cart", "u:%d:name": "u:*:name", "t:3cb4223a-6619-4ece-bde2-%012d": "t:*",
		} {
			if got := *tree.Find(fmt.Appendf(nil, format, i)); got != want {
				t.Fatalf("%s with %d is in %q", format, i, got)
			}
		}
	}
}
