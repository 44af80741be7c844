// Package keysample takes a rolling, uniform sample of a node's keys: name, TTL and size. It reads no value,
// and none of its commands touches LRU or LFU. It has no connection of its own, and reads no clock.
package keysample

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/drover/drover/collector/command"
)

const (
	// A page keeps the node for about a tenth of a millisecond at a time.
	pageKeys, pageBytes = 100, 32 << 10
	// longestName is that of the longest key that is sampled. It has to be sent back, and MONITOR prints it.
	longestName = 16 << 10
)

// These stand for a key's Millis, the first two as in PTTL's answer.
const (
	NoTTL      = -1
	NoKey      = -2
	UnknownTTL = -3
)

// Key is what is known of a key. Its Bytes are 0 if the node does not tell.
type Key struct {
	Name          string
	Millis, Bytes int64
}

// Reply is the answer to a command: its strings and numbers, which may be cut, or else an error's text.
type Reply struct {
	Items []string
	// Bytes is their length before any cut.
	Bytes int
	Error string
	// Slow is true if the node took a while over the commands that were sent with this one.
	Slow bool
}

// Conn sends commands to a database in one piece, and returns a reply for each. It fails with a
// SelectError if the database is out of reach.
type Conn func(db uint32, commands [][]string) ([]Reply, error)

// SelectError is the text of a refused SELECT.
type SelectError string

func (e SelectError) Error() string { return string(e) }

// Sampler samples one node. It is not safe for concurrent use.
type Sampler struct {
	schedule
	access
	// count is the size of the next page. It starts small, as names may be huge.
	count int
	slow  slowSizes
}

// New returns a sampler that knows of no key yet.
func New() *Sampler { return &Sampler{access: newAccess(), count: 1, slow: slowSizes{}} }

// Page is some keys of one database.
type Page struct {
	DB   uint32
	Keys []Key
}

// Due reports whether Next has something to do.
func (s *Sampler) Due(now time.Time) bool { return s.choose(now) != nil }

func (s *Sampler) choose(now time.Time) *database {
	if s.isPaused(now) {
		return nil
	}
	return s.neediest(func(db *database) bool {
		return s.scan.isOpen(now) && (!s.drawsFrom(db) || s.random.isOpen(now)) && (db.DB == 0 || s.selection.isOpen(now))
	})
}

// Next takes the page that is most needed, if any is.
func (s *Sampler) Next(conn Conn, now time.Time) (Page, error) {
	db := s.choose(now)
	if db == nil {
		return Page{}, nil
	}
	draws := s.drawsFrom(db)
	// SCAN's keys are then no fair sample, and only show whether a draw is safe.
	scouts := draws && !now.Before(db.drawUntil)
	list, asked := s.scanPage, s.count
	if draws && !scouts {
		list = s.drawPage
	}
	names, err := list(conn, db, now)
	if refusal, ok := errors.AsType[SelectError](err); ok {
		s.selection.note(Reply{Error: string(refusal)}, "", now)
		return Page{}, nil
	} else if err != nil {
		return Page{}, err
	}
	if db.DB != 0 {
		s.selection.note(Reply{}, "", now)
	}
	keys, err := s.describe(conn, db, names, now)
	if draws {
		db.drawUntil = safeToDrawUntil(keys, asked, now)
	}
	if db.owed -= float64(max(len(keys), 1)); scouts {
		keys = nil
	}
	return Page{db.DB, keys}, err
}

// describe leaves out the keys that are gone. It spares PTTL where it can, as that counts in keyspace_hits.
func (s *Sampler) describe(conn Conn, db *database, names []string, now time.Time) ([]Key, error) {
	keys := make([]Key, len(names))
	for i, name := range names {
		if keys[i] = (Key{Name: name, Millis: UnknownTTL}); db.Expiring == 0 {
			keys[i].Millis = NoTTL
		}
	}
	isGone := func(k Key) bool { return k.Millis == NoKey }
	err := s.Measure(conn, db.DB, keys, now)
	if keys = slices.DeleteFunc(keys, isGone); err == nil && db.Expiring > 0 {
		err = s.ttl.ask(conn, db.DB, keys, now, func(k *Key) []string { return []string{command.OwnPTTL, k.Name} },
			func(k *Key, millis int64, _ Reply) { k.Millis = millis })
	}
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(keys, isGone), nil
}

// scanPage goes on through the database. SCAN follows the keys' hashes, so any stretch of it is a uniform sample.
func (s *Sampler) scanPage(conn Conn, db *database, now time.Time) ([]string, error) {
	replies, err := conn(db.DB, [][]string{{command.OwnScan, strconv.FormatUint(db.cursor, 10), "COUNT", strconv.Itoa(s.count)}})
	if err != nil {
		return nil, err
	}
	r := replies[0]
	if s.scan.note(r, "", now); len(r.Items) == 0 {
		return nil, nil
	}
	db.cursor, _ = strconv.ParseUint(r.Items[0], 10, 64)
	return s.fit(r.Items[1:], r.Bytes), nil
}

// fit sizes the next page by the names of this one, and leaves out those that are too long.
func (s *Sampler) fit(names []string, bytes int) []string {
	s.count = max(min(2*s.count, pageKeys, pageBytes*max(len(names), 1)/max(bytes, 1)), 1)
	return slices.DeleteFunc(names, func(name string) bool { return len(name) > longestName })
}
