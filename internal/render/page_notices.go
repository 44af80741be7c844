package render

import (
	"cmp"
	"time"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

const (
	// staleAfter is the age at which a live page warns that its report is old.
	staleAfter = 10 * time.Second
	// maxDown is the number of sources, and of forwarders, that get a notice.
	maxDown = 3
)

// notice is trouble with drover itself. It stands at the top of every page.
type notice struct {
	ID, Title string
	Lines     []line
	// blinds is true if incidents go unseen meanwhile.
	blinds bool
}

// News is the notice in plain text.
func (n notice) News() string { return unmarked(n.Lines[0].Text) }

func (p *page) addNotices() {
	if p.Live != nil {
		p.addTrouble()
	}
	if lines := monitorNotice(p.report.Sources); len(lines) > 0 {
		p.Notices = append(p.Notices, notice{ID: "monitor-off", Lines: lines})
	}
}

func (p *page) addTrouble() {
	add := func(title, subject, text string, blinds bool) {
		p.Notices = append(p.Notices, notice{blockID("n", title+subject), title, []line{{paragraph, subject + sentence(text)}}, blinds})
	}
	r := p.report
	for _, t := range only(r.Kafka.Topics, func(t report.Topic) bool { return !t.Up }) {
		add("A Kafka topic cannot be reached", quoted(t.Name)+": ", cmp.Or(t.Problem, "no answer yet"), true)
	}
	down := only(r.Sources, func(s report.Source) bool { return !s.Up && !s.Topic })
	for _, s := range down[:min(len(down), maxDown)] {
		add("A source cannot be watched", quoted(s.Name)+inCache(s.Cache)+" is down: ", cmp.Or(s.Problem, "it is not attached yet"), true)
	}
	if len(down) > maxDown {
		add("More sources cannot be watched", "", units.Number(uint64(len(down)))+" are down in all", true)
	}
	silent := only(r.Kafka.Forwarders, func(f report.Forwarder) bool { return !f.Up })
	for _, f := range silent[:min(len(silent), maxDown)] {
		add("A forwarder is silent", quoted(f.Name)+inCache(f.Cache)+": ", cmp.Or(f.Problem, "nothing has come from it"), true)
	}
	if p.Live.Age > staleAfter {
		add("drover has fallen behind", "", "This report is "+units.Seconds(p.Live.Age.Seconds())+" old", true)
	}
	if r.Storage.Problem != "" {
		add("The history is only in memory", "", ownQuotes(r.Storage.Problem), false)
	}
	if r.Storage.Notice != "" {
		add("About the history", "", ownQuotes(r.Storage.Notice), false)
	}
}
