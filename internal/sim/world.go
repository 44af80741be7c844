package sim

import (
	"container/heap"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/drover/drover/collector"
)

const (
	ms     = time.Millisecond
	second = time.Second
)

// world is one scenario: a clock, a server, its clients, and the truth about what they did.
// A family's script drives it with play and skipTo.
type world struct {
	*rand.Rand
	redis
	truth

	now     collector.Time
	agenda  agenda
	serial  uint64
	sources []source
	nouns   []string // not yet used in a key
	subnets int
	params  []string
}

// source is a Poisson stream of requests.
type source struct {
	rate    float64
	request func()
}

func newWorld(seed, draw uint64) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, draw))}
	w.now = collector.TimeOf(time.Date(2026, 5, 7, 0, 0, 0, 0, time.UTC)).Add(w.between(0, 300*24*time.Hour))
	w.keys = map[string]*entry{}
	w.expiryLag = w.scale(100*ms, 5*time.Minute)
	w.nouns = []string{"product", "article", "acct", "display", "feed", "price", "user", "catalog", "offer", "page", "venue", "track"}
	w.Shuffle(len(w.nouns), func(i, j int) { w.nouns[i], w.nouns[j] = w.nouns[j], w.nouns[i] })
	return w
}

// note records drawn parameters, for the line that describes a failure.
func (w *world) note(format string, args ...any) {
	w.params = append(w.params, fmt.Sprintf(format, args...))
}

func (w *world) at(t collector.Time, do func()) {
	w.serial++
	heap.Push(&w.agenda, task{t, w.serial, do})
}

func (w *world) after(d time.Duration, do func()) { w.at(w.now.Add(d), do) }

// traffic adds a source to every later play.
func (w *world) traffic(rate float64, request func()) {
	w.sources = append(w.sources, source{rate, request})
}

// stream makes requests from now until end.
func (w *world) stream(s source, end collector.Time) {
	var next func()
	arrive := func() { s.request(); next() }
	next = func() {
		if t := w.now.Add(seconds(w.ExpFloat64() / s.rate)); t < end {
			w.at(t, arrive)
		}
	}
	next()
}

// play runs all sources for d.
func (w *world) play(d time.Duration) {
	end := w.now.Add(d)
	for _, s := range w.sources {
		w.stream(s, end)
	}
	w.skipTo(end)
}

// skipTo lets time pass without new requests. Those under way finish, and keys expire.
func (w *world) skipTo(t collector.Time) {
	for len(w.agenda) > 0 && w.agenda[0].at <= t {
		next := heap.Pop(&w.agenda).(task)
		w.now = max(w.now, next.at)
		next.do()
	}
	w.now = max(w.now, t)
}

// approach skips the dead time before due, and plays the last few seconds up to a moment before it.
func (w *world) approach(due collector.Time, lead time.Duration) {
	w.skipTo(due.Add(-lead))
	w.play(max(0, due.Add(-700*ms).Sub(w.now)))
}

// settle lets the loads under way finish.
func (w *world) settle() {
	for w.loading > 0 {
		w.skipTo(w.now.Add(100 * ms))
	}
}

func (w *world) chance(p float64) bool { return w.Float64() < p }

func (w *world) count(lo, hi int) int { return lo + w.IntN(hi-lo+1) }

// number draws from lo to hi, evenly over orders of magnitude.
func (w *world) number(lo, hi float64) float64 { return lo * math.Pow(hi/lo, w.Float64()) }

// scale is number for durations, in whole milliseconds.
func (w *world) scale(lo, hi time.Duration) time.Duration {
	return time.Duration(w.number(float64(lo), float64(hi))).Round(ms)
}

func (w *world) between(lo, hi time.Duration) time.Duration {
	return lo + time.Duration(w.Int64N(int64(hi-lo)+1))
}

// lifetime draws a TTL of whole seconds, from least to three days.
func (w *world) lifetime(least time.Duration) time.Duration {
	return w.scale(least, 72*time.Hour).Round(second)
}

func pick[T any](w *world, options ...T) T { return options[w.IntN(len(options))] }

func seconds(s float64) time.Duration { return time.Duration(s * float64(second)) }

type task struct {
	at     collector.Time
	serial uint64 // keeps tasks of one instant in order
	do     func()
}

// agenda is a heap of tasks, soonest first.
type agenda []task

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].serial < a[j].serial
}
func (a *agenda) Push(t any) { *a = append(*a, t.(task)) }
func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
