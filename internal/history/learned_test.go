package history

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/report"
)

var shopKeyspace = Keyspace{Cache: "main", Name: "a:6379", Nodes: []string{"a:6379", "b:6379"}}

// shop plays traffic that teaches a detector something of every kind, in steps of 10 ms from noon.
type shop struct {
	*detector.Detector
	opened []report.Incident
}

func newShop(memory *detector.Memory) *shop {
	s := new(shop)
	s.Detector = detector.New(detector.Config{
		Thresholds: detector.DefaultThresholds(), Window: time.Minute, Recall: func() *detector.Memory { return memory },
		OnIncident: func(in report.Incident) {
			if in.Open() && !in.Standing {
				s.opened = append(s.opened, in)
			}
		},
	})
	s.Observe(&collector.Batch{Node: "a:6379", State: &collector.SourceState{Up: true, Commands: true, Misses: true}})
	s.Observe(&collector.Batch{Node: "log", State: &collector.SourceState{Up: true, Log: true}})
	return s
}

func (s *shop) play(fromSecond, toSecond int) *shop {
	for tick := 100 * fromSecond; tick < 100*toSecond; tick++ {
		at, b, log := noon.Add(time.Duration(tick)*10*time.Millisecond), &collector.Batch{Node: "a:6379"}, &collector.Batch{Node: "log"}
		add := func(op collector.Op, outcome collector.Outcome, ttl time.Duration, client int, key ...any) {
			name := fmt.Append(nil, key...)
			e := b.Add(name, fmt.Appendf(nil, "10.0.0.%d:%d", client%3, client%50))
			e.Time, e.Op, e.Outcome, e.TTL, e.Hash, e.Conn, e.Weight = collector.TimeOf(at), op, outcome, ttl, collector.HashKey(0, name), uint32(1+client%50), 1
			if op == collector.OpSet {
				e.Size = uint32(300 + tick%90)
			}
		}
		read := func(found bool, key ...any) {
			if !found {
				text, id := fmt.Sprint("SELECT * FROM ", key[0], " WHERE id = ?"), collector.HashLiteral(fmt.Append(nil, key[len(key)-1]))
				query := log.AddStatement([]uint64{id})
				query.Query = &collector.Query{Text: strings.Replace(text, ":", "_", 1), Hash: collector.HashLiteral([]byte(text)), Kind: collector.QueryLookup}
				query.Time, query.Args, query.Rows, query.Weight, query.Conn = collector.TimeOf(at.Add(time.Millisecond)), id, -1, 1, uint32(1+tick%50)
			}
			add(collector.OpRead, map[bool]collector.Outcome{true: collector.Hit, false: collector.Miss}[found], 0, tick, key...)
		}
		// A stampede every 10.4 s, a wave that is due in ten minutes, and a key with a time slot.
		if phase := (tick + 840) % 1040; tick >= 200 {
			if phase >= 20 && phase < 40 {
				add(collector.OpSet, collector.Unknown, 10*time.Second, tick-20, "page:home")
			}
			read(phase >= 20, "page:home")
		}
		if read(tick >= 400, "price:", tick%400); tick > 0 && tick <= 400 {
			add(collector.OpSet, collector.Unknown, 10*time.Minute, tick-1, "price:", tick-1)
		}
		if read(tick%500 != 0, "top:", at.Unix()/5*5); tick%500 == 0 {
			add(collector.OpSet, collector.Unknown, time.Minute, tick, "top:", at.Unix()/5*5)
		}
		// A key that is always hot and names a person, and a scan from the 20th second on.
		for range 12 {
			read(true, "cart:ann.lee@example.com")
		}
		if tick >= 2000 {
			read(false, "price:", 7919*tick)
		}
		s.Observe(b)
		s.Observe(log)
	}
	return s
}

