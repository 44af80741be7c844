package model

import "github.com/drover/drover/collector"

// Losses is the last minute of a pattern's loads that no expiry, eviction or flush is known to have caused.
type Losses struct {
	// Keys counts the first fills, but for those of keys that are loaded over and over, and Loads all. Of the first, Deleted counts those of keys that were deleted, and Vanished
	// those that may have expired.
	Keys, Loads, Deleted, Vanished Series
	// Stale counts the keys that a reader found and stored again, and Rewrites all writes to keys that were there.
	Stale, Rewrites Series
	// rewrites counts the latest writes by readers of keys that may have been there. rewriter has made lead more of them than all others.
	rewrites, lead, rewriter uint32
	Last                     Time
	// Deletes counts the keys that were deleted, whether or not they were there.
	Deletes Series
	Purge   Purge
}

func (s *Losses) add(l load, now Time) {
	if s.Loads.add(now, l.count); !l.first || l.again {
		return
	}
	s.Keys.add(now, l.count)
	if s.Last = now; l.loss == Deleted {
		s.Deleted.add(now, l.count)
	} else if l.loss == Vanished {
		s.Vanished.add(now, l.count)
	}
}

func (s *Losses) addStale(e *collector.Event, now Time) {
	s.Stale.add(now, uint64(e.Weight))
	s.Last = now
	s.noteRewriter(e.Conn)
}

func (s *Losses) noteRewriter(conn uint32) {
	const memory = 64
	if s.rewrites++; conn == s.rewriter || s.lead == 0 {
		s.rewriter, s.lead = conn, s.lead+1
	} else {
		s.lead--
	}
	if s.rewrites == memory {
		s.rewrites, s.lead = s.rewrites/2, s.lead/2
	}
}

// RewrittenByOne reports whether three quarters of the latest keys that were read and stored again, with no miss in sight, were one connection's.
func (s *Losses) RewrittenByOne() bool { return 2*s.lead > s.rewrites }
