package render

import (
	"fmt"
	"strings"

	"github.com/drover/drover/detector"
)

// Story tells a masked incident in a sentence or two. Its key or pattern stands between backticks,
// and times are in UTC.
func Story(i *detector.Incident) string {
	switch i.Kind {
	case detector.Stampede:
		return stampedeStory(i)
	case detector.HotKey:
		return hotKeyStory(i)
	case detector.SynchronizedExpiry:
		return waveStory(i)
	case detector.Penetration:
		return penetrationStory(i)
	default:
		return fmt.Sprintf("%s had an incident at %s, with %s.", subject(i), clock(i.Start), loads(i))
	}
}

// KindName is a kind of incident in plain words.
func KindName(kind detector.Kind) string { return strings.ReplaceAll(string(kind), "_", " ") }

func stampedeStory(i *detector.Incident) string {
	happened := "was missing"
	switch i.Cause {
	case detector.CauseExpiry:
		happened = "expired"
	case detector.CauseInvalidation:
		happened = "was deleted"
	case detector.CauseEviction:
		happened = "was evicted"
	case detector.CauseColdStart:
		happened = "was not yet cached"
	}
	outcome := "each loaded it from the origin, where one load would do"
	if i.Unconfirmed {
		outcome = "probably each went to the origin, though no fill was seen"
	}
	story := fmt.Sprintf("%s %s at %s. %s%s missed it %s and %s.",
		subject(i), happened, clock(i.Start), counted(i.OriginLoads, "request"), hosts(i), lasted(i), outcome)
	if i.LoadSeconds > 0 {
		story += " A load took " + seconds(i.LoadSeconds) + "."
	}
	if i.TTLSeconds > 0 {
		story += " The key's TTL is " + seconds(i.TTLSeconds) + "."
	}
	return story
}

func hotKeyStory(i *detector.Incident) string {
	var traffic []string
	if i.Reads > 0 || i.Writes == 0 {
		traffic = append(traffic, counted(i.Reads, "read"))
	}
	if i.Writes > 0 {
		traffic = append(traffic, counted(i.Writes, "write"))
	}
	return fmt.Sprintf("%s became hot at %s. It took %s%s %s%s.",
		subject(i), clock(i.Start), strings.Join(traffic, " and "), hosts(i), lasted(i), peak(i))
}

func waveStory(i *detector.Incident) string {
	story := fmt.Sprintf("%s of %s expired together at %s. That caused %s%s %s%s.",
		counted(i.DistinctKeys, "key"), pattern(i), clock(i.Start), loads(i), hosts(i), lasted(i), peak(i))
	if i.TTLSeconds > 0 {
		story += " They share a TTL of " + seconds(i.TTLSeconds) + "."
	}
	return story
}

func penetrationStory(i *detector.Incident) string {
	asked := fmt.Sprintf("%s of %s that do not exist were asked for", counted(i.DistinctKeys, "id"), pattern(i))
	if i.Key != "" || i.DistinctKeys == 1 {
		asked = subject(i) + " does not exist, and was asked for again and again"
	}
	return fmt.Sprintf("%s, starting at %s. That caused %s%s %s%s.", asked, clock(i.Start), loads(i), hosts(i), lasted(i), peak(i))
}

func subject(i *detector.Incident) string {
	if i.Key == "" {
		return "A key of " + pattern(i)
	}
	return "`" + i.Key + "`" + database(i.DB)
}

func pattern(i *detector.Incident) string { return "`" + i.Pattern + "`" + database(i.DB) }

func database(db uint32) string {
	if db == 0 {
		return ""
	}
	return fmt.Sprintf(" (db %d)", db)
}

func loads(i *detector.Incident) string {
	if i.Unconfirmed {
		return counted(i.OriginLoads, "unconfirmed origin load")
	}
	return counted(i.OriginLoads, "origin load")
}

func hosts(i *detector.Incident) string {
	if i.Hosts == 0 {
		return ""
	}
	return " from " + counted(uint64(i.Hosts), "host")
}

func lasted(i *detector.Incident) string {
	if i.Open() {
		return "so far"
	}
	return "in " + seconds(i.End.Sub(i.Start).Seconds())
}

// peak is left out for an incident so short that its busiest second is all of it.
func peak(i *detector.Incident) string {
	if i.PeakRate == 0 || !i.Open() && i.End.Sub(i.Start).Seconds() <= 1 {
		return ""
	}
	return ", up to " + rounded(i.PeakRate) + " a second"
}
