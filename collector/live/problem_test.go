package live

import (
	"io"
	"os"
	"strings"
	"testing"
)

func TestAdviceFitsTheFailure(t *testing.T) {
	s, err := New(Options{Addr: "cache:6379"})
	if err != nil {
		t.Fatal(err)
	}
	for want, failure := range map[string]error{
		"rediss://":            os.ErrDeadlineExceeded,
		"SLOWLOG":              outageError{os.ErrDeadlineExceeded},
		"pubsub limit":         outageError{io.EOF},
		"password has changed": outageError{serverError("WRONGPASS invalid username-password pair")},
	} {
		if got := s.describe(failure).Error(); !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}
