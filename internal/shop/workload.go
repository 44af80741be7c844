package shop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
)

// Workload is one kind of traffic: Browse, Sessions, OneKey, Batch, Scan or Absent.
type Workload interface {
	play(ctx context.Context, s *Shop, rng *rand.Rand) error
}

// UpTo is a Memory.Has for the ids 1 to n.
func UpTo(n int) func(id string) bool {
	return func(id string) bool {
		i, err := strconv.Atoi(id)
		return err == nil && i >= 1 && i <= n
	}
}

func numbered(n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = strconv.Itoa(i + 1)
	}
	return ids
}

// Browse is healthy traffic: Zipf reads of the ids 1 to Items, in a cache that has long been warm.
type Browse struct {
	Pace
	Family Family
	Items  int
	// NoWarmUp reads the cache as it is.
	NoWarmUp bool
}

func (w Browse) play(ctx context.Context, s *Shop, rng *rand.Rand) error {
	ids := numbered(w.Items)
	// In a cache that has run for a while, keys are at all stages of their lives.
	lifeLeft := func() time.Duration {
		return time.Millisecond + time.Duration(rng.Float64()*float64(w.Family.ttl(rng.Float64())))
	}
	if err := Sleep(ctx, w.After); err != nil {
		return err
	}
	if !w.NoWarmUp {
		if err := w.Family.warm(ctx, s.hosts[0], ids, time.Now(), lifeLeft); err != nil {
			return err
		}
	}
	// The flat head keeps the best seller near 1% of the reads, too few to stampede.
	const exponent, head = 1.1, 20
	ranks := rand.NewZipf(rng, exponent, head, uint64(w.Items-1))
	return s.arrive(ctx, w.Pace, rng, s.hosts, func() handler { return w.Family.read(ids[ranks.Uint64()]) })
}

// Sessions is healthy traffic that is no cache: users log in, and each visit renews their session.
type Sessions struct {
	Pace
	Users int
}

// Token returns the secret in the key of a user's session.
func Token(user int) string {
	rng := rand.New(rand.NewPCG(uint64(user), 0x5e5510))
	return fmt.Sprintf("%016x%016x", rng.Uint64(), rng.Uint64())
}

func (w Sessions) play(ctx context.Context, s *Shop, rng *rand.Rand) error {
	const idleLimit = 30 * time.Minute
	if err := Sleep(ctx, w.After); err != nil {
		return err
	}
	loggedIn := make([]bool, w.Users)
	return s.arrive(ctx, w.Pace, rng, s.hosts, func() handler {
		user := rng.IntN(w.Users)
		key, returning := "session:"+Token(user), loggedIn[user]
		loggedIn[user] = true
		return func(ctx context.Context, v visit) error {
			if !returning {
				return v.redis.Set(ctx, key, madeUpValue(strconv.Itoa(user)), idleLimit).Err()
			}
			if err := v.redis.GetEx(ctx, key, idleLimit).Err(); !errors.Is(err, redis.Nil) {
				return err
			}
			return nil // it overtook the login
		}
	})
}

// OneKey warms one key and reads it. At a high rate that is a hot key; with a slow origin and a
// TTL that runs out, a stampede.
type OneKey struct {
	Pace
	Family Family
	ID     string
	// FirstTTL, if set, is the TTL of the warm-up, so that a long TTL runs out once and soon.
	FirstTTL time.Duration
	// NoWarmUp reads the cache as it is.
	NoWarmUp bool
}

func (w OneKey) play(ctx context.Context, s *Shop, rng *rand.Rand) error {
	return readInTurn(ctx, s, rng, w.Pace, w.Family, []string{w.ID}, w.FirstTTL, w.NoWarmUp)
}

// Batch warms the ids 1 to Items together, and reads them in turn. Without jitter they also
// expire together, and with Family.Slot they all miss when the slot turns.
type Batch struct {
	Pace
	Family Family
	Items  int
	// FirstTTL, if set, is the TTL of the warm-up, so that a long TTL runs out once and soon.
	FirstTTL time.Duration
	// NoWarmUp reads the cache as it is.
	NoWarmUp bool
}

func (w Batch) play(ctx context.Context, s *Shop, rng *rand.Rand) error {
	return readInTurn(ctx, s, rng, w.Pace, w.Family, numbered(w.Items), w.FirstTTL, w.NoWarmUp)
}

// readInTurn warms ids, then reads them round and round in a shuffled order.
func readInTurn(ctx context.Context, s *Shop, rng *rand.Rand, pace Pace, f Family, ids []string, firstTTL time.Duration, noWarmUp bool) error {
	if err := Sleep(ctx, pace.After); err != nil {
		return err
	}
	first, at := f, time.Now()
	first.TTL = cmp.Or(firstTTL, f.TTL)
	if !noWarmUp {
		if err := f.warm(ctx, s.hosts[0], ids, at, func() time.Duration { return first.ttl(rng.Float64()) }); err != nil {
			return err
		}
	}
	order, turn := rng.Perm(len(ids)), 0
	group, ctx := errgroup.WithContext(ctx)
	if f.Prewarm > 0 {
		luck := rand.New(rand.NewPCG(rng.Uint64(), 0)).Float64
		group.Go(func() error { return f.prewarm(ctx, s.hosts[0], ids, at, time.Now().Add(pace.For), first.TTL, luck) })
	}
	group.Go(func() error {
		return s.arrive(ctx, pace, rng, s.hosts, func() handler {
			turn = (turn + 1) % len(order)
			return f.read(ids[order[turn]])
		})
	})
	return group.Wait()
}

// Scan asks for the ids from From upwards, once each and all through the shop's last host.
type Scan struct {
	Pace
	Family Family
	From   int
}

func (w Scan) play(ctx context.Context, s *Shop, rng *rand.Rand) error {
	if err := Sleep(ctx, w.After); err != nil {
		return err
	}
	id := w.From - 1
	return s.arrive(ctx, w.Pace, rng, s.hosts[len(s.hosts)-1:], func() handler {
		id++
		return w.Family.read(strconv.Itoa(id))
	})
}

// Absent asks again and again for one id that the origin does not have, as a dead link does.
type Absent struct {
	Pace
	Family Family
	ID     string
}

func (w Absent) play(ctx context.Context, s *Shop, rng *rand.Rand) error {
	if err := Sleep(ctx, w.After); err != nil {
		return err
	}
	return s.arrive(ctx, w.Pace, rng, s.hosts, func() handler { return w.Family.read(w.ID) })
}
