package plan

import "github.com/drover/drover/collector"

// Counts are a node's own totals: of commands, of keys looked up, and of commands that may change a key.
type Counts struct{ Commands, Reads, Writes uint64 }

// Plus returns the sum.
func (c Counts) Plus(d Counts) Counts {
	return Counts{c.Commands + d.Commands, c.Reads + d.Reads, c.Writes + d.Writes}
}

// allowances hold the estimates below the node's own counts. An event may stand for others only
// as far as the node has already counted more than has been reported, so estimates run a poll behind.
type allowances struct {
	counted                 Counts
	commands, reads, writes allowance
}

// allowance is what the node has counted and no event has stood for yet. The zero value has no limit.
type allowance struct {
	limited bool
	// ceiling is about the count of the last few polls. What is older must not pass for new.
	left, ceiling float64
}

// Count takes in the node's totals. A node that does not tell has no limit on its estimates.
func (p *Planner) Count(totals Counts) {
	a := &p.allowances
	a.commands.earn(a.counted.Commands, totals.Commands)
	a.reads.earn(a.counted.Reads, totals.Reads)
	a.writes.earn(a.counted.Writes, totals.Writes)
	a.counted = totals
}

func (a *allowances) of(e *collector.Event) *allowance {
	if e.Op.IsRead() {
		return &a.reads
	}
	return &a.writes
}

// spendOn books a batch in which every event was seen.
func (a *allowances) spendOn(b *collector.Batch) {
	a.commands.left -= float64(b.Commands)
	for i := range b.Events {
		a.of(&b.Events[i]).left--
	}
}

func (a *allowance) earn(before, now uint64) {
	const keep = 0.85 // enough for the longest gap between two windows
	if !a.limited || now < before {
		*a = allowance{limited: true}
		return
	}
	a.ceiling = keep*a.ceiling + float64(now-before)
	a.left = min(max(a.left+float64(now-before), 0), a.ceiling)
}

// take returns as much of an estimate as is allowed. What was really seen always is.
func (a *allowance) take(estimate, seen uint32) uint32 {
	if a.limited {
		estimate = uint32(min(float64(estimate), max(a.left, float64(seen))))
		a.left -= float64(estimate)
	}
	return estimate
}
