// Package stored estimates what the servers hold, from the keys that a source draws at random: how many keys and bytes each
// pattern has, whether those grow, and when they expire. It reads the model, and never changes a pattern of the traffic.
package stored

import (
	"cmp"
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/internal/model"
)

const (
	// A keyspace keeps mostDraws, or its share of allDraws, but no less than leastDraws.
	mostDraws, allDraws, leastDraws = 1 << 15, 1 << 16, 1 << 13
	maxStrata                       = 2048
	// countEvery is how often the estimates are brought up to date.
	countEvery = 3 * time.Second
)

// key is one that has been drawn, once or more.
type key struct {
	hash uint64
	// name is nil if it is too long to keep. The key then stays in its first group.
	name  []byte
	group *Group
	// deadline is zero if it has none, or has been written since it was drawn. lead is the TTL that was left when it was first found.
	deadline model.Time
	lead     time.Duration
	draws    uint32
	// visit is the latest pass that has come by it.
	visit uint32
}

type draw struct {
	key *key
	at  model.Time
	// among is the number of keys that it was drawn from.
	among float32
	size  uint32
}

// place names the keys of one database of one shard that have a TTL, or those that have none. The server counts each such set.
type place struct {
	shard    string
	db       uint32
	expiring bool
}

// stratum holds the draws from one place, oldest first.
type stratum struct {
	place
	node  string
	keys  uint64
	draws []draw
	blocks
}

// Sample holds the latest draws. It takes no memory until a source sends some.
type Sample struct {
	// Counted is sent when the estimates have been brought up to date.
	Counted model.Signal[[]*Group]

	model  *model.Model
	strata []*stratum
	places map[place]*stratum
	keys   map[uint64]*key
	draws  int
	// visit numbers the passes over the keys.
	visit   uint32
	groups  groups
	lasting trend // of the keys without a TTL, as the servers count them

	// thorough is true if the estimates rest on as many draws as there are keys.
	begun, stale, thorough       bool
	countedAt, periodAt, emptyAt model.Time
}

// New returns an empty sample.
func New(m *model.Model) *Sample {
	return &Sample{model: m, places: map[place]*stratum{}, keys: map[uint64]*key{}, groups: groups{model: m}}
}

// Observe takes in a batch that the model has seen.
func (s *Sample) Observe(batch *collector.Batch) {
	if state := batch.State; state != nil && (state.Holds != nil || state.Gone) {
		if len(s.strata) == 0 {
			s.emptyAt = s.model.Now
		}
		s.takeCounts()
	}
	if len(s.strata) == 0 && !s.begun {
		return
	}
	shard := shardOf(s.model.Source())
	for i := range batch.Events {
		switch e := &batch.Events[i]; {
		case e.Op == collector.OpStored:
			s.add(shard, batch, e)
		case e.Op.IsRead(), e.Flags&(collector.Failed|collector.Refused) != 0:
		case e.Op == collector.OpFlush, e.Op == collector.OpRestart && e.Flags&collector.Failover == 0:
			s.empty(shard, e)
		case endsDeadline(e):
			if k := s.keys[e.Hash]; k != nil && k.deadline > s.model.Now {
				k.deadline, s.stale = 0, true
			}
		}
	}
	if s.trim(); s.model.Now.Sub(s.countedAt) >= countEvery || s.model.Now.Sub(s.periodAt) >= period {
		s.Count()
	}
}

// endsDeadline reports whether an event removes its key, or gives it another TTL or none.
func endsDeadline(e *collector.Event) bool {
	if e.Op == collector.OpSet {
		return e.Flags&(collector.KeepTTL|collector.IfAbsent) == 0
	}
	return e.Op == collector.OpDelete || e.Op == collector.OpEvicted || e.Op == collector.OpExpire && e.Flags&collector.IfAbsent == 0
}

// shardOf is the same for a primary and its replicas, which hold the same keys.
func shardOf(state *collector.SourceState) string {
	if state.Cluster {
		return state.Shard
	}
	return ""
}

// takeCounts takes each shard's counts from its primary, or else from a replica. A shard that has fallen silent keeps its last.
func (s *Sample) takeCounts() {
	type teller struct {
		node string
		*collector.SourceState
	}
	tellers, counted := map[string]teller{}, map[place]bool{}
	for node, state := range s.model.Sources.All {
		if best := tellers[shardOf(state)]; best.SourceState == nil || authority(state) > authority(best.SourceState) {
			tellers[shardOf(state)] = teller{node, state}
		}
	}
	for node, state := range s.model.Sources.All {
		if tellers[shardOf(state)].node != node || state.Holds == nil {
			continue
		}
		for _, db := range state.Holds.Databases {
			for i, keys := range [...]uint64{db.Keys - min(db.Expiring, db.Keys), db.Expiring - min(db.Lapsed, db.Expiring)} {
				if at := (place{shardOf(state), db.DB, i == 1}); keys > 0 && s.stratumAt(at) != nil {
					st := s.places[at]
					s.stale = s.stale || st.keys != keys
					st.node, st.keys, counted[at] = node, keys, true
				}
			}
		}
	}
	s.remove(func(st *stratum) bool {
		t, known := tellers[st.shard]
		return !known || t.Holds != nil && !counted[st.place]
	})
}

