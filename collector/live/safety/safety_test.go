package safety

import (
	"math/rand/v2"
	"testing"
	"time"
)

const mib = 1 << 20

func cache(used, limit int64, evictable float64) Node {
	return Node{MemoryKnown: true, UsedMemory: used * mib, MaxMemory: limit * mib, Evictable: evictable, Limit: DefaultLimit}
}

func with(n Node, change func(*Node)) Node {
	change(&n)
	return n
}

func TestObstacles(t *testing.T) {
	for name, c := range map[string]struct {
		node Node
		want Obstacle
	}{
		"no maxmemory":                  {cache(9000, 0, 0), None},
		"spare memory":                  {cache(68, 100, 0), None},
		"too little of it":              {cache(69, 100, 0), NoRoom},
		"too little, but it evicts":     {cache(70, 100, 1), None},
		"a large full cache":            {cache(1100, 1100, 1), None},
		"a smaller one":                 {cache(1024, 1024, 1), NoRoom},
		"a large one that cannot evict": {cache(1100, 1100, 0), NoRoom},
		"few keys with a TTL":           {cache(1100, 1100, 0.02), NoRoom},
		"another monitor":               {with(cache(1100, 1100, 1), func(n *Node) { n.OtherMonitors = 1 }), NoRoom},
		"windows, and no lease":         {with(cache(1100, 1100, 1), func(n *Node) { n.SecondBuffer = true }), NoSecondRoom},
		"no limit":                      {with(cache(1, 0, 0), func(n *Node) { n.Limit = 0 }), NoLimit},
		"no INFO":                       {Node{Limit: DefaultLimit}, MemoryUnknown},
		"no subscription":               {with(cache(1, 0, 0), func(n *Node) { n.Unsubscribed = true }), Unsubscribed},
		"a large command":               {with(cache(1, 0, 0), func(n *Node) { n.LargestInput = LargeCommand }), LargeCommands},
	} {
		v := new(Guard).Judge(c.node, time.Now(), nil)
		if v.Obstacle != c.want || (v.Reason() == "") != (c.want == None) {
			t.Errorf("%s: obstacle %d, want %d: %s", name, v.Obstacle, c.want, v.Reason())
		}
	}
}

func TestTheAdvisedLimitFitsWhenTheCacheIsFull(t *testing.T) {
	for size := int64(8); size < 1100; size += 7 {
		for others := range 3 {
			n := with(cache(size, size, 1), func(n *Node) { n.OtherMonitors = others })
			if n.Limit = (Verdict{NoRoom, n}).fittingLimit(); !n.Fits(1) {
				t.Errorf("%d MiB, %d other monitors: a limit of %d does not fit", size, others, n.Limit)
			}
		}
	}
}

func TestTheWorstCaseHasFigures(t *testing.T) {
	const want = "a stalled drover could make Redis evict 32 MiB of keys, 50% of this cache"
	if got := (Verdict{NoRoom, cache(64, 64, 1)}).WorstCase(); got != want {
		t.Errorf("got %q", got)
	}
}

func TestMonitorReturnsOnlyAfterAWhile(t *testing.T) {
	var g Guard
	now, random, roomy := time.Now(), rand.New(rand.NewPCG(1, 2)), cache(1, 100, 1)
	offFor := func() (d time.Duration) {
		for ; g.Judge(roomy, now, random).Obstacle != None; d += time.Second {
			now = now.Add(time.Second)
		}
		return d
	}
	offFor()
	g.Judge(cache(99, 100, 1), now, random)
	if got := offFor(); got != settle {
		t.Errorf("after a want of room, it stayed off for %v", got)
	}
	for _, want := range []time.Duration{time.Minute, 4 * time.Minute, 16 * time.Minute} {
		now = now.Add(time.Minute)
		g.SawLargeCommand(now)
		if got := offFor(); got != want {
			t.Errorf("after a large command, it stayed off for %v, want %v", got, want)
		}
	}
}
