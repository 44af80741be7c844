package keysample

import (
	"slices"
	"time"

	"github.com/drover/drover/collector"
)

const (
	// A round is so many keys of a node, taken as fast as the budget allows: a little more than the detector keeps.
	// Each database has its share, and leastRound at least.
	round, leastRound = 40_000, 1000
	// A database gets a new round when its keys, or those with a TTL, have changed by a twentieth and by leastChange.
	// Unless they have doubled, it waits betweenRounds.
	changeShare, leastChange = 0.05, 200
	betweenRounds            = 20 * time.Second
	// Between rounds the sample rolls on, at so many keys a second and a share of the node's commands. It passes
	// over a small database no faster than in shortestPass.
	leastRoll, mostRoll, rollShare = 20, 500, 0.01
	shortestPass                   = 30 * time.Second
	// While the keys without a TTL rise, it rolls by a round for each riseShare of all keys that they add, to find whose they are.
	riseShare, riseEvery = 0.01, 5 * time.Second
)

// Node is what a node says of itself.
type Node struct {
	Databases   []collector.Database
	CommandRate float64
	// ScansBySlot is true for a cluster's node that keeps a table for each slot.
	ScansBySlot bool
}

// schedule says how many keys are wanted of each database.
type schedule struct {
	node      Node
	databases []*database
	updated   time.Time
	// lasting is the most keys without a TTL that the node has had since a round last began. They rose by rise a second until risenAt.
	lasting, rise float64
	risenAt       time.Time
}

type database struct {
	collector.Database
	cursor    uint64
	drawUntil time.Time
	// share is its part of a round, and owed the keys that are wanted now.
	share, owed float64
	// atRound is what it held when the last round began, at roundAt.
	atRound collector.Database
	roundAt time.Time
}

// Update takes in the node's latest word.
func (s *schedule) Update(node Node, now time.Time) {
	var keys, lasting, shares float64
	for _, held := range node.Databases {
		keys, lasting = keys+float64(held.Keys), lasting+float64(held.Keys)-float64(held.Expiring)
	}
	if since := now.Sub(s.risenAt); since >= riseEvery {
		s.rise, s.lasting, s.risenAt = max(lasting-s.lasting, 0)/since.Seconds(), max(s.lasting, lasting), now
	}
	before := s.databases
	s.node, s.databases = node, nil
	for _, held := range node.Databases {
		db := &database{}
		if i := slices.IndexFunc(before, func(db *database) bool { return db.DB == held.DB }); i >= 0 {
			db = before[i]
		}
		db.Database, db.share = held, min(float64(held.Keys), max(round*float64(held.Keys)/keys, leastRound))
		s.databases, shares = append(s.databases, db), shares+db.share
	}
	roll := min(leastRoll+rollShare*node.CommandRate+shares*s.rise/(riseShare*max(keys, 1)), mostRoll, shares/shortestPass.Seconds()) * now.Sub(s.updated).Seconds()
	for _, db := range s.databases {
		db.owed = min(db.owed+roll*db.share/shares, db.share)
		rested := now.Sub(db.roundAt) >= betweenRounds
		if db.roundAt.IsZero() || changed(db.atRound.Keys, db.Keys, rested) || changed(db.atRound.Expiring, db.Expiring, rested) {
			db.owed, db.atRound, db.roundAt = db.share, db.Database, now
			s.lasting = lasting
		}
	}
	s.updated = now
}

func changed(from, to uint64, rested bool) bool {
	return (rested || to >= 2*from) && float64(max(from, to)-min(from, to)) >= max(changeShare*float64(from), leastChange)
}

// neediest returns the database that is furthest behind, of those that are owed something and can be read.
func (s *schedule) neediest(readable func(*database) bool) (neediest *database) {
	for _, db := range s.databases {
		if db.owed >= 1 && readable(db) && (neediest == nil || db.owed/db.share > neediest.owed/neediest.share) {
			neediest = db
		}
	}
	return neediest
}
