package keysample

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// retryAfter is long, because each refusal lands in the node's error counts and its ACL LOG.
	retryAfter = 15 * time.Minute
	// pauseFor is the rest that a node gets after an error that will pass, such as LOADING or CLUSTERDOWN.
	pauseFor = 3 * time.Second
	// Where the ACL grants only some keys, prefixes are tried until so many have been refused, or so many are known.
	mostRefusals, mostPrefixes = 6, 256
	longestPrefix              = 64
)

// Refusal is a command that the node does not take.
type Refusal struct {
	Command string
	// Denied is true if an ACL rule would mend it, and SomeKeys if the ACL grants the command, but not on all keys.
	Denied, SomeKeys bool
}

// access is what the node lets the sampler do.
type access struct{ scan, random, selection, ttl, size gate }

func newAccess() access {
	named := func(name string) gate { return gate{Refusal: Refusal{Command: name}} }
	return access{named("SCAN"), named("RANDOMKEY"), named("SELECT"), named("PTTL"), named("MEMORY USAGE")}
}

func (a *access) gates() []*gate { return []*gate{&a.scan, &a.random, &a.selection, &a.ttl, &a.size} }

func (a *access) isPaused(now time.Time) bool {
	return slices.ContainsFunc(a.gates(), func(g *gate) bool { return now.Before(g.pausedUntil) })
}

// Refusals lists the commands that were refused when they were last tried.
func (a *access) Refusals() (refusals []Refusal) {
	for _, g := range a.gates() {
		if g.refused {
			refusals = append(refusals, g.Refusal)
		}
	}
	return refusals
}

// gate keeps a command from being refused again and again.
type gate struct {
	Refusal
	refused              bool
	retryAt, pausedUntil time.Time
	// trust counts the answers since the last refusal. No more commands than that are sent in one piece.
	trust int
	// With SomeKeys, granted has the answer for each prefix that was tried, and refusals counts the noes.
	granted  map[string]bool
	refusals int
}

func (g *gate) isOpen(now time.Time) bool { return !now.Before(g.retryAt) }

// note takes in the reply to a command on the named key, if it has one.
func (g *gate) note(r Reply, name string, now time.Time) {
	code, _, _ := strings.Cut(r.Error, " ")
	switch code {
	case "":
		if g.trust++; !g.isOpen(now) && g.SomeKeys {
			g.learn(name, true)
		} else if g.isOpen(now) && (!g.SomeKeys || g.trust >= pageKeys) {
			g.refused, g.SomeKeys = false, false
		}
	case "NOPERM", "ERR":
		if g.isOpen(now) {
			g.retryAt, g.granted, g.refusals = now.Add(retryAfter), map[string]bool{}, 0
		}
		g.refused, g.trust, g.Denied = true, 0, code == "NOPERM"
		g.SomeKeys = g.Denied && name != "" && !strings.Contains(r.Error, " to run ")
		g.refusals++
		g.learn(name, false)
	default: // the key's slot has moved, or the node is busy
		g.trust, g.pausedUntil = 0, now.Add(pauseFor)
	}
}

func (g *gate) learn(name string, granted bool) {
	if before, known := g.granted[prefix(name)]; before || !known {
		g.granted[strings.Clone(prefix(name))] = granted
	}
}

// prefix is the part of a name that an ACL's pattern most likely goes by.
func prefix(name string) string {
	return name[:strings.IndexAny(name[:min(len(name), longestPrefix)], ":/|._-")+1]
}

// admits reports whether the command may be sent for a key, and whether that is a first try.
func (g *gate) admits(name string, now time.Time) (ok, isTry bool) {
	if g.isOpen(now) || !g.SomeKeys {
		return g.isOpen(now), false
	}
	granted, known := g.granted[prefix(name)]
	isTry = !known && g.refusals < mostRefusals && len(g.granted) < mostPrefixes
	return granted || isTry, isTry
}

// ask sends each key's command, if it has one and may, and hands the numbers in the replies to take. A key that
// is gone gets NoKey, as do those that are left when the node needs a pause.
func (g *gate) ask(conn Conn, db uint32, keys []Key, now time.Time, command func(*Key) []string, take func(*Key, int64, Reply)) error {
	for len(keys) > 0 && !now.Before(g.pausedUntil) {
		var asked []*Key
		var commands [][]string
		for isLast := false; len(keys) > 0 && !isLast; keys = keys[1:] {
			args := command(&keys[0])
			if ok, isTry := g.admits(keys[0].Name, now); ok && args != nil && len(keys[0].Name) <= longestName {
				asked, commands = append(asked, &keys[0]), append(commands, args)
				isLast = isTry || len(asked) >= g.trust
			}
		}
		if len(asked) == 0 {
			break
		}
		replies, err := conn(db, commands)
		if err != nil {
			return err
		}
		for i, r := range replies {
			g.note(r, asked[i].Name, now)
			if n, err := strconv.ParseInt(strings.Join(r.Items, ""), 10, 64); err == nil {
				take(asked[i], n, r)
			} else if !strings.HasPrefix(r.Error, "NOPERM") && !strings.HasPrefix(r.Error, "ERR") {
				asked[i].Millis = NoKey
			}
		}
	}
	for i := range keys {
		keys[i].Millis = NoKey
	}
	return nil
}
