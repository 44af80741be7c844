package sim

import (
	"slices"

	"github.com/drover/drover/collector"
)

// captureTap is the packets of the server's port: commands with their replies, and no removal. Of a
// script it sees only the keys.
type captureTap struct {
	untimed
	scripts bool
	// script is the latest command inside a script, and declared holds that script's keys so far.
	script   record
	declared []*entry
}

func (t *captureTap) state() collector.SourceState {
	return collector.SourceState{Up: true, Capture: true, Commands: true, Misses: true, Scripts: t.scripts}
}

func (t *captureTap) show(f *feed, r record) {
	switch {
	case r.op == collector.OpRestart:
		return
	case r.flags&collector.Scripted != 0:
		t.showScript(f, r)
		return
	case r.op == collector.OpDelete && r.refused:
		r.outcome = collector.Miss
	case r.op == collector.OpDelete:
		r.outcome = collector.Hit
	case r.refused:
		if r.flags |= collector.Refused; r.op == collector.OpSet {
			r.outcome = collector.Hit
		}
	case r.op == collector.OpSet && r.flags&collector.IfAbsent != 0:
		r.outcome = collector.Miss
	case r.op == collector.OpRead && r.outcome == collector.Hit:
		r.size = r.key.size
	}
	f.add(r)
}

func (t *captureTap) showScript(f *feed, r record) {
	if !t.scripts {
		t.scripts = true
		f.setState(t.state())
	}
	if r.time != t.script.time || r.conn != t.script.conn {
		t.declared = t.declared[:0]
	}
	if t.script = r; !slices.Contains(t.declared, r.key) {
		t.declared = append(t.declared, r.key)
		f.add(record{time: r.time, key: r.key, conn: r.conn, command: scripted(collector.OpUpdate)})
	}
}
