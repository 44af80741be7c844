package mask

import "testing"

func FuzzUnescapeUndoesEscape(f *testing.F) {
	f.Add("a\\n\n\xff\u202e\"é\x7f\u0085'")
	f.Fuzz(func(t *testing.T, s string) {
		if got := unescape(Escape(s)); got != s {
			t.Errorf("%q comes back as %q", s, got)
		}
	})
}

func TestWhatIsMaskedAgainLooksAsIfMaskedOnce(t *testing.T) {
	const secret = "0123456789abcdef"
	full, masked, patterns := New(Full, nil, secret), New(Masked, nil, secret), New(Patterns, nil, secret)
	for _, name := range []string{"page:home", "product:*", "user:ann@example.com:*", "session:9f86d081884c7d659a2feaa0c55ad015:cart", `a\*b`} {
		for _, pair := range [][2]*Masker{{full, masked}, {masked, masked}, {full, patterns}, {patterns, patterns}} {
			first, next := pair[0], pair[1]
			if key, pattern := next.KeyAgain(first.Key(name)), next.patternAgain(first.Pattern(name)); key != next.Key(name) || pattern != next.Pattern(name) {
				t.Errorf("from %s to %s, %q shows as %q and %q", first.mode, next.mode, name, key, pattern)
			}
		}
	}
	if got := patterns.patternAgain(masked.Pattern("cart:ann@example.com:7")); got[:len("(one key")] != "(one key" {
		t.Errorf("a masked key shows as %q", got)
	}
}

func TestWhichPolicyHidesMore(t *testing.T) {
	a, b := NamedPattern{Match: "a:*", WholeKeys: true}, NamedPattern{Match: "b:*", WholeKeys: true}
	policy := func(mode Mode, patterns ...NamedPattern) Policy { return New(mode, patterns, "").Policy() }
	for _, c := range []struct {
		earlier, now Policy
		want         bool
	}{
		{policy(Masked), policy(""), false},
		{policy(Masked, a), policy(Masked, a, b), false},
		{policy(Patterns), policy(Full), false},
		{policy(Masked), policy(Patterns), true},
		{policy(Masked, a, b), policy(Masked, a), true},
		{policy(Masked, a), policy(Masked, NamedPattern{Match: "a:secret:*"}, a), true},
	} {
		if c.now.HidesMoreThan(c.earlier) != c.want {
			t.Errorf("from %v to %v it is not %t", c.earlier, c.now, c.want)
		}
	}
}
