package trace

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"
)

const (
	workloadKeys = 1_000_000
	mgetKeys     = 100
	shapeCount   = 5000
)

// Workload is a MONITOR file that always has the same bytes.
type Workload struct {
	Name             string
	Commands, Events int
	Write            func(io.Writer) error
}

// Workload names the file.
func (z Zipf) Workload(name string) Workload { return Workload{name, z.Lines, z.Lines, z.Write} }

// SingleKey returns files of single-key commands, each unlike the standard file in one way.
func SingleKey() []Workload {
	return []Workload{
		workload("uniform", 1e6, 1, uniform),
		workload("misses", 1e6, 1, misses),
		workload("writes", 1e6, 1, writes),
		workload("long-keys", 1e6, 1, longKeys),
		workload("binary-keys", 1e6, 1, binaryKeys),
		workload("large-values", 2e5, 1, largeValues),
		workload("shapes", 1e6, 1, shapes),
		workload("incidents", 1e6, 1, incidents),
	}
}

// Gets returns two files that read the same keys in the same order, with GET and with MGETs of 100.
func Gets() (single, multi Workload) {
	return workload("get", 2e6, 1, reads("GET", 1)), workload("mget", 2e6/mgetKeys, mgetKeys, reads("MGET", mgetKeys))
}

// Distinct returns a file in which no key repeats, in thousands of shapes.
func Distinct(keys int) Workload {
	return workload(fmt.Sprintf("distinct-%d", keys), keys, 1, func(t *tape) command {
		var id uint64
		return func(line []byte) []byte {
			id++
			return t.getOrSet(t.stamp(line), shapedKey(t.room, t.rng.Uint64N(shapeCount), id), id, pattern{ttl: 300})
		}
	})
}

// command appends one command.
type command func(text []byte) []byte

func workload(name string, commands, keysEach int, start func(*tape) command) Workload {
	return Workload{name, commands, commands * keysEach, func(w io.Writer) error {
		t := newTape(1)
		return t.write(w, commands, start(t))
	}}
}

// ranks draws keys as the standard file does, whatever else is drawn from the tape.
func ranks() *rand.Zipf {
	return rand.NewZipf(rand.New(rand.NewPCG(2, 0)), zipfExponent, 1, workloadKeys-1)
}

func (t *tape) anyKey() (key []byte, id uint64, _ pattern) {
	return keyOf(t.room, t.rng.Uint64N(workloadKeys), workloadKeys)
}

func uniform(t *tape) command {
	return func(line []byte) []byte {
		key, id, p := t.anyKey()
		return t.getOrSet(t.stamp(line), key, id, p)
	}
}

// misses is a RESP stream with a keymiss notification before every GET.
func misses(t *tape) command {
	return func(text []byte) []byte {
		key, _, _ := t.anyKey()
		text = appendBulk(append(text, "*4\r\n"...), "pmessage", "__keyevent@*__:*", "__keyevent@0__:keymiss", string(key))
		return fmt.Appendf(t.stamp(append(text, '+')), "\"GET\" \"%s\"\r\n", key)
	}
}

func writes(t *tape) command {
	return func(line []byte) []byte {
		key, id, p := t.anyKey()
		return t.set(t.stamp(line), key, id, p)
	}
}

// incidents has a stampede on a new key in every 333 commands.
func incidents(t *tape) command {
	const period, herd = 333, 15
	rank, n := ranks(), uint64(0)
	return func(line []byte) []byte {
		at, page := n%period, n/period
		if n++; at >= herd && at < period-herd {
			key, id, p := keyOf(t.room, rank.Uint64(), workloadKeys)
			return t.getOrSet(t.stamp(line), key, id, p)
		}
		key := fmt.Appendf(t.room, "page:%d", page)
		if at < herd {
			return fmt.Appendf(t.stamp(line), "\"GET\" \"%s\"\n", key)
		}
		return t.set(t.stamp(line), key, page, pattern{ttl: 300})
	}
}

// longKeys has keys of about 300 bytes, as a cache of URLs does.
func longKeys(t *tape) command {
	rank, query := ranks(), "?fields="+strings.Repeat("name,price,stock,images,", 11)
	return func(line []byte) []byte {
		key, id, p := keyOf(append(t.room, "https://shop.example/"...), rank.Uint64(), workloadKeys)
		return t.getOrSet(t.stamp(line), append(key, query...), id, p)
	}
}

// binaryKeys has keys that end in 16 raw bytes, as a digest does.
func binaryKeys(t *tape) command {
	rank := ranks()
	return func(line []byte) []byte {
		id := rank.Uint64()
		key, digest := fmt.Append(t.room, "blob:"), rand.NewPCG(id, 0)
		for range 16 {
			key = appendEscaped(key, byte(digest.Uint64()))
		}
		return t.getOrSet(t.stamp(line), key, id, pattern{ttl: 300})
	}
}

func appendEscaped(text []byte, c byte) []byte {
	if i := strings.IndexByte("\\\"\n\r\t\a\b", c); i >= 0 {
		return append(text, '\\', `\"nrtab`[i])
	}
	if c < ' ' || c > '~' {
		return fmt.Appendf(text, `\x%02x`, c)
	}
	return append(text, c)
}

// largeValues writes 10 KB in each SET, as JSON, as compressed bytes or as base64.
func largeValues(t *tape) command {
	const size, item = 10_000, `{"id":4711,"name":"Merino wool blanket","tags":["home","wool"]},`
	values := [3][]byte{2: bytes.Repeat([]byte("QmFzZTY0"), size/8)}
	for i := range size {
		values[0], values[1] = appendEscaped(values[0], item[i%len(item)]), appendEscaped(values[1], byte(t.rng.Uint32()))
	}
	rank := ranks()
	return func(line []byte) []byte {
		key, id, p := keyOf(t.room, rank.Uint64(), workloadKeys)
		if t.rng.Float64() < setShare {
			return fmt.Appendf(t.stamp(line), `"SET" "%s" "%s" "EX" "%d"`+"\n", key, values[id%3], p.ttl)
		}
		return fmt.Appendf(t.stamp(line), `"GET" "%s"`+"\n", key)
	}
}

func shapes(t *tape) command {
	rank := ranks()
	return func(line []byte) []byte {
		id := rank.Uint64()
		return t.getOrSet(t.stamp(line), shapedKey(t.room, id*idScatter%shapeCount, id), id, pattern{ttl: 300})
	}
}

// shapedKey spells a shape's number in words, so that it does not pass for an id.
func shapedKey(key []byte, shape, id uint64) []byte {
	words := [...]string{
		"account", "basket", "catalog", "delivery", "email", "feed", "group", "history", "invoice",
		"journal", "label", "message", "notice", "order", "price", "quote", "review", "stock",
	}
	for range 3 {
		key, shape = append(append(key, words[shape%uint64(len(words))]...), ':'), shape/uint64(len(words))
	}
	return strconv.AppendUint(key, id, 10)
}

func reads(name string, keys int) func(*tape) command {
	return func(t *tape) command {
		rank := ranks()
		return func(line []byte) []byte {
			line = strconv.AppendQuote(t.stamp(line), name)
			for range keys {
				line, _, _ = keyOf(append(line, ` "`...), rank.Uint64(), workloadKeys)
				line = append(line, '"')
			}
			return append(line, '\n')
		}
	}
}