func authority(state *collector.SourceState) (rank int) {
	for _, merit := range [...]bool{state.Holds != nil, state.Up, !state.Replica} {
		if rank *= 2; merit {
			rank++
		}
	}
	return rank
}

func (s *Sample) stratumAt(at place) *stratum {
	if s.places[at] == nil && len(s.strata) < maxStrata {
		s.places[at] = &stratum{place: at}
		s.strata = append(s.strata, s.places[at])
	}
	return s.places[at]
}

// stratumOf returns where a draw belongs. Those whose TTL the server will not tell are dealt out in the ratio of its counts.
func (s *Sample) stratumOf(shard string, e *collector.Event) *stratum {
	lasting, expiring := s.places[place{shard, e.DB, false}], s.places[place{shard, e.DB, true}]
	if e.TTL > 0 || e.Outcome == collector.Unknown && expiring != nil && (lasting == nil || e.Hash%(lasting.keys+expiring.keys) < expiring.keys) {
		return expiring
	}
	return lasting
}

func (s *Sample) add(shard string, batch *collector.Batch, e *collector.Event) {
	st := s.stratumOf(shard, e)
	if st == nil || e.Outcome == collector.Miss {
		return // the server has yet to count it
	}
	k := s.keys[e.Hash]
	if k == nil {
		k = &key{hash: e.Hash}
		s.keys[e.Hash] = k
		s.groups.admit(k, batch.Key(e))
	}
	if deadline := cmp.Or(e.Time, s.model.Now).Add(e.TTL); e.TTL <= 0 {
		k.deadline = 0
	} else if deadline.Sub(k.deadline).Abs() > time.Second {
		k.deadline, k.lead = deadline, e.TTL
	}
	st.draws = append(st.draws, draw{key: k, at: s.model.Now, among: float32(st.keys), size: e.Size})
	k.draws++
	s.draws++
	s.begun, s.stale = true, true
}

// empty handles a flush or a restart, ahead of the server's next count.
func (s *Sample) empty(shard string, e *collector.Event) {
	all := e.Op == collector.OpRestart || e.Flags&collector.AllDatabases != 0
	s.remove(func(st *stratum) bool { return st.shard == shard && (all || st.db == e.DB) })
	s.countedAt = 0
}

func (s *Sample) remove(gone func(*stratum) bool) {
	s.strata = slices.DeleteFunc(s.strata, func(st *stratum) bool {
		if !gone(st) {
			return false
		}
		s.keepLatest(st, 0)
		delete(s.places, st.place)
		s.stale = true
		return true
	})
}

// trim shares the room among the strata once it has run out: mostly by their keys, and a quarter evenly.
func (s *Sample) trim() {
	const evenShare, slack = 0.25, 8
	room := min(max(allDraws/max(s.model.Config.Keyspaces, 1), leastDraws), mostDraws)
	if s.draws <= room+room/slack {
		return
	}
	keys := float64(s.HeldKeys())
	for _, st := range s.strata {
		s.keepLatest(st, int(float64(room)*((1-evenShare)*float64(st.keys)/keys+evenShare/float64(len(s.strata)))))
	}
}

// HeldKeys returns the number of keys that the servers have counted.
func (s *Sample) HeldKeys() (keys uint64) {
	for _, st := range s.strata {
		keys += st.keys
	}
	return keys
}

func (s *Sample) keepLatest(st *stratum, n int) {
	old := st.draws[:max(len(st.draws)-n, 0)]
	if len(old) == 0 {
		return
	}
	for _, d := range old {
		if d.key.draws--; d.key.draws == 0 {
			delete(s.keys, d.key.hash)
		}
	}
	s.draws, st.draws = s.draws-len(old), slices.Clone(st.draws[len(old):])
}

// eachKey yields each key once, in an order that a replay repeats.
func (s *Sample) eachKey(yield func(*key) bool) {
	s.visit++
	for _, st := range s.strata {
		for _, d := range st.draws {
			if k := d.key; k.visit != s.visit {
				if k.visit = s.visit; !yield(k) {
					return
				}
			}
		}
	}
}

// Begun reports whether any key has been drawn.
func (s *Sample) Begun() bool { return s.begun }

// EmptyAt returns when the servers last said that they had no keys to draw.
func (s *Sample) EmptyAt() model.Time { return s.emptyAt }

// ForgetTimes drops the draws, and keeps the servers' counts.
func (s *Sample) ForgetTimes() {
	for _, st := range s.strata {
		s.keepLatest(st, 0)
	}
	s.groups, s.lasting = groups{model: s.model}, trend{}
	s.begun, s.countedAt, s.periodAt = false, 0, 0
}
