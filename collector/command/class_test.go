package command_test

import (
	"testing"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
)

func TestClasses(t *testing.T) {
	const (
		rails   = "\x04\bo: ActiveSupport::Cache::Entry\t:\x0b@value"
		rails71 = "\x00\x11\x01\x00\x00\x00\x00\x00\x00\xf0\xbf"
		dogpile = `{"ct": 1798874232.52052, "v": 2}|`
		symfony = "\x00\x00\x00\x02\x14\x01\x11\x0a\x9d12345678_"
		own     = `{"status":"gone","code":404}`
	)
	classifier := command.NewClassifier([]string{own, "-1"})
	for want, values := range map[collector.Class][]string{
		collector.ClassNull: {
			"", "null", "NIL", "None", "__NULL__", "not_found", "Not Found", "<nil>", `"null"`, "*", "N;", own, "-1",
			"\x80\x05N.", "!\x80\x04N.", dogpile + "\x80\x04N.", "\x04\b0", rails + "0:\r@version0",
			"\x00\x04\b[\x00", "\x00\x04\b[\a0f\x061", rails71 + "\xff\xff\xff\xff\x04\b0", rails71 + "\x02\x00\x00\x00v1\x04\b0",
			`{"value":null}`, `{"value":null,"expires":1798874313898}`, "\x00\x00\x00\x02\x00", symfony + "\x00",
			"a:1:{s:10:\"\x9d12345678_\";N;}", "\xc0", "\xc0\x00",
			"\xac\xed\x00\x05sr\x00+org.springframework.cache.support.NullValue\x00\x00\x00\x00\x00\x00\x00\x01\x02\x00\x00xp",
			`{"@class":"org.springframework.cache.support.NullValue"}`, "\x01\x00org.redisson.spring.cache.NullValu\xe5",
		},
		collector.ClassFlag: {"1", "0", "true", "False", "YES", "no"},
		collector.ClassData: {
			"{}", "[]", "[null]", "10", "(1)", "pending", "nullable", "N", "!", `{"id":1,"name":null}`, `{"value":null,"id":7}`,
			`{"value":{"id":1},"expires":1}`, "\x80\x04K\x01.", dogpile + "\x80\x04K\x01.", rails + "i\x06:\r@version0",
			"\x00\x04\b[\x06i\x06", rails71 + "\xff\xff\xff\x7f\x04\b0", symfony + "\x06\x01", "a:1:{i:0;N;}",
		},
	} {
		for _, value := range values {
			v := []byte(value)
			if got := classifier.Classify(command.Whole(v)); got != want {
				t.Errorf("%q has class %d, want %d", value, got, want)
			}
			if want != collector.ClassData && len(v) > command.HeadLen && !classifier.NeedsWhole(v[:command.HeadLen], len(v)) {
				t.Errorf("%q would be skipped", value)
			}
			for n := range v {
				if classifier.Classify(command.Arg{Text: v[:n], Size: len(v)}) != collector.ClassData {
					t.Errorf("%q is not data when cut to %d bytes", value, n)
				}
			}
		}
	}
	if classifier.NeedsWhole([]byte(`{"id":1,"name":"x`), 200) {
		t.Error("plain JSON needs no second look")
	}
}
