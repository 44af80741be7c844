package mask

import (
	"encoding/base32"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/drover/drover/report"
)

const testSecret = "a secret of good length"

var masker = New(Masked, nil, testSecret)

func TestOrdinaryKeysStayWhole(t *testing.T) {
	for _, key := range []string{
		"", "product:42", "display:home-best-sellers", "id:202701020718", ":1:display:home-best-sellers", "price:42:202605071230",
		"rate:42:1767225600", "tick:1767225600123", "tick:1767225600123456", "slot:20270102071800", "order:0000000042", "tweet:1541815603606036480",
		"day:2027-01-02T07:18:00+09:00", "acct/17/profile", "{user:1}:feed", "상품:베스트:1", "café:menü", "img:logo@2x.png", "npm:react@18.2.0",
		"com.shop.ProductCatalogServiceImpl::findById", "GetProductV2ByCategoryId:7", "productdescriptionhtml:9", "sku:TSHIRT-XL-RED-2027-0042",
		"views/products/42-20270102071800123456/en-US", "cache:api/v2/products/page/3", "author:tolstoy", "ratelimit:10.0.0.12:29453760",
		"internationalizationmessages:en", "session:*", "spring:session:sessions:expires:*", "sess_*", "session:*:preferences", "auth:config",
		"CmdTypeKeyValueSlice:7", "lockWithRankMayAcquire", "token_bucket:user:42", "laravel_database_laravel_cache_:product:42", "family:👨‍👩‍👧",
		"preset:summer", "login:attempts:*", "login:page", "reset:*", "product@detail@42", "page:https://shop.example:8443/users/@42", "zip_code:94110", "passenger:1234",
		"shopPinball:1234", "featureSet:1234", "pkg:react@18.2.0",
	} {
		if got := New(Masked, nil, testSecret).Key(key); got != key {
			t.Errorf("%q shows as %q", key, got)
		}
	}
}

