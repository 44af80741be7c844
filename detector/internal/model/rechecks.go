package model

import (
	"math"
	"slices"
	"time"

	"github.com/drover/drover/collector"
)

// Some libraries look for the key again when their load ends, and only the first to finish writes. Such a stampede has one fill, as a lock
// that works has. It shows in the second looks: the writer's comes just before its write, and the others one load time after their misses.

const (
	keptMissers = 48
	// The second looks are awaited for recheckSpan load times. One comes from earliestLook to latestLook load times after its miss.
	recheckSpan, earliestLook, latestLook = 1.3, 0.7, 1.8
	// It takes leastPairs connections, and pairedShare of those that missed late, to show that the same ones look again.
	leastPairs, pairedShare = 4, 0.7
	// The second looks must be lookedShare of the misses, and lookSigmas standard deviations beyond the key's ordinary reads. Half
	// of both will do if they pair with the misses.
	lookedShare, lookSigmas = 0.55, 3.0
	// Those who only waited for the fill read in the first wakeShare'th of a load time after it.
	wakeShare = 5
	// On a shared connection, the writer's look must be so close that another's miss would be as close once in chanceShare times.
	chanceShare = 50
	// A reader that waits by asking whether the key is there does so before the fill too. More than a quarter of the misses shows that.
	pollingShare = 4
)

// missers is who has missed a key since it went missing, and what they have done since its first fill.
type missers struct {
	latest  [keptMissers]misser
	next    int
	clients Clients
	conns   ConnectionCount
	// probeMisses counts the misses that only asked whether it is there. reads and probes count the hits since the
	// fill, but for the reads of those who woke with it.
	probeMisses, reads, probes uint64
	probedAt                   Time
}

type misser struct {
	conn         uint32
	at, lookedAt Time
}

func (t *TrackedKey) noteMisser(e *collector.Event, host string, now Time) {
	if t.missers == nil || t.Key.waiting == 0 {
		t.missers = new(missers)
	}
	s := t.missers
	if e.Op == collector.OpProbe {
		s.probeMisses, s.probedAt = s.probeMisses+uint64(e.Weight), now
	}
	s.clients.Add(host, uint64(e.Weight))
	s.conns.add(e.Conn)
	if c := s.find(e.Conn); c != nil {
		c.at = now
		return
	}
	s.latest[s.next], s.next = misser{conn: e.Conn, at: now}, (s.next+1)%keptMissers
}

func (s *missers) find(conn uint32) *misser {
	if i := slices.IndexFunc(s.latest[:], func(r misser) bool { return r.conn == conn }); i >= 0 {
		return &s.latest[i]
	}
	return nil
}

// lookedFirst reports whether a write has come straight after a look for the key. Waiters read again too, but their loader does not.
func (s *missers) lookedFirst(k *Key, conn uint32, now Time) bool {
	c, moment := s.find(conn), together
	if s.shareConnections(uint64(k.waiting)) {
		moment = min(moment, now.Sub(k.waitingSince)*time.Duration(s.conns.AtLeast())/time.Duration(k.waiting)/chanceShare)
	}
	return now.Sub(s.probedAt) < together || c != nil && now.Sub(c.at) < moment
}

// shareConnections reports whether there are too few connections to tell one reader from another.
func (s *missers) shareConnections(misses uint64) bool {
	return uint64(missesPerLoad*s.conns.AtLeast()) <= min(misses, keptMissers)
}

// wokenBy returns when those who only waited have read.
func (r *Run) wokenBy() Time { return r.First.Add(r.Waited() / wakeShare) }

// lookedBy returns when the second looks are in.
func (r *Run) lookedBy() Time { return r.First.Add(time.Duration(recheckSpan * float64(r.Waited()))) }

func (r *Run) noteLook(e *collector.Event, now Time) {
	s := r.missers
	if e.Op == collector.OpProbe {
		s.probes += uint64(e.Weight)
	} else if e.Op == collector.OpRead && now > r.wokenBy() && now <= r.lookedBy() {
		s.reads += uint64(e.Weight)
	}
	if c := s.find(e.Conn); c != nil && c.lookedAt == 0 {
		c.lookedAt = now
	}
}

// lookedAgain reports whether the connections that missed late in a wait read again a load time later, and not when the fill came.
func (s *missers) lookedAgain(r *Run) bool {
	var late, paired float64
	for _, c := range s.latest {
		if c.conn == 0 || r.First.Sub(c.at) > r.Waited()/2 {
			continue
		}
		loadTimes := c.lookedAt.Sub(c.at).Seconds() / r.Waited().Seconds()
		if late++; c.lookedAt != 0 && loadTimes >= earliestLook && loadTimes <= latestLook {
			paired++
		}
	}
	return paired >= leastPairs && paired >= pairedShare*late
}

// loads returns the number that the second looks show, up to a time.
func (s *missers) loads(r *Run, now Time) uint64 {
	misses := r.Misses - min(s.probeMisses, r.Misses)
	if pollingShare*s.probeMisses <= misses && float64(s.probes) >= lookedShare*float64(misses) {
		return min(misses, s.probes+s.probeMisses)
	}
	// A pool that hands out its connections in turn also has them read a load time apart, but adds no reads.
	ordinary := max(r.ExpectedReads, float64(misses)/2) * max(min(now, r.lookedBy()).Sub(r.wokenBy()), 0).Seconds() / r.Waited().Seconds()
	if r.ExpectedReads == 0 {
		ordinary *= 2
	}
	extra, enough := float64(s.reads)-ordinary, max(lookedShare*float64(misses), lookSigmas*math.Sqrt(ordinary))
	polled := float64(misses) > r.ExpectedReads+lookSigmas*math.Sqrt(r.ExpectedReads)
	if s.shareConnections(misses) && !polled && extra >= enough || 2*extra >= enough && s.lookedAgain(r) {
		return misses - min(r.Loads, misses)
	}
	return 0
}

// reviewRechecks counts the loads of a run that has too few fills to be a stampede, once its second looks are in.
func (m *Model) reviewRechecks(t *TrackedKey) {
	r := t.Run
	s := r.missers
	if s == nil || m.Now < r.lookedBy() && !m.Ending {
		return
	}
	r.missers = nil
	if loads := s.loads(r, m.Now); loads > r.Loads && !r.confirmed && !r.Lock.Seen && !r.Sample.Used && r.Waited() > 0 {
		m.book(m.PatternOf(t), duplicates(loads-r.Loads, byNoFill, r.Waited()))
		r.Rechecked, r.Loads, r.Unfilled, r.Clients, r.Connections = true, loads, 0, s.clients, s.conns
		r.Last = max(r.Last, min(r.First.Add(r.Waited()), m.Now))
		m.RunGrew.Send(t)
	}
}
