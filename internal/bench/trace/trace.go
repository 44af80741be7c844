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
	t := newTape(z.Seed)
	ranks := rand.NewZipf(t.rng, zipfExponent, 1, z.Keys-1)
	return t.write(w, z.Lines, func(line []byte) []byte {
		key, id, p := keyOf(t.room, ranks.Uint64(), z.Keys)
		if z.OnKey != nil {
			z.OnKey(key)
		}
		return t.getOrSet(t.stamp(line), key, id, p)
	})
}

// tape holds what the lines of one file share.
type tape struct {
	rng     *rand.Rand
	now     time.Time
	clients []string
	room    []byte // for one key
}

func newTape(seed uint64) *tape {
	t := &tape{rng: rand.New(rand.NewPCG(seed, 0)), now: time.Date(2026, time.May, 7, 12, 0, 0, 0, time.UTC), room: make([]byte, 0, 1024)}
	for i := range connections {
		t.clients = append(t.clients, fmt.Sprintf(" [0 10.0.4.%d:%d] ", 11+i%hosts, 32768+t.rng.IntN(28000)))
	}
	return t
}

func (t *tape) write(w io.Writer, commands int, appendCommand func([]byte) []byte) error {
	out := bufio.NewWriterSize(w, 64<<10)
	var text []byte
	for range commands {
		t.now = t.now.Add(time.Duration(t.rng.ExpFloat64() * float64(time.Second) / commandsPerSecond))
		text = appendCommand(text[:0])
		if _, err := out.Write(text); err != nil {
			return err
		}
	}
	return out.Flush()
}

// stamp appends the time and a client.
func (t *tape) stamp(line []byte) []byte {
	return append(fmt.Appendf(line, "%d.%06d", t.now.Unix(), t.now.Nanosecond()/1000), t.clients[t.rng.IntN(connections)]...)
}

func (t *tape) getOrSet(line, key []byte, id uint64, p pattern) []byte {
	if t.rng.Float64() < setShare {
		return t.set(line, key, id, p)
	}
	return append(append(append(line, `"GET" "`...), key...), "\"\n"...)
}

func (t *tape) set(line, key []byte, id uint64, p pattern) []byte {
	return fmt.Appendf(line, setFormat, key, id, id, t.rng.IntN(500), t.rng.IntN(100), t.rng.IntN(1000), t.now.Unix(), p.ttl+t.rng.IntN(p.ttl/5))
}

// idScatter is a prime, so multiplying by it gives each rank its own id, unrelated to its popularity.
const idScatter = 2_654_435_761

const setFormat = `"SET" "%s" "{\"id\":%d,\"name\":\"Merino wool blanket no. %d\",\"price\":%d.%02d,` +
	`\"currency\":\"EUR\",\"stock\":%d,\"tags\":[\"home\",\"wool\"],\"updated\":%d}" "EX" "%d"` + "\n"
