package merge

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

// Whatever forwarders do, the books must balance: nothing stays held, and no node is left behind.
func TestAnyHistoryLeavesNothingBehind(t *testing.T) {
	for seed := range uint64(60) {
		random, r := rand.New(rand.NewPCG(seed, 0)), newRig(t)
		name := func() string { return fmt.Sprint(random.IntN(3)) }
		id := func() string { return []string{"", "x", "y"}[random.IntN(3)] }
		hosts := []*host{r.host("0", "0", "x"), r.host("1", "0", "x"), r.host("2", "1", "")}
		for range 300 {
			i := random.IntN(len(hosts))
			switch h := hosts[i]; random.IntN(60) {
			case 0:
				hosts[i] = r.host(name(), name(), id())
			case 1:
				r.deliver(h.close(true))
			case 2:
				h.offset = time.Duration(random.IntN(21)-10) * time.Second
			case 3, 4:
				h.node, h.state.ID, h.state.Shard = name(), id(), name()
			case 5:
				h.state.Up = !h.state.Up
			case 6:
				h.state.Live, h.state.Log = random.IntN(3) > 0, random.IntN(3) == 0
			case 7, 8:
				h.state.Gone = true
				h.traffic()
				h.state.Gone = false
			case 9:
				h.close(false)
			case 10:
				r.time = r.time.Add([]time.Duration{silentAfter, forgetAfter}[random.IntN(2)])
			case 11, 12, 13, 14, 15, 16:
				r.Tick()
			default:
				r.run(beat, h)
			}
			r.Forwarders()
		}
		r.time = r.time.Add(silentAfter)
		r.Tick()
		want(t, fmt.Sprint("held with seed ", seed), r.Held(), 0)
		r.time = r.time.Add(forgetAfter)
		r.run(2*beat, r.host("last", "last", ""))
		r.wantNodes("last")
		c := r.caches["main"]
		want(t, "forwarders, views, names, ids", [4]int{len(c.forwarders), c.views, len(c.byName), len(c.byID)}, [4]int{1, 1, 1, 0})
	}
}
