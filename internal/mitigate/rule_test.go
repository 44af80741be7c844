package mitigate

import (
	"slices"
	"testing"

	"github.com/drover/drover/collector"
)

func TestCapture(t *testing.T) {
	for _, c := range []struct {
		template, key string
		want          []string
	}{
		{"product:{id}", "product:42", []string{"42"}},
		{"product:{id}", "product:42:lock", nil},
		{"product:{id}", "product:a/b", nil},
		{"product:{id}", "product:", nil},
		{"product:{id}", "my:product:42", nil},
		{"product.{id}", "product.42.tmp", nil},
		{"product_{id}", "product_42_tmp", nil},
		{"{id}:page", "7:page", []string{"7"}},
		{"{id}:page", "drover:page", nil},
		{"p:{a}:{b}:v", "p:1:2:v", []string{"1", "2"}},
		{"p:{a}:{b}:v", "p:1:2:3:v", nil},
		{"p:{a}:v", "p:v", nil},
		{`cart:\{{id}}`, "cart:{7}", []string{"7"}},
		{"home", "home", []string{}},
		{"home", "home:2", nil},
	} {
		match := template(c.template)
		got, ok := match.Capture(c.key)
		if ok != (c.want != nil) || ok && (!slices.Equal(got, c.want) || match.Fill(match, got) != c.key) {
			t.Errorf("%s on %s: got %q, %v", c.template, c.key, got, ok)
		}
	}
}

func TestTemplatesThatAreRefused(t *testing.T) {
	for _, text := range []string{"", "*", "product:*", "{id}", "{a}:{b}", "{a}_{b}", "p:{a}{b}", "p:{a}:{a}", "drover:{id}"} {
		if _, err := ParseTemplate(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestSign(t *testing.T) {
	for deadline := int64(1_800_000_000_000); deadline < 1_800_000_002_000; deadline++ {
		e := entry{key: hotKey, deadline: sign(hotKey, bumped, deadline)}
		if e.deadline > deadline || e.deadline <= deadline-1000 || !e.signed(bumped) || e.signed(spread) {
			t.Fatalf("%d is signed as %d", deadline, e.deadline)
		}
	}
}

func TestOwnKeysShareTheSlot(t *testing.T) {
	for _, key := range []string{hotKey, "cart:{7}:items", "a{}b", "\xff"} {
		if own := ownKey("lock", key); collector.Slot(own) != collector.Slot(key) {
			t.Errorf("%q and %s lie apart", key, own)
		}
	}
}

func TestCrowdedSeconds(t *testing.T) {
	even := func(n int) []int { return slices.Repeat([]int{n}, 60) }
	for name, c := range map[string]struct {
		counts []int
		keys   int
	}{
		"nothing":         {even(0), 0},
		"even":            {even(500), 0},
		"too few":         {append(even(0), 150), 0},
		"a wave alone":    {append(even(0), 400, 600), 1000},
		"a wave in noise": {slices.Concat(even(20), []int{2000}, even(20)), 2000},
		"two waves":       {slices.Concat(even(0), []int{900}, even(0), []int{800}), 1700},
	} {
		if _, keys := crowdedSeconds(c.counts, waveKeys); keys != c.keys {
			t.Errorf("%s: %d keys, want %d", name, keys, c.keys)
		}
	}
}
