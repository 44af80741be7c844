package monitor_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/monitor"
)

const benchLines = 20_000

func shopTraffic(line func(random *rand.Rand, key func() string) string) []byte {
	random := rand.New(rand.NewPCG(1, 2))
	zipf := rand.NewZipf(random, 1.1, 1, 1_000_000)
	key := func() string {
		return fmt.Sprintf([]string{"product:%d", "user:%d:profile", "cart/%d"}[random.IntN(3)], zipf.Uint64())
	}
	var out bytes.Buffer
	for i := range benchLines {
		before, command, found := strings.Cut(line(random, key), "\x00")
		if !found {
			before, command = "", before
		}
		fmt.Fprintf(&out, "%s%d.%06d [0 10.0.0.%d:%d] %s\n", before, 1798873362+i/10_000, i%10_000*100, random.IntN(20), 30000+random.IntN(50), command)
	}
	return out.Bytes()
}

func BenchmarkReader(b *testing.B) {
	json := quote(`{"id":12345,"name":"blue widget","tags":["a","b","c"],` + strings.Repeat(`"price":"19.99",`, 8) + `"text":"in stock"}`)
	get := func(_ *rand.Rand, key func() string) string { return `"GET" "` + key() + `"` }
	for name, line := range map[string]func(*rand.Rand, func() string) string{
		"get": get,
		"mixed": func(random *rand.Rand, key func() string) string {
			if random.IntN(10) == 0 {
				return `"SET" "` + key() + `" ` + json + ` "EX" "300"`
			}
			return get(random, key)
		},
		"mget": func(_ *rand.Rand, key func() string) string {
			line := `"MGET"`
			for range 10 {
				line += ` "` + key() + `"`
			}
			return line
		},
		"miss": func(_ *rand.Rand, key func() string) string {
			k := key()
			return event("keymiss", k) + "+\x00" + `"GET" "` + k + `"`
		},
	} {
		b.Run(name, func(b *testing.B) {
			data, events := shopTraffic(line), 0
			b.SetBytes(int64(len(data)))
			err := monitor.NewReader(&repeater{data: data, again: b.Loop}, monitor.Options{}).Run(b.Context(),
				func(batch *collector.Batch) *collector.Batch {
					events += len(batch.Events)
					return batch
				})
			if err != nil {
				b.Fatal(err)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(events), "ns/event")
		})
	}
}
