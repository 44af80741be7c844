package advice

import (
	"cmp"
	"fmt"
	"math"

	"github.com/dustin/go-humanize"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

// wholeSeconds writes a span that is to be put in code. It rounds up, as each such span is a minimum.
func wholeSeconds(s float64) string { return units.Number(uint64(max(math.Ceil(s), 1))) + " s" }

// recheckFallsShort goes before the first lock that is advised to those who only look again.
const recheckFallsShort = "Looking again after the load saves writes, not loads. "

func singleFlightLoad(i *report.Incident) report.Advice {
	why := "Let one request load a key while the others wait for it, and check the cache again after taking the lock."
	if i.Defence == report.Recheck {
		why = recheckFallsShort + why
	}
	if i.OriginLoads > 0 {
		why += " " + units.Number(i.OriginLoads) + " loads become one for each process" + known(i.Hosts, ", on %s", units.Counted(uint64(i.Hosts), "host")) + "."
	}
	return fix(FixSingleFlight, why)
}

func tokenLock(i *report.Incident) report.Advice {
	lasting := "three times the slowest load"
	if took := max(i.LoadSeconds, i.LockSeconds); took > 0 {
		lasting = wholeSeconds(3 * took)
	}
	var why string
	switch {
	case i.Defence == report.ShortLock:
		return fix(FixTokenLock, "The lock expires"+known(i.LockSeconds, " after %s,", units.Seconds(i.LockSeconds))+" before the load ends"+
			known(i.LoadSeconds, " (%s)", units.Seconds(i.LoadSeconds))+". Raise its TTL to "+lasting+", and release it only if its token is still yours.")
	case i.Defence == report.ProcessLock:
		why = "The lock works only inside each process" + known(i.OriginLoads, ": there were still %s loads", units.Number(i.OriginLoads)) +
			known(i.Hosts, ", from %s", units.Counted(uint64(i.Hosts), "host")) + ". "
	case i.Kind != report.Stampede:
		why = "Many keys were loaded more than once. "
	case ownProcesses(i) && i.Defence == report.Recheck:
		why = recheckFallsShort
	case ownProcesses(i):
		why = "Nearly each load had its own connection or host, as where a process serves one request at a time. "
	}
	return fix(FixTokenLock, why+"Hold all processes to one load of a key with a lock in Redis: SET NX with a random token and a TTL of "+lasting+
		". Check the cache again after taking it, and release it only if the token is still yours.")
}

func narrowInvalidation(i *report.Incident) report.Advice {
	keys := cmp.Or(known(i.DistinctKeys, "%s keys", units.Number(i.DistinctKeys)), "many keys")
	switch {
	case i.Trigger.Keys > 0:
		return fix(FixNarrowInvalidation, "Delete only the keys whose data changed, or write the new values over them. If all must go, delete them a few at a time"+
			known(i.PeakRate, ", so that the loads stay well under %s a second", units.Rounded(i.PeakRate))+".")
	case i.Trigger != report.Trigger{}:
		return fix(FixNarrowInvalidation, "One write makes "+keys+" stale. Keep a version or a tag for each item or small group, "+
			"and let a bulk change write it once, at its end.")
	}
	return fix(FixNarrowInvalidation, "Invalidate only the entries whose data changed, not "+keys+" at once, and let a bulk change do so once, at its end.")
}

func ttlJitter(i *report.Incident) report.Advice {
	var why string
	if i.Defence == report.NarrowJitter {
		why = "The jitter" + known(i.JitterSeconds, " of %s", units.Seconds(i.JitterSeconds)) + " is too narrow. "
	}
	keys := cmp.Or(i.DistinctKeys, i.OriginLoads)
	if i.TTLSeconds == 0 {
		return fix(FixTTLJitter, why+"Add a random 0 to 20% or more to each TTL"+known(keys, ", so that %s keys no longer expire together", units.Number(keys))+".")
	}
	width := max(i.TTLSeconds/5, 3*i.JitterSeconds)
	if i.PeakRate > 0 { // a fifth of a short TTL would leave the peak as it is
		width = max(width, min(3*float64(keys)/i.PeakRate, i.TTLSeconds))
	}
	width = math.Ceil(width)
	gain := "keeps the keys from expiring together"
	if keys > 0 {
		gain = fmt.Sprintf("spreads %s to about %s a second", units.Counted(keys, "reload"), units.Rounded(max(float64(keys)/width, 0.1)))
	}
	return fix(FixTTLJitter, fmt.Sprintf("%sTTL %s s + 0 to %s of jitter %s.", why, units.Rounded(i.TTLSeconds), wholeSeconds(width), gain))
}

func logicalExpiry(i *report.Incident) report.Advice {
	const holderAlone = "let only the holder of a lock refresh it, while the others get the old value."
	switch {
	case i.ExpiresInValue():
		return fix(FixLogicalExpiry, "The value seems to hold its own expiry, but all who find it stale load. Instead, "+holderAlone+servesStale)
	case i.Kind == report.Stampede && i.Misses == 0: // the key may have been there all along
		return fix(FixLogicalExpiry, "If the value holds no expiry of its own, give it one that is shorter than the TTL. Once that has passed, "+holderAlone+servesStale)
	}
	return fix(FixLogicalExpiry, "Keep the expiry"+known(i.TTLSeconds, " of %s", units.Seconds(i.TTLSeconds))+
		" inside the value, and give the key twice that TTL. Once it has passed, one background task refreshes it while readers get the old value"+
		known(i.LoadSeconds, ", for about %s", units.Seconds(i.LoadSeconds))+"."+servesStale)
}

func prewarm(i *report.Incident) report.Advice {
	keys := "keys"
	if i.Kind == report.Stampede {
		keys = "key"
	} else if i.DistinctKeys > 0 {
		keys = units.Counted(i.DistinctKeys, "key")
	}
	var why string
	switch {
	case i.Kind == report.Avalanche && i.Cause == report.CauseFlush:
		why = "Replace keys a few at a time instead of flushing. If you must flush, load the " + keys + " in use from one job before traffic returns."
	case i.Kind == report.Avalanche && i.Cause == report.CauseFailover:
		why = "Promote only a replica that has finished its sync, and keep a primary with no persistence from coming back empty before it is replaced. " +
			"If an empty node must take over, load the " + keys + " in use from one job first."
	case i.Surge():
		why = "If a deploy renames these keys or changes their format, load the new ones from one job before it takes traffic."
	case i.Kind == report.Avalanche:
		why = "Load the " + keys + " in use from one job before the server takes traffic, or keep them across a restart with a replica or persistence."
	case i.Cause == report.CauseSlotRollover || i.Kind == report.SynchronizedExpiry:
		why = prewarmSlot(i, keys)
	case i.Cause == report.CauseInvalidation:
		why = "When the data changes, write the new value over the old one instead of deleting it, so that readers never miss" +
			known(i.ReadRate, " at %s reads a second", units.Rounded(i.ReadRate)) + "."
	case i.Cause == report.CauseUnknown:
		why = "If something deletes the key when its data changes, have it write the new value instead, so that readers never miss."
	default:
		why = "Load the key once before traffic arrives, as a step of the deploy" + known(i.OriginLoads, ": one load in place of %s", units.Number(i.OriginLoads)) + "."
	}
	return fix(FixPrewarm, why)
}

func prewarmSlot(i *report.Incident, keys string) string {
	lead := max(2*i.LoadSeconds, 1)
	if i.Kind == report.SynchronizedExpiry {
		lead = max(lead, min(i.SlotSeconds/4, 300))
	}
	why := "Load the next slot's " + keys + " from one job, starting " + wholeSeconds(lead) + " before the slot turns" +
		known(i.SlotSeconds, " (every %s)", units.Seconds(i.SlotSeconds))
	if i.DistinctKeys > 1 {
		why += ", at about " + units.Rounded(float64(i.DistinctKeys)/math.Ceil(lead)) + " a second"
	}
	return why + ", with a TTL that outlasts the slot. The name changes with the slot, so no TTL alone can help."
}

func readModel(i *report.Incident) report.Advice {
	return fix(FixReadModel, "A load takes "+units.Seconds(i.LoadSeconds)+
		". Keep the result in a table that is updated when the data changes, so that a miss costs one lookup."+servesStale)
}

func moreMemory() report.Advice {
	return fix(FixMoreMemory, "Redis evicted keys that were in use. Raise maxmemory or move bulk writers elsewhere, "+
		"and set maxmemory-policy to an LFU policy, which evicts the least read keys first.")
}

func circuitBreaker(i *report.Incident) report.Advice {
	var why string
	if i.Unconfirmed && i.Kind != report.SynchronizedExpiry {
		why = "Few loads were seen to end in a fill, so they may be failing. "
	}
	return fix(FixCircuitBreaker, why+"Time loads out after "+wholeSeconds(max(3*i.LoadSeconds, 2))+
		", and stop calling the origin when half the loads in a 10 s time window fail. After 5 s let 3 trial loads through, "+
		"and bound that half-open wait by the same timeout.")
}

func limitLoads(i *report.Incident) report.Advice {
	return fix(FixRateLimit, "Cap origin loads at what the origin can take, queue the rest briefly and then shed them"+
		known(i.PeakRate, ": they peaked at %s a second", units.Rounded(i.PeakRate))+".")
}

func limitClients(i *report.Incident) report.Advice {
	witness := "Redis"
	if i.LogOnly() {
		witness = "the database"
	}
	return fix(FixRateLimit, "Limit each caller to about 5 not-found answers a second"+known(i.PeakRate, "; these peaked at %s", units.Rounded(i.PeakRate))+
		known(i.Hosts, ", through %s", units.Counted(uint64(i.Hosts), "host"))+". Do it at the edge: "+witness+" sees your servers, not their callers.")
}

func nullCaching(i *report.Incident) report.Advice {
	why := `Cache "not found" for 30 to 60 s`
	if i.Defence == report.IgnoredMarkers {
		why = "The null markers are stored and then taken for a miss. Store one that the cache library returns as a hit, for 30 to 60 s"
	}
	if i.OriginLoads > 0 && i.DistinctKeys > 0 {
		why += fmt.Sprintf(": %s become %s in that time", units.Counted(i.OriginLoads, "load"), units.Number(i.DistinctKeys))
	}
	return fix(FixNullCaching, why+". Never cache a failure or a timeout as not found, and delete the marker when the id is created.")
}

func bloomFilter(i *report.Incident, preface string) report.Advice {
	const bytesPerID = 1.2 // -ln(0.01) / ln(2)² bits
	size := "1.2 MB for each million ids that exist"
	if i.PatternKeys > 0 {
		size += fmt.Sprintf(" (%s for the %s seen in use)", humanize.Bytes(uint64(math.Ceil(bytesPerID*float64(i.PatternKeys)))), units.Number(i.PatternKeys))
	}
	return fix(FixBloomFilter, preface+"A Bloom filter of all valid ids stops 99% of "+cmp.Or(known(i.OriginLoads, "these %s", units.Number(i.OriginLoads)), "such")+
		" loads, with 7 hashes and "+size+". Add each new id to it before the id is used.")
}
