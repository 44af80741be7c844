package advice

import (
	"math"
	"strconv"
	"time"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

// The names of the steps to take at once.
const (
	nowShedLoad    = "shed_load"
	nowPauseWriter = "pause_writer"
	nowExtendTTL   = "extend_ttl"
	nowSpreadTTLs  = "spread_ttls"
	nowWriteKeys   = "write_keys"
	nowFreeMemory  = "free_memory"
	nowBlockCaller = "block_caller"
	nowCheckNode   = "check_node"
	nowFindCause   = "find_cause"
	nowLeaveAlone  = "leave_alone"
)

// firstStep returns what whoever is on call can do without a change of code.
func firstStep(i *report.Incident) report.Advice {
	var step report.Advice
	switch {
	case i.Kind == report.HotKey:
		step = fix(nowCheckNode, "Look at the CPU and the network of its Redis node. If they have room, this can wait; if not, limit the busiest client. "+
			"Do not delete the key.")
	case i.Kind == report.Penetration:
		step = stopLookups(i)
	case i.Cause == report.CauseEviction:
		step = fix(nowFreeMemory, "Stop whatever is filling Redis, or raise its limit with CONFIG SET maxmemory if the host has room.")
	case i.Kind == report.Avalanche:
		step = outlastAvalanche(i)
	case i.Cause == report.CauseSlotRollover:
		step = fix(nowWriteKeys, "It comes back whenever the slot turns. Keep batch jobs away from that moment, "+
			"or let the prewarm action of drover's mitigation write the next slot ahead.")
	case i.Kind == report.SynchronizedExpiry:
		step = outlastWave(i)
	default:
		step = outlastStampede(i)
	}
	if step.Now = true; i.Standing {
		step.Why = "Nothing, if this is usual. If it is the trouble you are looking for: " + step.Why
	}
	return step
}

func outlastStampede(i *report.Incident) report.Advice {
	switch {
	case i.LogOnly():
		return fix(nowShedLoad, "Find the route that runs this query. If the database struggles, rate-limit it, or lengthen the life of its cache in the application's settings.")
	case i.Unconfirmed:
		return fix(nowShedLoad, "Check whether the loads fail or time out. If so, shed or rate-limit the route until one succeeds and fills the key.")
	case i.Cause == report.CauseInvalidation:
		return fix(nowPauseWriter, "Pause or slow down whatever invalidates the key"+sender(i)+": each time brings another stampede.")
	case i.Cause == report.CauseColdStart:
		return fix(nowLeaveAlone, "The key is cached now. Do not delete it, or flush or restart Redis, under this traffic.")
	case i.Cause == report.CauseUnknown:
		return fix(nowFindCause, "Find what removes the key: see whether evicted_keys rises in INFO stats, and look for a job or a script that deletes it.")
	case i.TTLSeconds == 0 || i.Misses == 0: // it may have been stale by a time inside its value
		return fix(nowExtendTTL, "If older data will do, lengthen the entry's life in the application's settings, so that this comes less often.")
	case i.TTLSeconds >= (24 * time.Hour).Seconds():
		return fix(nowLeaveAlone, "The key is cached now, for "+units.Seconds(i.TTLSeconds)+". Do not delete it under this traffic.")
	}
	longer := max(2*i.TTLSeconds, 3600)
	return fix(nowExtendTTL, "If the data may grow "+units.Seconds(longer)+" older, put the next one off with `EXPIRE <key> "+plainNumber(longer)+"`"+
		known(int(i.DB), " in db %s", plainNumber(float64(i.DB)))+", or let the ttl_bump action of drover's mitigation keep the key alive.")
}

func outlastWave(i *report.Incident) report.Advice {
	if i.Unconfirmed {
		return fix(nowWriteKeys, "Run the job that writes these keys, and find out why it did not. If readers should refill them, their loads or their writes are failing.")
	}
	return fix(nowSpreadTTLs, "Keys that were reloaded together expire together again"+known(i.TTLSeconds, " after %s", units.Seconds(i.TTLSeconds))+
		". Before then, give each a TTL of its own with `EXPIRE`, or let the spread action of drover's mitigation do so.")
}

func outlastAvalanche(i *report.Incident) report.Advice {
	shed := " Do not flush or restart Redis."
	if i.Open() {
		shed = " If the origin struggles, pause batch jobs and shed traffic until the cache has refilled." + shed
	}
	switch {
	case i.Cause == report.CauseFlush:
		return fix(nowPauseWriter, "Find what flushed the cache"+sender(i)+", and keep it from running again, if need be with `ACL SETUSER <user> -flushall -flushdb`.")
	case i.Cause == report.CauseInvalidation:
		return fix(nowPauseWriter, "Pause the job, import or deploy that invalidates these keys"+sender(i)+", or move it to a quiet hour."+shed)
	case i.Cause == report.CauseUnknown:
		return fix(nowFindCause, "Look for a deploy, a job or a crawler that began then, and roll it back or pause it."+shed)
	case i.Open():
		return fix(nowShedLoad, shed[1:])
	}
	return fix(nowFindCause, "Find out from the server's log why it lost its keys, and hold back any further restarts.")
}

func stopLookups(i *report.Incident) report.Advice {
	switch {
	case i.Key != "" || i.DistinctKeys == 1:
		return fix(nowBlockCaller, "Find the link or the client that asks for this id among the 404s in the edge's log, and answer or block it there.")
	case i.FewClients:
		return fix(nowBlockCaller, "See what runs on the few clients that ask. Stop it if it is a job; if they pass requests on, block their caller at the edge.")
	}
	return fix(nowBlockCaller, "Find the caller among the 404s in the edge's log, and block or rate-limit it there. If it began with a deploy, roll back.")
}

func sender(i *report.Incident) string {
	switch i.Trigger.Client {
	case "":
		return ""
	case "unix":
		return " (look on the server's own host)"
	}
	return " (look on " + i.Trigger.Client + ")"
}

// plainNumber writes a whole number as a command takes it.
func plainNumber(f float64) string { return strconv.FormatFloat(math.Ceil(f), 'f', 0, 64) }
