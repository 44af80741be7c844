package render

import (
	"github.com/dustin/go-humanize"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

// fact is a figure of a pattern. Where Value is empty it is not known, and Note says why.
type fact struct{ Name, Value, Note string }

func (p *page) facts(s *report.PatternStats) []fact {
	loads := fact{"Origin loads", units.Rounded(p.caches.of(s.Cache).aMinute(float64(s.OriginLoads))), "a minute"}
	facts := []fact{p.databaseTime(s), loads, p.hitRatio(s), ttlFact(s), p.storedFact(s)}
	if s.Unread.Share > 0 {
		unread := fact{"Never read", units.Percent(s.Unread.Share), "of its values"}
		if s.Unread.Bytes > 0 {
			unread.Note += ", which take " + humanize.Bytes(s.Unread.Bytes)
		}
		facts = append(facts, unread)
	}
	return facts
}

func (p *page) databaseTime(s *report.PatternStats) fact {
	f := fact{Name: "Database time", Value: units.Seconds(p.caches.of(s.Cache).aMinute(s.OriginSeconds))}
	switch {
	case s.OriginLoads == 0:
		f.Value, f.Note = "None", "no origin load was seen"
	case s.OriginSeconds == 0:
		f.Value, f.Note = "", whyUntimed(p.report.Log)
	case s.Logged:
		f.Note = "a minute, by the database's log"
	default:
		f.Note = "a minute, at " + units.Seconds(s.OriginSeconds/float64(s.OriginLoads)) + " from a miss to its fill"
	}
	return f
}

func (p *page) hitRatio(s *report.PatternStats) fact {
	f := fact{Name: "Hit ratio"}
	switch {
	case s.Reads == 0:
		f.Note = "no read was seen"
	case s.Misses == 0 && p.caches.of(s.Cache).blind:
		f.Note = "misses are not seen here"
	case s.Misses >= s.Reads && p.monitorOff(s.Cache):
		f.Note = "hits are not seen without MONITOR"
	default:
		// Rounded down, so that a pattern with misses never reads as perfect.
		f.Value, f.Note = humanize.FtoaWithDigits(float64(1000*(s.Reads-min(s.Misses, s.Reads))/s.Reads)/10, 1)+"%", units.Counted(s.Misses, "miss")
	}
	return f
}

func (p *page) monitorOff(cache string) bool {
	for _, s := range p.report.Nodes() {
		if s.Cache == cache && s.Coverage > 0 {
			return false
		}
	}
	return true
}

func ttlFact(s *report.PatternStats) fact {
	least, most := units.TTL(s.TTL.Min), units.TTL(s.TTL.Max)
	switch {
	case s.TTL.Max > 0 && least == most:
		return fact{"TTL", most, "as its writes set it"}
	case s.TTL.Max > 0:
		return fact{"TTL", units.TTL(s.TTL.Mean), "on average, from " + least + " to " + most}
	case s.Writes > 0:
		return fact{"TTL", "None", "no write was seen to set one"}
	}
	return fact{"TTL", "", "no write was seen"}
}

func (p *page) storedFact(s *report.PatternStats) fact {
	f := fact{Name: "Stored"}
	if s.Stored == nil {
		f.Note = "no sample of a server's keys has shown it"
		return f
	}
	if f.Value, f.Note = humanize.Bytes(s.Stored.Bytes), "in about "+units.Counted(s.Stored.Keys, "key"); s.Stored.Bytes == 0 {
		f.Value, f.Note = units.Counted(s.Stored.Keys, "key"), "their size is not known"
	}
	if s.Stored.KeysWithoutTTL > 0 {
		f.Note += "; " + units.Number(s.Stored.KeysWithoutTTL) + " without a TTL"
	}
	if s.Stored.GrowthPerHour > 0 {
		f.Note += ", growing by " + inBytes(s.Stored.GrowthPerHour) + " an hour"
	}
	return f
}
