package render

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

// Story tells a masked incident in a sentence or two. Its key or pattern stands between backticks,
// as do its cache and its query, and times are in UTC.
func Story(i *report.Incident) string {
	return plain(strings.TrimSpace(cacheLead(i.Cache) + events(i) + originSide(i) + " " + queryLine(i)))
}

func events(i *report.Incident) string {
	if i.Standing {
		return standingStory(i)
	}
	if i.LogOnly() {
		return logStory(i) + aboveNormal(i)
	}
	switch i.Kind {
	case report.Stampede:
		return stampedeStory(i)
	case report.HotKey:
		return hotKeyStory(i)
	case report.SynchronizedExpiry:
		return waveStory(i)
	case report.Penetration:
		return penetrationStory(i)
	case report.Avalanche:
		return avalancheStory(i)
	}
	return fmt.Sprintf("%s had an incident at %s, with %s.", subject(i), clock(i.Start), loads(i))
}

// KindName is a kind of incident in plain words.
func KindName(kind report.Kind) string { return strings.ReplaceAll(string(kind), "_", " ") }

func stampedeStory(i *report.Incident) string {
	happened, trigger := "was missing", by(i.Trigger)
	switch i.Cause {
	case report.CauseExpiry:
		happened = "expired"
	case report.CauseInvalidation:
		if happened = "was deleted"; i.Trigger.Key != "" && i.Trigger.Key != i.Key {
			happened, trigger = "went stale", ", when "+quoted(i.Trigger.Key)+" was changed"+trigger
		}
	case report.CauseUnknown:
		happened, trigger = "vanished", ", with no expiry, delete or eviction in sight"
	case report.CauseEviction:
		happened = "was evicted"
	case report.CauseColdStart:
		happened = "was not yet cached"
	case report.CauseSlotRollover:
		happened = "was a new key when its " + slot(i) + " turned"
	}
	outcome := "each loaded it from the origin, where one load would do"
	if i.Unconfirmed {
		outcome = "probably each went to the origin, though no fill was seen"
	} else if i.Defence == report.Recheck {
		outcome += ". Each looked again before it wrote, so only the first stored it"
	}
	span := lasted(i)
	if i.LoadSeconds > 0 { // the misses end with the first fill, and the incident with the last
		span = "in the " + units.Seconds(i.LoadSeconds) + " that a load took,"
	}
	story := fmt.Sprintf("%s %s at %s%s. %s%s missed it %s and %s.",
		subject(i), happened, clock(i.Start), trigger, sentenceStart(about(i.Estimated)+units.Counted(i.OriginLoads, "request")), hosts(i), span, outcome)
	if len(i.AlsoKeys) > 0 {
		story += " The same loads also filled " + some(i.AlsoKeys) + "."
	}
	if i.TTLSeconds > 0 && i.Cause != report.CauseSlotRollover {
		story += " The key's TTL is " + units.Seconds(i.TTLSeconds) + "."
	}
	return story
}

func hotKeyStory(i *report.Incident) string {
	var traffic []string
	if i.Reads > 0 || i.Writes == 0 {
		traffic = append(traffic, units.Counted(i.Reads, "read"))
	}
	if i.Scripted {
		traffic = append(traffic, units.Number(i.Writes)+" scripts or writes")
	} else if i.Writes > 0 {
		traffic = append(traffic, units.Counted(i.Writes, "write"))
	}
	return fmt.Sprintf("%s became hot at %s. It took %s%s%s %s%s.%s",
		subject(i), clock(i.Start), about(i.Estimated), strings.Join(traffic, " and "), hosts(i), lasted(i), peak(i), aboveNormal(i))
}

func waveStory(i *report.Incident) string {
	keys := sentenceStart(about(i.Estimated)+units.Counted(i.DistinctKeys, "key")) + " of " + patterns(i)
	if i.Cause == report.CauseSlotRollover {
		return fmt.Sprintf("%s missed together when their %s turned at %s. %s", keys, slot(i), clock(i.Start), cost(i))
	}
	var unfilled string
	if i.Unconfirmed {
		unfilled = " and were not refilled, so each read of them probably goes to the origin"
	}
	story := fmt.Sprintf("%s expired together at %s%s. %s", keys, clock(i.Start), unfilled, cost(i))
	switch {
	case i.TTLSeconds > 0 && i.Defence == report.NarrowJitter:
		story += " Their TTLs of about " + units.Seconds(i.TTLSeconds) + " differ by only " + units.Seconds(i.JitterSeconds) + "."
	case i.TTLSeconds > 0:
		story += " They share a TTL of " + units.Seconds(i.TTLSeconds) + "."
	}
	return story + loadedOften(i)
}

func avalancheStory(i *report.Incident) string {
	story := loss(i) + " " + cost(i)
	if i.Unconfirmed {
		story += " Few of the misses were seen to be filled, so the loads are counted from misses."
	} else if i.DistinctKeys > 0 {
		story += " It reloaded " + about(i.Estimated) + units.Counted(i.DistinctKeys, "key") + "."
	}
	if !i.Surge() && i.Pattern != "" && i.Pattern != report.OverflowPattern {
		story += " " + quoted(i.Pattern) + " was hit hardest."
	}
	return story + loadedOften(i)
}

