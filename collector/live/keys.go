package live

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
	"github.com/drover/drover/collector/live/keysample"
	"github.com/drover/drover/collector/live/plan"
)

const (
	noKeySampleFlag = "--redis.no-key-sample"
	// A node that is slow to answer a page is left alone for slowRest times the delay, and one that has sent
	// huge names until nameRate bytes a second would have brought them.
	slowRest, longestSlowRest = 5, 5 * time.Second
	nameRate                  = 4 << 20
	// A trip is slow if it takes so much longer than the quickest.
	slowTrip = 2 * time.Millisecond
	// After so many pages in a row without an answer, the node is taken not to know the commands, until it is attached anew.
	mostKeyFailures, keyFailureRest = 3, 15 * time.Minute
)

// keyPager takes the pages of the key sample on the control connection. Only the goroutine that polls uses it.
type keyPager struct {
	*keysample.Sampler
	batch     *collector.Batch
	notBefore time.Time
	failures  int
	// work and delay are those of the page under way. The delay is what its trips took beyond the quickest.
	work            plan.KeyWork
	delay, quickest time.Duration
}

// conn returns c as the sampler wants it, and starts the account of a page.
func (p *keyPager) conn(ctx context.Context, c *control) keysample.Conn {
	p.work, p.delay = plan.KeyWork{}, 0
	return func(db uint32, commands [][]string) ([]keysample.Reply, error) {
		if err := c.selectDB(ctx, db); refused(err) && !isAccessError(err) {
			return nil, keysample.SelectError(err.Error())
		} else if err != nil {
			return nil, err
		}
		began := time.Now()
		replies, err := c.doAll(ctx, commands)
		took := time.Since(began)
		if err == nil {
			if p.quickest == 0 || took < p.quickest {
				p.quickest = took
			}
			p.delay += took - p.quickest
		}
		p.work.Trips++
		for i, r := range replies {
			replies[i].Slow = took-p.quickest >= slowTrip
			p.work.Commands, p.work.Received = p.work.Commands+1, p.work.Received+r.Bytes
			for _, arg := range commands[i] {
				p.work.Sent += len(arg)
			}
			if name := commands[i][0]; name == command.OwnScan || name == command.OwnRandomKey {
				p.work.Names += len(r.Items)
			}
		}
		return replies, err
	}
}

// measure fills in the sizes of keys that were probed, if the node tells.
func (p *keyPager) measure(ctx context.Context, c *control, db uint32, keys []keysample.Key) {
	if p.failures < mostKeyFailures && p.Measure(p.conn(ctx, c), db, keys, time.Now()) != nil {
		p.failures++
	}
}

// ownsKeys reports whether the node is the one of its shard whose keys count.
func (s *session) ownsKeys() bool { return !s.survey.Info.Replica || !s.source.place().PrimaryWatched }

// planKeys tells the sampler what the node holds, once the detector has been told.
func (s *session) planKeys(now time.Time) {
	info := s.survey.Info
	node := keysample.Node{CommandRate: info.CommandRate, ScansBySlot: info.scansBySlot}
	if s.isAttached && s.state.Holds != nil && !s.source.opts.NoKeySample {
		node.Databases = s.state.Holds.Databases
	}
	s.keys.Update(node, now)
}

// sampleKeys takes a page if one is due, and returns when to call it again.
func (s *session) sampleKeys(ctx context.Context, c *control) (again time.Duration) {
	now, p := time.Now(), &s.keys
	var isAttached, isReplica bool
	s.locked(func() {
		s.planKeys(now)
		again = max(p.notBefore.Sub(now), s.plan.KeysWait(now, s.continuous))
		isAttached, isReplica = s.isAttached, s.survey.Info.Replica && s.survey.Info.Mode == "cluster"
	})
	switch {
	case !isAttached:
		return s.source.timing.heartbeat / 4
	case again > 0:
		return again
	case !p.Due(now):
		return s.source.timing.recheck
	case isReplica && !c.readOnly:
		_, err := c.do(ctx, command.OwnReadOnly)
		c.readOnly = err == nil || refused(err)
	}
	page, err := p.Next(s.hidingMisses(p.conn(ctx, c)), now)

	s.mu.Lock()
	defer s.mu.Unlock()
	began, now := now, time.Now()
	again = max(s.plan.SpendOnKeys(p.work, now, s.continuous, s.sampled)-now.Sub(began),
		min(slowRest*p.delay, longestSlowRest), time.Duration(p.work.Received)*(time.Second/nameRate))
	if p.failures++; err == nil {
		p.failures = 0
	} else if again = max(again, s.source.timing.recheck); p.failures >= mostKeyFailures {
		again = keyFailureRest
	}
	p.notBefore = now.Add(again)
	s.keyRemedy = s.keySampleRemedy()
	if len(page.Keys) > 0 {
		b := cmp.Or(p.batch, &collector.Batch{})
		b.Reset()
		for _, key := range page.Keys {
			addKey(b, collector.OpStored, page.DB, key, now)
		}
		p.batch = s.send(b)
	}
	return again
}