// requireGoingOn checks a detector that starts from what one had learned by the 30th second.
func requireGoingOn(t *testing.T, memory *detector.Memory) {
	t.Helper()
	s := newShop(memory).play(31, 38)
	r := s.Report()
	if len(s.opened) != 1 || s.opened[0].Key != "page:home" || s.opened[0].Repeat.Count != 4 {
		t.Errorf("only the fourth stampede is news, but these have opened: %+v", s.opened)
	}
	if !slices.ContainsFunc(r.Incidents, func(in report.Incident) bool {
		return in.Kind == report.Penetration && in.Open() && in.Start.Sub(noon) < 22*time.Second
	}) {
		t.Error("the scan does not go on")
	}
	if !slices.ContainsFunc(r.Forecasts, func(f report.Forecast) bool {
		return f.Pattern == "price:*" && f.DueAt.Sub(noon).Round(time.Minute) == 10*time.Minute
	}) {
		t.Errorf("the wave is not among %+v", r.Forecasts)
	}
}

func TestWhatWasLearnedGoesToItsOwnKeyspace(t *testing.T) {
	t.Parallel()
	o := optionsFor(t.TempDir())
	h := stepped(t, o)
	h.Remember(shopKeyspace, newShop(nil).play(0, 30).Memory())
	h.sync()
	h = restarted(t, h, o)
	for _, k := range []Keyspace{shopKeyspace, {"main", "b:6379", []string{"b:6379"}}, {"main", "a:6379", []string{"moved:6379"}}} {
		requireGoingOn(t, h.Recall(k))
	}
	for _, k := range []Keyspace{{"other", "a:6379", shopKeyspace.Nodes}, {"main", "c:6379", []string{"c:6379"}}} {
		if h.Recall(k) != nil {
			t.Errorf("%v has the memory of another", k)
		}
	}
	if bytes.Contains(contents(t, h.disk.path), []byte("page:home")) {
		t.Error("the memory is not sealed")
	}

	late, stranger := o, o
	late.now, stranger.Secret = func() time.Time { return noon.Add(2 * DefaultRetention) }, "another secret"
	for name, other := range map[string]Options{"after the retention": late, "with another secret": stranger} {
		h = restarted(t, h, o)
		h.Remember(shopKeyspace, newShop(nil).play(0, 1).Memory())
		h.sync()
		h = restarted(t, h, other)
		recalled := h.Recall(shopKeyspace)
		if h = restarted(t, h, o); recalled != nil || len(h.disk.learned.memories) > 0 {
			t.Errorf("%s, the memory is still there", name)
		}
	}
}

// plainParts returns the parts of the shop's memory, unsealed.
func plainParts(h *History) map[string][]byte {
	prefix, parts := h.disk.learned.find(shopKeyspace, time.Time{})
	for name, sealed := range parts {
		parts[name] = h.disk.learned.open(prefix+name, sealed)
	}
	return parts
}

func TestWhatWasLearnedNamesOnlyWhatMayBeShown(t *testing.T) {
	t.Parallel()
	o := optionsFor(t.TempDir())
	o.Masker = mask.New(mask.Full, nil, testSecret)
	h := stepped(t, o)
	h.Remember(shopKeyspace, newShop(nil).play(0, 15).Memory())
	h.sync()
	for _, c := range []struct {
		mode  mask.Mode
		names []string
	}{{mask.Full, []string{"ann.lee", "page:home", "price:*"}}, {mask.Masked, []string{"page:home", "price:*"}}, {mask.Patterns, []string{"price:*"}}} {
		o.Masker = mask.New(c.mode, nil, testSecret)
		h = restarted(t, restarted(t, h, o), o)
		all := fmt.Sprintf("%s", plainParts(h))
		for _, name := range []string{"ann.lee", "page:home", "price:*"} {
			if want := slices.Contains(c.names, name); strings.Contains(all, name) != want {
				t.Errorf("with %s keys, %s is stored: %t", c.mode, name, !want)
			}
		}
	}
}

