// Package trace writes synthetic MONITOR files and captures for benchmarks and accuracy tests.
package trace

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"time"
)

const (
	commandsPerSecond = 20_000
	hosts             = 8
	connections       = 48
	setShare          = 0.1
	zipfExponent      = 1.01
)

// Zipf describes a file of GETs with 10% SETs, whose keys follow Zipf's law over several patterns.
type Zipf struct {
	Lines int
	Keys  uint64
	Seed  uint64
	// OnKey, if set, sees the key of each line. The bytes are valid only during the call.
	OnKey func(key []byte)
}

// Standard is the file that the speed targets refer to.
func Standard() Zipf { return Zipf{Lines: 3_000_000, Keys: 1_000_000, Seed: 1} }

type pattern struct {
	prefix, suffix string
	ttl            int
}

// keyOf appends the key of a rank, among a number of keys.
func keyOf(key []byte, rank, keys uint64) (_ []byte, id uint64, _ pattern) {
	patterns := [...]pattern{
		{"product:detail:", "", 300},
		{"user:", ":profile", 1800},
		{"price:", ":eur", 60},
		{"catalog/item/", "/reviews", 3600},
		{"stock:", "", 30},
	}
	p, id := patterns[rank%uint64(len(patterns))], 1+rank*idScatter%keys
	return append(strconv.AppendUint(append(key, p.prefix...), id, 10), p.suffix...), id, p
}

// Write writes the file as redis-cli prints it. The same Zipf always gives the same bytes.
func (z Zipf) Write(w io.Writer) error {
	rng := rand.New(rand.NewPCG(z.Seed, 0))
	ranks := rand.NewZipf(rng, zipfExponent, 1, z.Keys-1)
	clients := make([]string, connections)
	for i := range clients {
		clients[i] = fmt.Sprintf(" [0 10.0.4.%d:%d] ", 11+i%hosts, 32768+rng.IntN(28000))
	}

	out := bufio.NewWriterSize(w, 64<<10)
	now := time.Date(2026, time.May, 7, 12, 0, 0, 0, time.UTC)
	var line []byte
	room := make([]byte, 0, 64)
	for range z.Lines {
		now = now.Add(time.Duration(rng.ExpFloat64() * float64(time.Second) / commandsPerSecond))
		key, id, p := keyOf(room, ranks.Uint64(), z.Keys)
		if z.OnKey != nil {
			z.OnKey(key)
		}
		line = fmt.Appendf(line[:0], "%d.%06d", now.Unix(), now.Nanosecond()/1000)
		line = append(line, clients[rng.IntN(connections)]...)
		if rng.Float64() < setShare {
			line = fmt.Appendf(line, setFormat, key, id, id, rng.IntN(500), rng.IntN(100), rng.IntN(1000),
				now.Unix(), p.ttl+rng.IntN(p.ttl/5))
		} else {
			line = append(append(append(line, `"GET" "`...), key...), "\"\n"...)
		}
		if _, err := out.Write(line); err != nil {
			return err
		}
	}
	return out.Flush()
}

// idScatter is a prime, so multiplying by it gives each rank its own id, unrelated to its popularity.
const idScatter = 2_654_435_761

const setFormat = `"SET" "%s" "{\"id\":%d,\"name\":\"Merino wool blanket no. %d\",\"price\":%d.%02d,` +
	`\"currency\":\"EUR\",\"stock\":%d,\"tags\":[\"home\",\"wool\"],\"updated\":%d}" "EX" "%d"` + "\n"
