//go:build full

package acceptance

import (
	"testing"

	"github.com/drover/drover/internal/bench/trace"
)

func TestZipfTraceOfFiveMillion(t *testing.T) {
	checkZipf(t, trace.Zipf{Lines: 5_000_000, Keys: 1_000_000, Seed: 3})
}
