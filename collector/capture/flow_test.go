package capture

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/collector"
)

// randomTalk pipelines to a random depth, answers in pieces, and pauses now and then. Every key is
// new, and truth holds its one event.
func randomTalk(r *rand.Rand, rounds int) (c *talk, truth []string) {
	c = newTalk(true)
	deepest, size := []int{1, 1, 4, 300}[r.IntN(4)], []int{9, 100, 1448}[r.IntN(3)]
	var owed []string
	for range rounds {
		var requests strings.Builder
		for range 1 + r.IntN(deepest) {
			key, value := fmt.Sprint("k", len(truth)), strings.Repeat("v", 1+r.IntN(300))
			switch r.IntN(4) {
			case 0:
				requests.WriteString(encode("SET " + key + " " + value))
				truth, owed = append(truth, "set "+key), append(owed, "+OK\r\n")
			case 1:
				requests.WriteString(encode("GET " + key))
				truth, owed = append(truth, "read "+key+" miss"), append(owed, null)
			default:
				requests.WriteString(encode("GET " + key))
				truth, owed = append(truth, fmt.Sprintf("read %s hit %dB", key, len(value))), append(owed, bulk(value))
			}
		}
		c.send(toServer, requests.String(), size)
		answered := len(owed)
		if deepest > 1 && r.IntN(2) == 0 {
			answered = r.IntN(len(owed))
		}
		c.send(toClient, strings.Join(owed[:answered], ""), size)
		if owed = owed[answered:]; len(owed) == 0 && r.IntN(10) == 0 {
			c.pause(time.Duration(r.IntN(400)) * time.Millisecond)
		}
	}
	c.send(toClient, strings.Join(owed, ""), size)
	return c, truth
}

func TestReorderingAndRetransmissionChangeNothing(t *testing.T) {
	t.Parallel()
	for seed := range seeds(20) {
		r := rand.New(rand.NewPCG(seed, 1))
		talk, truth := randomTalk(r, 12)
		segments := talk.segments[:2:2]
		for _, s := range talk.segments[2:] {
			if segments = append(segments, s); r.IntN(10) == 0 {
				again := segments[max(len(segments)-1-r.IntN(5), 0)]
				again.time, again.payload = s.time, again.payload[:r.IntN(len(again.payload)+1)]
				segments = append(segments, again)
			}
			if last, other := len(segments)-1, len(segments)-1-r.IntN(6); r.IntN(5) == 0 && other >= 2 {
				a, b := &segments[last], &segments[other]
				if a.time.Sub(b.time) < reorderWait/2 {
					*a, *b = *b, *a
					a.time, b.time = b.time, a.time
				}
			}
		}
		if h := hear(t, segments); !slices.Equal(h.events, truth) || h.state.Gaps > 0 {
			t.Fatalf("seed %d: %d events of %d, or some differ; %d gaps", seed, len(h.events), len(truth), h.state.Gaps)
		}
	}
}

func TestLossAndALateStartNeverGiveAWrongOutcome(t *testing.T) {
	t.Parallel()
	var all, heardOf, labelled int
	for seed := range seeds(30) {
		r := rand.New(rand.NewPCG(seed, 2))
		talk, truth := randomTalk(r, 40)
		segments := talk.segments[r.IntN(2)*r.IntN(len(talk.segments)/8):]
		for range r.IntN(3) {
			at := r.IntN(len(segments))
			segments = slices.Delete(segments, at, min(at+1+r.IntN(3), len(segments)))
		}
		last := -1
		for _, event := range hear(t, segments).events {
			var n int
			words := strings.Fields(event)
			if _, err := fmt.Sscanf(words[1], "k%d", &n); err != nil || n <= last || event != truth[n] && !strings.HasPrefix(truth[n], words[0]+" "+words[1]+" ") ||
				len(words) > 2 && event != truth[n] {
				t.Fatalf("seed %d: %q after k%d", seed, event, last)
			}
			if last, heardOf = n, heardOf+1; event == truth[n] {
				labelled++
			}
		}
		all += len(truth)
	}
	if heardOf < all*90/100 || labelled < heardOf*60/100 {
		t.Errorf("of %d commands %d were found, and %d with their outcomes", all, heardOf, labelled)
	}
}

func TestMemoryIsBoundedWhateverThePacketsSay(t *testing.T) {
	endless := strings.Repeat(bulk(strings.Repeat("k", 1000)), 16)
	for name, play := range map[string]func(c *talk){
		"huge lengths": func(c *talk) {
			c.exchange("*2000000000\r\n$3\r\nSET\r\n$2000000000\r\n"+endless, "*2000000000\r\n$2000000000\r\n")
		},
		"endless keys":   func(c *talk) { c.exchange("*2000000000\r\n$4\r\nMGET\r\n"+endless, "") },
		"endless fields": func(c *talk) { c.exchange("*2000000000\r\n$4\r\nZADD\r\n"+endless, "") },
		"no replies":     func(c *talk) { c.exchange(strings.Repeat(encode("GET a"), 300), "") },
		"a hole": func(c *talk) {
			c.next[toServer]++
			c.exchange(endless, "")
		},
	} {
		tracker := newTracker(Options{}, false, func(b *collector.Batch) *collector.Batch {
			b.Reset()
			return b
		})
		talk, before := newTalk(true), heapInUse()
		play(talk)
		for client := range 2500 {
			for _, s := range talk.segments {
				s.client.port = uint16(client)
				tracker.take(&s)
			}
		}
		if grown := heapInUse() - before; grown > 32<<20 {
			t.Errorf("%s: %d MiB", name, grown>>20)
		}
		runtime.KeepAlive(tracker)
	}
}

func heapInUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// FuzzSegments reads each line that ends in a NUL as a segment, whose first byte says how it goes astray.
func FuzzSegments(f *testing.F) {
	f.Add("\x02" + encode("MULTI; SELECT 1; MGET a b; EXEC; HMGET h f") + "\x00\x03+OK\r\n+QUEUED\r\n+QUEUED\r\n*2\r\n+OK\r\n*2\r\n_\r\n" + bulk("x") + "*1\r\n_\r\n")
	f.Add("\x02SET 'a' \"\\x41\"\n" + encode("CLIENT REPLY SKIP; SUBSCRIBE x; EVAL s 1 k v") + "\x00\x07>2\r\n+a\r\n|1\r\n+a\r\n:1\r\n!1\r\nx\r\n\x00\x2a" + encode("GET a"))
	f.Fuzz(func(t *testing.T, script string) {
		c := newTalk(len(script)%2 == 0)
		for line := range strings.SplitSeq(script, "\x00") {
			if line == "" {
				continue
			}
			how := line[0]
			s := c.add(direction(how&1), line[1:])
			switch n := uint32(how >> 5); how >> 2 & 7 {
			case 1:
				s.seq += n * n
			case 2:
				s.ack += n << (4 * n)
			case 3:
				s.cut = min(int(n), len(s.payload))
				s.payload = s.payload[:len(s.payload)-s.cut]
			case 4:
				s.syn, s.fin, s.rst = n&1 != 0, n&2 != 0, n == 4
			case 5:
				c.pause(time.Millisecond << (2 * n))
			case 6:
				c.next[how&1] += n << (4 * n)
			}
		}
		if h := hear(t, c.segments); len(h.events) > len(script) {
			t.Errorf("%d events from %d bytes", len(h.events), len(script))
		}
	})
}