// loss tells how an avalanche began.
func loss(i *report.Incident) string {
	at, t := " at "+clock(i.Start), i.Trigger
	switch i.Cause {
	case report.CauseFlush:
		return "The cache" + database(i.DB) + " was flushed" + at + by(t) + "."
	case report.CauseRestart:
		return "The cache came back empty, as after a restart," + at + "."
	case report.CauseFailover:
		return "The cache failed over to a node that lacked its keys" + at + "."
	case report.CauseEviction:
		return "The cache began to evict keys in bulk" + at + "."
	case report.CauseUnknown:
		return "Loads of " + patterns(i) + " surged" + at + ", and no flush, delete, expiry or eviction was seen to explain it."
	case report.CauseInvalidation:
		keys := "Keys of " + patterns(i)
		switch {
		case t.Keys > 0 && t.Key != "":
			return keys + " were deleted in bulk" + at + by(t) + ": " + units.Counted(t.Keys, "key") + ", such as " + quoted(t.Key) + "."
		case t.Keys > 0:
			return keys + " were deleted in bulk" + at + by(t) + ": " + units.Counted(t.Keys, "key") + "."
		case t.Key != "":
			return keys + " went stale" + at + ", when " + quoted(t.Key) + " was changed" + by(t) + "."
		case t != report.Trigger{}: // its key may not be shown
			return keys + " went stale" + at + ", when a version or a tag was changed" + by(t) + "."
		}
		return keys + " were invalidated together" + at + ", by a write that was not seen."
	}
	return "The cache lost its keys" + at + "."
}

// by names the command and the client of a trigger, as far as they were seen.
func by(t report.Trigger) (words string) {
	if t.Command != "" {
		words = " by " + strings.ToUpper(t.Command)
	}
	if t.Client != "" {
		words += " from " + t.Client
	}
	return words
}

// some lists the first few of some keys or patterns.
func some(names []string) string {
	var shown []string
	apart := lookalikesAmong(names)
	for _, name := range names[:min(len(names), maxNames)] {
		shown = append(shown, quoted(apart.shortened(name)))
	}
	if len(names) > maxNames {
		shown = append(shown, "others")
	}
	return english.WordSeries(shown, "and")
}

func loadedOften(i *report.Incident) string {
	if len(i.AlsoKeys) == 0 {
		return ""
	}
	return " Loaded many times over: " + some(i.AlsoKeys) + "."
}

func cost(i *report.Incident) string {
	return fmt.Sprintf("That caused %s%s %s%s.%s", loads(i), hosts(i), lasted(i), peak(i), aboveNormal(i))
}

func aboveNormal(i *report.Incident) string {
	switch {
	case i.NormalRate < 0.05: // it would read as zero
		return ""
	case i.Kind == report.HotKey:
		return " Its normal is " + units.Rounded(i.NormalRate) + " commands a second."
	}
	return " That is on top of the normal " + units.Rounded(i.NormalRate) + " a second."
}

// originSide says what an incident cost the origin: by its log, and by load times where the log has too little.
func originSide(i *report.Incident) string {
	logged := databaseSide(i)
	if i.OriginSeconds <= 1.25*i.DatabaseSeconds {
		return logged
	}
	return logged + " In all, the loads took about " + units.Seconds(i.OriginSeconds) + " of the origin's time."
}

func slot(i *report.Incident) string {
	if i.SlotSeconds == 0 {
		return "time slot"
	}
	return units.Seconds(i.SlotSeconds) + " time slot"
}

func penetrationStory(i *report.Incident) string {
	asked := fmt.Sprintf("%s of %s that do not exist were asked for", sentenceStart(about(i.Estimated)+units.Counted(i.DistinctKeys, "id")), patterns(i))
	if i.Key != "" || i.DistinctKeys == 1 {
		asked = subject(i) + " does not exist, and was asked for again and again"
	}
	if i.InIDOrder {
		asked += " in order"
	}
	if i.FewClients {
		asked += " by only a few of the clients"
	}
	return fmt.Sprintf("%s, starting at %s. %s", asked, clock(i.Start), cost(i))
}

func subject(i *report.Incident) string {
	switch {
	case i.Key == "" && i.Pattern == "":
		return "The key with the empty name" + database(i.DB)
	case i.OneField && i.Key == "":
		return "A field of a key of " + pattern(i)
	case i.OneField:
		return "A field of " + quoted(i.Key) + database(i.DB)
	case i.Key == "":
		return "A key of " + pattern(i)
	}
	return quoted(i.Key) + database(i.DB)
}

func pattern(i *report.Incident) string { return quoted(i.Pattern) + database(i.DB) }

func patterns(i *report.Incident) string {
	if len(i.AlsoPatterns) == 0 {
		return pattern(i)
	}
	return some(append([]string{i.Pattern}, i.AlsoPatterns...)) + database(i.DB)
}

func database(db uint32) string {
	if db == 0 {
		return ""
	}
	return fmt.Sprintf(" (db %d)", db)
}

func loads(i *report.Incident) string {
	if i.Unconfirmed {
		return about(i.Estimated) + units.Counted(i.OriginLoads, "unconfirmed origin load")
	}
	return about(i.Estimated) + units.Counted(i.OriginLoads, "origin load")
}

// about goes before a figure that is scaled up from samples.
func about(estimated bool) string {
	if estimated {
		return "about "
	}
	return ""
}

// sentenceStart raises the first letter of our own words.
func sentenceStart(s string) string {
	first := min(len(s), 1)
	return strings.ToUpper(s[:first]) + s[first:]
}

func hosts(i *report.Incident) string {
	if i.Hosts == 0 {
		return ""
	}
	return " from " + units.Counted(uint64(i.Hosts), "host")
}

func lasted(i *report.Incident) string {
	if i.Open() {
		return "so far"
	}
	return "in " + units.Seconds(i.End.Sub(i.Start).Seconds())
}

// peak is left out for an incident so short that its busiest second is all of it.
func peak(i *report.Incident) string {
	if i.PeakRate == 0 || !i.Open() && i.End.Sub(i.Start).Seconds() <= 1 {
		return ""
	}
	return ", up to " + units.Rounded(i.PeakRate) + " a second"
}