// hidingMisses keeps the miss of a key that goes just before its PTTL out of the traffic.
func (s *session) hidingMisses(conn keysample.Conn) keysample.Conn {
	return func(db uint32, commands [][]string) ([]keysample.Reply, error) {
		if commands[0][0] != command.OwnPTTL {
			return conn(db, commands)
		}
		hashes := make([]uint64, len(commands))
		for i, args := range commands {
			hashes[i] = collector.HashKey(db, []byte(args[1]))
		}
		s.expectMisses(hashes...)
		replies, err := conn(db, commands)
		s.locked(func() {
			now := time.Now()
			for i, hash := range hashes {
				if i >= len(replies) || !slices.Equal(replies[i].Items, []string{strconv.Itoa(keysample.NoKey)}) {
					s.source.ownMisses.claim(hash, now)
				}
			}
		})
		return replies, err
	}
}

// addKey adds what the node has said of a key. That may have overtaken events, so it does not move time on.
func addKey(b *collector.Batch, op collector.Op, db uint32, key keysample.Key, at time.Time) *collector.Event {
	name := []byte(key.Name)
	e := b.Add(name, nil)
	e.Op, e.Hash, e.DB, e.Outcome = op, collector.HashKey(db, name), db, collector.Hit
	e.Time, e.Size = collector.TimeOf(at).Add(-idleLag), uint32(min(max(key.Bytes, 0), math.MaxUint32))
	switch {
	case key.Millis == keysample.NoKey:
		e.Outcome = collector.Miss
	case key.Millis == keysample.UnknownTTL:
		e.Outcome = collector.Unknown
	case key.Millis >= 0:
		e.TTL = time.Duration(min(key.Millis, longestTTL.Milliseconds()))*time.Millisecond + idleLag
	}
	return e
}

// keySampleRemedy says what the node has refused, if anything, and how to mend that.
func (s *session) keySampleRemedy() string {
	if s.keys.failures >= mostKeyFailures {
		return "The server does not answer SCAN, PTTL or MEMORY USAGE. If it is behind a proxy, give the address of the Redis itself."
	}
	var denied, unknown []string
	for _, r := range s.keys.Refusals() {
		switch {
		case r.SomeKeys:
			denied = append(denied, r.Command+" on some keys")
		case r.Denied:
			denied = append(denied, r.Command)
		default:
			unknown = append(unknown, r.Command)
		}
	}
	var remedy []string
	if len(unknown) > 0 {
		remedy = append(remedy, "The server has renamed or blocked "+strings.Join(unknown, " and ")+".")
	}
	if len(denied) > 0 {
		remedy = append(remedy, "The ACL denies "+strings.Join(denied, " and ")+". Grant what the key sample needs, and restart drover: ACL SETUSER "+
			QuoteArgument(s.survey.User)+" +scan +randomkey +select "+s.survey.onAllKeys("+pttl +memory|usage"))
	}
	return strings.Join(remedy, " ")
}

// keyState fills in what the node holds, and why its keys are not sampled.
func (s *session) keyState(state *collector.SourceState) {
	info := s.survey.Info
	switch {
	case !s.ownsKeys():
		return
	case s.source.opts.NoKeySample:
		state.KeySampleRemedy = "Start drover without " + noKeySampleFlag + "."
	case !info.Known:
		state.KeySampleRemedy = "The server refuses INFO, which counts its keys. Grant +info."
	default:
		state.KeySampleRemedy = s.keyRemedy
	}
	// States are compared with ==, and the memory in use is never quite still.
	if state.Holds = info.holds; info.Known && s.state.Holds != nil && alike(info.holds, s.state.Holds) {
		state.Holds = s.state.Holds
	} else if !info.Known {
		state.Holds = nil
	}
}

func alike(a, b *collector.Holdings) bool {
	const slack = 256 << 10
	return slices.Equal(a.Databases, b.Databases) && a.MaxBytes == b.MaxBytes && a.Policy == b.Policy &&
		max(a.UsedBytes, b.UsedBytes)-min(a.UsedBytes, b.UsedBytes) < slack
}
