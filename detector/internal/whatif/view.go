package whatif

import (
	"cmp"
	"math"

	"github.com/drover/drover/detector/internal/model"
)

// view is what the sources show of the keyspace, and what its primaries say of themselves.
type view struct {
	// partial is true if hits go unseen, some or all. misses is true if misses are reported.
	partial, misses bool
	// hitless is true if no hit is seen.
	hitless bool
	// readsElsewhere is true if some reads may be out of sight though the view is not partial: on a replica, or in a script.
	readsElsewhere bool

	// limit, used and overhead are the sums of the nodes' own figures, and keys and lasting their counts of keys and of those
	// without a TTL. They are zero if the nodes do not say.
	limit, used, overhead float64
	keys, lasting         float64
	policy                policy
}

// viewOf reports false while no source of commands or notifications is up.
func viewOf(sources *model.Sources) (v view, up bool) {
	capture, replicas, unlimited := sources.Capture(), 0, false
	for _, s := range sources.All {
		if s.Log || !s.Up {
			continue
		}
		up, v.misses = true, v.misses || s.Misses
		v.partial = v.partial || (s.Sampled || !s.Commands) && !capture
		v.hitless = v.hitless || !s.Commands && !capture
		v.readsElsewhere = v.readsElsewhere || s.Scripts || s.Encrypted || s.Flaw != ""
		if replicas += s.Replicas; s.Replica {
			replicas--
		} else if h := s.Holds; h != nil {
			v.limit, v.used, v.overhead = v.limit+float64(h.MaxBytes), v.used+float64(h.UsedBytes), v.overhead+float64(h.OverheadBytes)
			v.policy, unlimited = policyNamed(h.Policy), unlimited || h.MaxBytes == 0
			for _, db := range h.Databases {
				v.keys, v.lasting = v.keys+float64(db.Keys), v.lasting+float64(db.Keys-min(db.Expiring, db.Keys))
			}
		}
	}
	if v.readsElsewhere = v.readsElsewhere || replicas != 0; unlimited {
		v.limit = 0
	}
	return v, up
}

// serverBytes is about what a Redis with a few clients and no keys takes.
const serverBytes = 1 << 20

// base returns the memory that is not for keys.
func (v *view) base() float64 { return cmp.Or(v.overhead, serverBytes) }

// data returns the memory that keys take, if the nodes say.
func (v *view) data() float64 { return max(v.used-v.overhead, 0) }

// spare returns the memory that is left below the limit.
func (v *view) spare() float64 {
	if v.limit == 0 {
		return math.Inf(1)
	}
	return max(v.limit-v.used, 0)
}