func TestOnlyChangedPartsAreWrittenAndOnlyARoundsWorth(t *testing.T) {
	t.Parallel()
	h, memory := stepped(t, optionsFor(t.TempDir())), newShop(nil).play(0, 5).Memory()
	l := h.disk.learned
	teach := func() (rounds int) {
		for n := range 200 {
			h.Remember(Keyspace{Name: fmt.Sprint(n)}, memory)
		}
		for ; ; rounds++ {
			changes, size := l.changes(time.Time{}, false), 0
			for _, c := range changes {
				size += len(c.sealed)
			}
			if l.written(changes); size > roundBytes {
				t.Fatalf("a round has %d bytes", size)
			} else if len(changes) == 0 {
				return rounds
			}
		}
	}
	if first, again := teach(), teach(); first < 2 || again > 0 {
		t.Errorf("it took %d rounds, and then %d with nothing new", first, again)
	}
}

// fill loads keys of some patterns in the given second, with TTLs from 10 minutes up to spread more.
func (s *shop) fill(second, keys int, spread time.Duration, patterns ...string) {
	b := &collector.Batch{Node: "a:6379"}
	first := second * keys
	if spread < time.Second { // a batch job writes the same keys each time
		first = 1e6
	}
	for n := range keys * len(patterns) {
		key := fmt.Append(nil, patterns[n%len(patterns)], ":", first+n/len(patterns))
		for _, op := range []collector.Op{collector.OpRead, collector.OpSet} {
			e := b.Add(key, []byte("10.0.0.1:1"))
			e.Time = collector.TimeOf(noon.Add(time.Duration(second)*time.Second + time.Duration(len(b.Events))*time.Microsecond))
			if e.Op, e.Outcome, e.Hash, e.Conn, e.Weight = op, collector.Miss, collector.HashKey(0, key), 1, 1; op == collector.OpSet {
				e.Outcome, e.Size, e.TTL = collector.Unknown, uint32(300+n%90), 10*time.Minute+time.Duration(e.Hash>>32*1000)%spread
			}
		}
	}
	s.Observe(b)
	s.Report()
}

func TestNewsIsWrittenAtOnceAndDriftInTurns(t *testing.T) {
	t.Parallel()
	var patterns []string
	for n := range 30 {
		patterns = append(patterns, fmt.Sprintf("shelf%c%c", 'a'+n/6, 'a'+n%6))
	}
	h, s, second := stepped(t, optionsFor(t.TempDir())), newShop(nil), 0
	l := h.disk.learned
	round := func(last bool) (written string, bytes int) {
		changes := l.changes(time.Time{}, last)
		for _, c := range changes {
			written, bytes = written+string(l.open(c.prefix+c.name, c.sealed)), bytes+len(c.sealed)
		}
		l.written(changes)
		return written, bytes
	}
	busy := func() {
		second++
		s.fill(second, 20, time.Hour, patterns...)
		h.Remember(shopKeyspace, s.Memory())
	}
	for range 40 {
		busy()
	}
	_, whole := round(false)
	busy()
	if _, bytes := round(false); bytes > whole/5 {
		t.Errorf("%d of %d bytes are written again", bytes, whole)
	}
	s.fill(second+1, 100, time.Hour, "fresh")
	second += 2
	s.fill(second, 600, time.Millisecond, patterns[27])
	s.Report() // each looks at some of the patterns
	busy()
	if written, _ := round(false); !strings.Contains(written, "fresh:*") || !strings.Contains(written, patterns[27]+":*") {
		t.Errorf("a new pattern or a wave has to wait: %+v", s.Report().Forecasts)
	}
	restless := 0
	for range 40 {
		second++
		s.fill(second, 600, time.Millisecond, patterns[27])
		s.Report()
		busy()
		if written, _ := round(false); strings.Contains(written, patterns[27]+":*") {
			restless++
		}
	}
	if restless > 20 {
		t.Errorf("a pattern that always has news was written %d times", restless)
	}
	if _, bytes := round(false); bytes == 0 {
		t.Error("the rest is not written once the traffic has stopped")
	}
	if _, bytes := round(true); bytes < whole/2 {
		t.Errorf("only %d of %d bytes are written at the end", bytes, whole)
	}
}
