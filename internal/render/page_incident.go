package render

import (
	"cmp"
	"io"
	"time"
)

const (
	maxRepeats = 20
	// nearby is how long before and after an incident a mitigation counts as in its time.
	nearby = time.Minute
)

// Has reports whether Incident would find one with this id.
func (l *Live) Has(id string) bool { return newPage(l.Report, l).find(id) != nil }

// Incident writes the page of one incident, or says where else to look.
func (l *Live) Incident(w io.Writer, id string) error {
	p := newPage(l.Report, l)
	i := p.find(id)
	if i == nil {
		p.Title, p.Missing = "No such incident", Cut(id, maxCell)
		return p.write(w, "incident")
	}
	p.current[id] = i
	p.recall(alike(i))
	c := p.card(i)
	c.Fixes, c.Other = i.Advice, nil
	p.Title, p.Cards = c.Name(), []card{c}
	others := p.otherTimes(i)
	p.Rest = others[:min(len(others), maxRepeats)]

	d := document{severalDays: true}
	d.heading("Mitigations in its time")
	actions := l.History.Mitigations(i.Start.Add(-nearby), cmp.Or(i.End, l.Now).Add(nearby), maxRepeats+1)
	if d.actions(actions[:min(len(actions), maxRepeats)]); len(actions) == 0 {
		d.say("There was none from a minute before it to a minute after.")
	} else if len(actions) > maxRepeats {
		d.last().More = "… and earlier ones."
	}
	p.Lists = []list{{section: *d.last(), ID: "mitigations"}}
	return p.write(w, "incident")
}
