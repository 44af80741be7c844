package monitor

import (
	"bytes"
	"math"
	"slices"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
	"github.com/drover/drover/collector/resp"
)

// notice identifies a notification, whichever of its two channels it came on.
type notice struct{ key, event uint64 }

// readMessage reports whether the frame just read was a keyspace notification.
func (r *Reader) readMessage() bool {
	f := &r.frame
	n := len(f.Items)
	if (n != 4 || string(f.Items[0]) != "pmessage") && (n != 3 || string(f.Items[0]) != "message") {
		return false
	}
	channel, payload := argOf(f, n-2), argOf(f, n-1)
	name, byEvent := bytes.CutPrefix(channel.Text, []byte("__keyevent@"))
	name, byKey := bytes.CutPrefix(name, []byte("__keyspace@"))
	db, digits := resp.Digits(name)
	name, ok := bytes.CutPrefix(name[digits:], []byte("__:"))
	if byEvent == byKey || digits == 0 || db > math.MaxUint32 || !ok {
		return false
	}
	r.traffic = true

	key, event := payload, name
	if byKey {
		key, event = command.Arg{Text: name, Size: channel.Size - len(channel.Text) + len(name)}, payload.Text
	}
	// With both K and E on, each event comes on its key's channel and then on its own.
	previous := r.twin
	if r.twin = (notice{}); byKey || previous != r.twin {
		this := notice{key.Hash(uint32(db)), collector.HashKey(0, event)}
		if byKey {
			r.twin = this
		} else if this == previous {
			return true
		}
	}
	if byEvent && string(event) == "keymiss" {
		r.plainMiss.learn(f, uint32(db))
	}
	r.notify(event, uint32(db), key)
	return true
}

func (r *Reader) notify(event []byte, db uint32, key command.Arg) {
	op, ok := notifiedOp(event)
	switch {
	case !ok:
		return
	case op == collector.OpRead:
		r.holdMiss(db, key)
		return
	case op == collector.OpEvicted:
		r.evictions = true
	case op != collector.OpExpired && r.monitoring:
		return // the command's own line says more
	}
	if !r.monitoring {
		r.releaseMisses()
	}
	r.addNotified(op, db, key)
}

// holdMiss keeps a miss for the command that follows it.
func (r *Reader) holdMiss(db uint32, key command.Arg) {
	// Nothing in a recording says which flags were on. Whoever asked for misses, which Redis
	// leaves out even of "all events", is taken to have asked for evictions too.
	r.labels.on, r.evictions = true, r.evictions || !r.opts.Live
	if bytes.HasPrefix(key.Text, []byte(command.LeaseKeyPrefix)) || bytes.HasPrefix(key.Text, []byte(command.ProbeKeyPrefix)) {
		return // a lease or a probe, of this drover or another
	}
	if r.labels.full() {
		r.releaseMisses()
	}
	r.labels.hold(db, key)
	if r.opts.Live && !r.monitoring {
		r.releaseMisses()
	}
}

func notifiedOp(event []byte) (op collector.Op, ok bool) {
	switch string(event) {
	case "keymiss":
		return collector.OpRead, true
	case "expired":
		return collector.OpExpired, true
	case "evicted":
		return collector.OpEvicted, true
	case "set", "json.set", "restore", "rename_to", "move_to", "copy_to", "sortstore", "sinterstore",
		"sunionstore", "sdiffstore", "zinterstore", "zunionstore", "zdiffstore", "zrangestore":
		return collector.OpSet, true
	case "hset", "lpush", "rpush", "sadd", "zadd":
		return collector.OpAdd, true
	case "expire", "persist":
		return collector.OpExpire, true
	case "del", "rename_from", "move_from":
		return collector.OpDelete, true
	case "new", "overwritten", "type_changed": // each comes with the event of the write itself
		return 0, false
	}
	return collector.OpUpdate, true
}

// addNotified adds an event with the best time known so far; catchUp may improve on it.
func (r *Reader) addNotified(op collector.Op, db uint32, key command.Arg) *collector.Event {
	if r.batch.Full() {
		r.handOver()
	}
	origin := command.Origin{Time: r.clock.last, DB: db, Flags: collector.Notified}
	if r.opts.Clock != nil {
		origin.Time = max(origin.Time, r.opts.Clock())
	}
	r.untimed++
	return origin.Add(r.batch, op, key)
}

// catchUp runs before a MONITOR line that follows notifications, and gives them its time: a key
// that is being read expires just before the read.
func (r *Reader) catchUp(now collector.Time) {
	b := r.batch
	first := len(b.Events) - r.untimed
	for i := first; i < len(b.Events); i++ {
		if e := &b.Events[i]; r.opts.Clock == nil || e.Time > now {
			e.Time = now
		}
	}
	if !r.monitoring && !r.opts.Live {
		// The recording has commands after all, so the writes just notified are this line's.
		kept := slices.DeleteFunc(b.Events[first:], func(e collector.Event) bool {
			return e.Op.IsWrite()
		})
		b.Events = b.Events[:first+len(kept)]
	}
	r.monitoring, r.untimed = true, 0
}
