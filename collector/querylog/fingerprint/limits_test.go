package fingerprint

import (
	"bytes"
	"strings"
	"testing"

	"github.com/drover/drover/collector"
)

func TestALongParameterIsReadOnlySoOften(t *testing.T) {
	params := []Param{{Value: bytes.Repeat([]byte("x"), maxParamBytes/4)}}
	f := New(PostgreSQL)
	if got := f.Fingerprint([]byte("SELECT "+strings.Repeat("$1,", 300_000)), params); got.Args != 0 {
		t.Error("all were read")
	}
	if got := f.Fingerprint([]byte("SELECT $1, $1, $1"), params); got.Args == 0 {
		t.Error("three are too many")
	}
}

func TestAValueIsSoughtOnlySoDeep(t *testing.T) {
	for depth, want := range map[int]collector.QueryKind{4: collector.QueryLookup, 250_000: collector.QueryRead} {
		if got := classify(appendWords(nil, "select a from t where a "+strings.Repeat("in (", depth)+"?"), false); got != want {
			t.Errorf("at depth %d the kind is %v, want %v", depth, got, want)
		}
	}
}
