package mitigate

import (
	"strings"
	"testing"
)

func TestWhatMayReplaceAValue(t *testing.T) {
	const row, page, pickle = `{"id":1,"status":"sold"}`, "\n<!DOCTYPE html>\n<title>Back soon</title>", "\x80\x05}\x94."
	long := `{"name":"` + strings.Repeat("é", headSize) + `"}`
	for _, c := range []struct {
		cached, loaded string
		fits           bool
	}{
		{row, ` {"id":1,"price":2}`, true},
		{row, `{"other":1}`, true},
		{row, `{"id":1,"message":"hello"}`, true},
		{`[1]`, `[]`, true},
		{long, long, true},
		{"old", "new", true},
		{"old", row, true},
		{"a" + strings.Repeat("é", headSize), "new", true},
		{"12", "-0.5", true},
		{page, page, true},
		{"<li>a</li>", "<p>b</p>", true},
		{pickle, "\x1f\x8b\x08", true},
		{`a:1:{i:0;i:1;}`, `O:8:"stdClass":0:{}`, true},
		{`{"ct":1}|` + pickle, `{"ct":2}|` + pickle, true},

		{row, page, false},
		{row, "", false},
		{row, "\r\n", false},
		{row, "null", false},
		{row, "[]", false},
		{row, "Service Unavailable", false},
		{row, `{"error":"maintenance"}`, false},
		{row, `{"status":503,"message":"maintenance"}`, false},
		{long, long[:len(long)-1], false},
		{"old", page, false},
		{"old", "", false},
		{"12", "OK", false},
		{"<li>a</li>", page, false},
		{pickle, row, false},
		{pickle, "<html><title>Bient\xf4t de retour</title>", false},
		{`a:1:{i:0;i:1;}`, row, false},
	} {
		if err := checkReplacement([]byte(c.cached), []byte(c.loaded)); (err == nil) != c.fits {
			t.Errorf("%.40q in place of %.40q: %v", c.loaded, c.cached, err)
		}
	}
}
