package keysample

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
)

// server makes up keys that all expire at one time, and counts the commands.
type server struct {
	now, deadline time.Time
	// denies is a command that gets the error.
	denies, error string
	listed        int
	calls         map[string]int
}

func newServer(ttl time.Duration) *server {
	now := time.Unix(1_700_000_000, 0)
	return &server{now: now, deadline: now.Add(ttl), error: "NOPERM No permissions to access a key", calls: map[string]int{}}
}

func (f *server) conn(_ uint32, commands [][]string) (replies []Reply, _ error) {
	for _, args := range commands {
		r, names := Reply{Items: []string{"64"}}, 0
		switch f.calls[args[0]]++; args[0] {
		case f.denies:
			r = Reply{Error: f.error}
		case command.OwnScan:
			names, _ = strconv.Atoi(args[3])
		case command.OwnRandomKey:
			r.Items, names = nil, 1
		case command.OwnPTTL:
			r.Items[0] = fmt.Sprint(f.deadline.Sub(f.now).Milliseconds())
		}
		for ; names > 0 && f.now.Before(f.deadline); names-- {
			f.listed++
			r.Items, r.Bytes = append(r.Items, fmt.Sprint(f.listed, ":k")), r.Bytes+8
		}
		replies = append(replies, r)
	}
	return replies, nil
}

// run takes up to 50 pages a second, and returns the keys of each database.
func (f *server) run(s *Sampler, node Node, span time.Duration) map[uint32]int {
	keys := map[uint32]int{}
	for end := f.now.Add(span); f.now.Before(end); f.now = f.now.Add(20 * time.Millisecond) {
		s.Update(node, f.now)
		page, _ := s.Next(f.conn, f.now)
		keys[page.DB] += len(page.Keys)
	}
	return keys
}

func holding(keys uint64) Node {
	return Node{Databases: []collector.Database{{Keys: keys, Expiring: keys}}}
}

func TestARoundThenASlowRollUntilTheKeysChange(t *testing.T) {
	f, s := newServer(24*time.Hour), New()
	for _, step := range []struct {
		keys        uint64
		rate        float64
		least, most int
	}{
		{10_000_000, 0, 40_000, 42_000},
		{10_100_000, 0, 1100, 1300},
		{10_100_000, 1e6, 29_000, 31_000},
		{11_000_000, 0, 40_000, 42_000},
	} {
		node := holding(step.keys)
		node.CommandRate = step.rate
		if got := f.run(s, node, time.Minute)[0]; got < step.least || got > step.most {
			t.Errorf("%+v: %d keys in a minute", step, got)
		}
	}
}

func TestTheSampleRollsFasterWhileKeysWithoutTTLRise(t *testing.T) {
	for name, c := range map[string]struct {
		added       func(second uint64) uint64
		least, most int
	}{
		"rising":  {func(second uint64) uint64 { return 20 * second }, 25_000, 31_000},
		"swaying": {func(second uint64) uint64 { return 500 * (second % 10) }, 1100, 1300},
	} {
		f, s, got := newServer(24*time.Hour), New(), 0
		for second := range uint64(120) {
			node := Node{Databases: []collector.Database{{Keys: 100_000 + c.added(second)}}}
			if keys := f.run(s, node, time.Second)[0]; second >= 60 {
				got += keys
			}
		}
		if got < c.least || got > c.most {
			t.Errorf("%s: %d keys in the second minute", name, got)
		}
	}
}

func TestASmallDatabaseDoesNotWaitForALargeOne(t *testing.T) {
	f, node := newServer(time.Hour), Node{Databases: []collector.Database{{Keys: 10_000_000}, {DB: 7, Keys: 5000}}}
	if keys := f.run(New(), node, 5*time.Second); keys[7] < 200 || keys[0] < 20_000 || f.calls[command.OwnPTTL] > 0 {
		t.Errorf("keys %v, commands %v", keys, f.calls)
	}
}

func TestNoKeyIsDrawnWhenAllAreAboutToExpire(t *testing.T) {
	f, s, node := newServer(3*time.Second), New(), holding(10_000_000)
	node.ScansBySlot = true
	if keys := f.run(s, node, 2600*time.Millisecond); keys[0] < 5000 || keys[0] != f.calls[command.OwnRandomKey] {
		t.Errorf("keys %v, commands %v", keys, f.calls)
	}
	clear(f.calls)
	if keys := f.run(s, node, 5*time.Second); keys[0] > 0 || f.calls[command.OwnRandomKey] > 0 {
		t.Errorf("keys %v, commands %v", keys, f.calls)
	}
}

func TestRefusalsAreFewHoweverManyPrefixesAndAGrantIsNoticed(t *testing.T) {
	f, s := newServer(24*time.Hour), New()
	f.denies = command.OwnPTTL
	if f.run(s, holding(50_000), retryAfter-time.Second); f.calls[command.OwnPTTL] != mostRefusals || len(s.Refusals()) != 1 {
		t.Errorf("commands %v, refusals %v", f.calls, s.Refusals())
	}
	f.denies = ""
	if f.run(s, holding(50_000), time.Minute); len(s.Refusals()) > 0 {
		t.Errorf("refusals %v", s.Refusals())
	}
}

func TestAnErrorThatWillPassIsNoFloodAndCostsNoRound(t *testing.T) {
	for name, text := range map[string]string{
		command.OwnScan: "LOADING Redis is loading the dataset in memory", command.OwnMemory: "CLUSTERDOWN The cluster is down", command.OwnPTTL: "MOVED 7 10.0.0.1:6379",
	} {
		f, s := newServer(24*time.Hour), New()
		f.denies, f.error = name, text
		if keys := f.run(s, holding(50_000), time.Minute); keys[0] > 0 || f.calls[name] > 20 || len(s.Refusals()) > 0 {
			t.Errorf("%s: keys %v, commands %v, refusals %v", text, keys, f.calls, s.Refusals())
		}
		f.denies = ""
		if keys := f.run(s, holding(50_000), 15*time.Second); keys[0] < round-100 {
			t.Errorf("after %s: %d keys", text, keys[0])
		}
	}
}

func TestAHugeKeyThatIsSlowToMeasureIsLeftAlone(t *testing.T) {
	sizes := map[string]int64{"huge": 600e6, "small": 64}
	for slow, want := range map[bool]int{true: 2, false: 90} {
		s, start, asked := New(), time.Unix(1_700_000_000, 0), map[string]int{}
		conn := func(_ uint32, commands [][]string) (replies []Reply, _ error) {
			for _, args := range commands {
				asked[args[2]]++
				replies = append(replies, Reply{Items: []string{fmt.Sprint(sizes[args[2]])}, Slow: slow})
			}
			return replies, nil
		}
		for minute := range 90 {
			keys := []Key{{Name: "huge"}, {Name: "small"}}
			if err := s.Measure(conn, 0, keys, start.Add(time.Duration(minute)*time.Minute)); err != nil || keys[0].Bytes != sizes["huge"] || keys[1].Bytes != sizes["small"] {
				t.Fatal(keys, err)
			}
		}
		if asked["huge"] != want || asked["small"] != 90 {
			t.Errorf("slow is %t: asked %v", slow, asked)
		}
	}
}