func TestSecretsAreHidden(t *testing.T) {
	for _, c := range [][3]string{
		{"session:", "abc123", ""}, {"sess:", "supersecret", ":cart"}, {"sess_", "k3j2h4", ""}, {"PHPREDIS_SESSION:", "opensesame", ""},
		{"auth:user:", "hunter2", ""}, {"api_key:", "sk_live_abcd", ""}, {"app:accessToken:", "letmein", ""}, {"token:", "secret-token-abc", ""},
		{"session:42:", "x7k2m9", ""}, {"page:/a?token=", "qwerty", "&page=2"}, {"otp:", "493817", ""}, {"session:", "\xff\x00\x9a\x01\x02\x03", ""},
		{"cart:", "550e8400-e29b-41d4-a716-446655440000", ":items"}, {"etag:", "d41d8cd98f00b204e9800998ecf8427e", ""},
		{"seen:", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk", ""},
		{":1:django.contrib.sessions.", "cache8kq0z1v7m3xw5n2b9c4d6f8g0h1j3l5p", ""}, {"order:", "01ARZ3NDEKTSV4RRFFQ69G5FAV", ""},
		{"user:", "jane.doe+shop@example.co.uk", ":orders"}, {"q=", "jane%40example.com", ""}, {"u:", "jörg@müller.de", ""}, {"u:", "li@163.com", ""},
		{"sms:", "+14155552671", ""}, {"u:", "415-555-2671", ""}, {"u:", "01012345678", ""}, {"by_phone:", "4155552671", ""},
		{"pay:", "4111111111111111", ""}, {"pay:", "4111 1111 1111 1111", ""},
		{"user:", "jane.doe@corp", ":cart"}, {"to=", "root%40localhost", ""}, {"reset:", "k3J9xQ2m", ""}, {"verify:", "483920", ""}, {"verify:email:", "4839", ""},
		{"wp:userlogins:", "carol.park", ""}, {"login_attempts:", "bob", ""}, {"passwordReset:", "opensesame", ""}, {"verifyEmail/", "483920", ""},
		{"2fa:", "483920", ""}, {"u:OTP", "483920", ":tries"}, {"db?user=a&password=", "ab", "&x=1"}, {"login:42:token_", "abcdef", ""}, {"sms:code:", "483920", ""}, {"smscode_", "4839", ""}, {"invite:", "welcome", ""}, {"passcode:", "1234", ""},
		{"accountReset:", "abcdefg", ""}, {"sessionKey:", "abcdefg", ""}, {"userPinHash:", "4839", ""}, {"emailconfirmation:", "483920", ""}, {"twoFactor:", "483920", ""},
		{"user:", "jane@10.0.0.5", ":cart"}, {"jdbc:oracle:thin:scott/", "tiger@10.0.0.1", ":1521"},
	} {
		before, secret, after := c[0], c[1], c[2]
		got := New(Masked, nil, testSecret).Key(before + secret + after)
		if !strings.HasPrefix(got, before) || !strings.HasSuffix(got, digestMark+masker.digest(secret)+after) || len(got) > len(before+digestMark+after)+15 {
			t.Errorf("%q shows as %q", before+secret+after, got)
		}
	}
}

func TestRandomTokensAreHiddenWithNoLabel(t *testing.T) {
	for name, encode := range map[string]func([]byte) string{
		"hex": hex.EncodeToString, "base64": base64.StdEncoding.EncodeToString, "base64url": base64.RawURLEncoding.EncodeToString,
		"base32": func(b []byte) string { return strings.ToLower(base32.StdEncoding.EncodeToString(b)) },
	} {
		random, shown := rand.NewChaCha8([32]byte{}), 0
		for range 8000 {
			raw := make([]byte, 20)
			_, _ = random.Read(raw)
			if token := encode(raw); strings.Contains(masker.hide("x:"+token), token[4:len(token)-4]) {
				shown++
			}
		}
		if shown > 6 { // chance spells words now and then; the manual gives this rate
			t.Errorf("%s: %d of 8,000 tokens show", name, shown)
		}
	}
}

func TestTokensThatSpellWordsAreHidden(t *testing.T) {
	for _, token := range []string{"Okq5kyzdrye_NkyX7wzeZEYOixg", "aDHOW_kbd5yjh22Q_4sd9A_Ho8E"} {
		if got := masker.hide("x:" + token); strings.Contains(got, token[4:12]) {
			t.Errorf("%q shows as %q", token, got)
		}
	}
}

func TestEachByteIsEscapedWhereverItStands(t *testing.T) {
	for c := range 256 {
		for at := range 17 {
			s := strings.Repeat(" ~", 9)[:at] + string([]byte{byte(c)}) + strings.Repeat("~ ", 5)
			if plain := c >= ' ' && c <= '~'; (Printable(s) == s) != plain {
				t.Fatalf("%q shows as %q", s, Printable(s))
			}
		}
	}
}

func TestEscape(t *testing.T) {
	const key, want = "a\xff\x00\n\x1b\x7f\u0085\u202e\\x00\"é\ufffd", `a\xff\x00\n\x1b\x7f\u0085\u202e\\x00"é` + "\ufffd"
	if got := New(Full, nil, testSecret).Key(key); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzKey(f *testing.F) {
	for _, seed := range []string{"session:abcdef", "\xc2\\\x85", "a@b.co\xff", "x\u2066\"'", "sess:\xe2\x80"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, key string) {
		if back, err := strconv.Unquote(`"` + strings.ReplaceAll(Escape(key), `"`, `\"`) + `"`); err != nil || back != key {
			t.Errorf("%q comes back as %q, %v", key, back, err)
		}
		shown := masker.hide(key)
		if !utf8.ValidString(shown) || strings.ContainsFunc(shown, unicode.IsControl) {
			t.Errorf("%q shows as %q", key, shown)
		}
		if shown != key && masker.hide(shown) == shown {
			t.Errorf("%q and %q look the same", key, shown)
		}
	})
}

func TestDistinctKeysStayDistinct(t *testing.T) {
	seen := map[string]bool{}
	for n := range 100_000 {
		seen[masker.hide("session:abcdefgh"+strconv.Itoa(n))] = true
	}
	if len(seen) != 100_000 {
		t.Errorf("100,000 keys show as %d", len(seen))
	}
}

// The report is filled by reflection, so that a list added to it later cannot go unmasked.
func TestEveryKeyAndPatternOfAReportIsMasked(t *testing.T) {
	var raw report.Report
	for _, list := range reflect.ValueOf(&raw).Elem().Fields() {
		if list.Kind() == reflect.Slice {
			list.Set(reflect.MakeSlice(list.Type(), 1, 1))
			for _, name := range []string{"Key", "Pattern"} {
				if field := list.Index(0).FieldByName(name); field.IsValid() {
					field.SetString("plain:session:hunter2hunter2")
				}
			}
		}
	}
	for _, c := range []struct {
		mode          Mode
		secret, plain bool
	}{{Masked, false, true}, {"", false, true}, {Patterns, false, false}, {Full, true, true}} {
		out, err := json.Marshal(New(c.mode, nil, testSecret).Report(&raw))
		if s := string(out); err != nil || strings.Contains(s, "hunter2") != c.secret || strings.Contains(s, "plain") != c.plain || strings.Contains(s, "null") {
			t.Errorf("mode %q: %s, %v", c.mode, out, err)
		}
	}
}

func TestAnIncidentsOtherKeysAndPatternsAreMasked(t *testing.T) {
	const name = "plain:session:hunter2hunter2:\x1b"
	raw := report.Incident{
		Trigger: report.Trigger{Command: "\x1b", Key: name, Client: "\x1b"}, AlsoKeys: []string{name}, AlsoPatterns: []string{name},
	}
	for mode, want := range map[Mode][2]int{Masked: {3, 0}, Patterns: {0, 0}, Full: {3, 3}} {
		out, err := json.Marshal(New(mode, nil, testSecret).Incident(raw))
		if s := string(out); err != nil || [2]int{strings.Count(s, "plain"), strings.Count(s, "hunter2hunter2")} != want || strings.Contains(s, `\u001b`) {
			t.Errorf("%s: %s, %v", mode, out, err)
		}
	}
	if raw.AlsoKeys[0] != name || raw.AlsoPatterns[0] != name {
		t.Errorf("the original has changed: %+v", raw)
	}
}

func TestNamesThatServersGiveAreEscaped(t *testing.T) {
	const name = "node\x1b[2J"
	out, err := json.Marshal(New(Full, nil, testSecret).Report(&report.Report{
		Incidents: []report.Incident{{Node: name}}, Forecasts: []report.Forecast{{Node: name}}, TopKeys: []report.TopKey{{Keyspace: name}},
		Sources: []report.Source{{Name: name, Shard: name}}, Shards: []report.Shard{{Name: name, Keyspace: name}},
	}))
	if err != nil || strings.Count(string(out), `node\\x1b[2J`) != 7 {
		t.Errorf("%s, %v", out, err)
	}
}

func TestPatternsModeShowsGlobsAndNames(t *testing.T) {
	m := New(Patterns, []NamedPattern{{Match: "p:*", Name: "products"}, {Match: "home", Name: "home"}}, testSecret)
	for pattern, shown := range map[string]bool{"product:*": true, "products": true, "(other)": true, "home": false, `a\*b`: false} {
		if got := m.Pattern(pattern); strings.HasPrefix(got, "(one key") == shown {
			t.Errorf("%q shows as %q", pattern, got)
		}
	}
}

func BenchmarkKey(b *testing.B) {
	for _, key := range []string{"product:detail:42", "price:42:202605071230", "session:550e8400-e29b-41d4-a716-446655440000"} {
		b.Run(key, func(b *testing.B) {
			for b.Loop() {
				masker.hide(key)
			}
		})
	}
}

func TestMitigationsAreMaskedInACopy(t *testing.T) {
	const key, control = "session:hunter2hunter2", "\x1b[2J"
	raw := &report.Report{Mitigation: report.MitigationReport{
		Mode: "on", Recent: []report.Mitigation{{Key: key, Rule: control, Reason: control}},
		Rules: []report.RuleStatus{{Rule: control, Stopped: []report.StoppedAction{{Reason: control}}}},
	}}
	out, err := json.Marshal(New(Masked, nil, testSecret).Report(raw))
	if s := string(out); err != nil || strings.Contains(s, "hunter2") || strings.Contains(s, `\u001b`) || !strings.Contains(s, "session:hu…#") {
		t.Errorf("%s, %v", out, err)
	}
	if raw.Mitigation.Recent[0].Key != key || raw.Mitigation.Rules[0].Stopped[0].Reason != control {
		t.Errorf("the original has changed: %+v", raw.Mitigation)
	}
}

func TestNothingOfAURLsPasswordShows(t *testing.T) {
	for _, password := range []string{"Zq", "Zq9Zq9Zq9Zq9Zq9Zq9Zq9", "Zq$Zq!Zq", "Zq@Zq:Zq", "Zq/Zq", "Zq%2FZq", "/Zq"} {
		for _, url := range []string{"conn:postgres://app:%@db:5432/shop", "redis://:%@10.0.0.1", "a://b/c|amqp://jo@corp:%@[::1]/x|http://d"} {
			key := strings.Replace(url, "%", password, 1)
			if got := masker.Key(key) + seal(Masked, key); strings.Contains(got, "Z") {
				t.Errorf("%q shows and leaves as %q", key, got)
			}
		}
	}
}

func TestNothingShownOfACodeCanBeTriedWithoutTheSecret(t *testing.T) {
	raw := report.Incident{ID: "0123456789abcdef", Key: "otp:483920", Pattern: "otp:*", Slot: new(77)}
	for _, mode := range []Mode{Masked, Patterns} {
		one, again, other := New(mode, nil, "one").Incident(raw), New(mode, nil, "one").Incident(raw), New(mode, nil, "").Incident(raw)
		if one.ID != again.ID || one.Key != again.Key || one.ID == other.ID || len(one.ID) != len(raw.ID) || one.Slot != nil ||
			mode == Masked && (one.Key == other.Key || !strings.HasPrefix(one.Key, "otp:…")) {
			t.Errorf("%s: got %+v, and with another secret %+v", mode, one, other)
		}
	}
	next := raw
	if next.ID, next.Repeat.PreviousID = "another", raw.ID; masker.Incident(next).Repeat.PreviousID != masker.Incident(raw).ID {
		t.Error("a repeat no longer names the incident before it")
	}
	for _, raw.Key = range []string{"product:42", "cart:550e8400-e29b-41d4-a716-446655440000"} {
		if got := masker.Incident(raw); got.Slot == nil || (got.ID == raw.ID) != (got.Key == raw.Key) {
			t.Errorf("got %+v", got)
		}
	}
}

func TestANamedPatternShowsItsKeysWhole(t *testing.T) {
	const hash = "d41d8cd98f00b204e9800998ecf8427e"
	patterns := []NamedPattern{{Match: "page:private:*"}, {Match: "page:*", WholeKeys: true}}
	for key, whole := range map[string]bool{"page:" + hash: true, "page:private:" + hash: false, "etag:" + hash: false} {
		for _, mode := range []Mode{Masked, Patterns} {
			m := New(mode, patterns, testSecret)
			sealed, _ := m.Seal(nil, []byte(key), sealedAt)
			if want := whole && mode == Masked; (m.Key(key) == key) != want || (string(sealed) == key) != want {
				t.Errorf("%s: %q shows as %q and leaves as %q", mode, key, m.Key(key), sealed)
			}
		}
	}
}

func TestWhatIsCleanIsNotCopied(t *testing.T) {
	raw := report.Incident{
		Key: "product:42", Pattern: "product:*", Query: "SELECT größe", Clients: []report.Client{{Host: "10.0.0.1"}}, Advice: []report.Advice{{Why: "a → b"}},
	}
	if n := testing.AllocsPerRun(10, func() { masker.Incident(raw) }); n != 0 {
		t.Errorf("a clean incident takes %v allocations", n)
	}
	raw.Advice[0].Why = "\x1b"
	if got := masker.Incident(raw); got.Advice[0].Why != `\x1b` || raw.Advice[0].Why != "\x1b" {
		t.Errorf("got %+v, and the original is %+v", got.Advice, raw.Advice)
	}
}
