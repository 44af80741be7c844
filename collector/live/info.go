package live

import (
	"cmp"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
	"github.com/drover/drover/collector/live/plan"
)

// Info is what INFO says of a node.
type Info struct {
	// Load holds the traffic. Its Known is false when INFO is refused.
	plan.Load
	// Server is the product and its version, such as "redis 7.0.15".
	Server string
	// Mode is standalone, cluster or sentinel.
	Mode    string
	Replica bool
	// Primary is the address that a replica follows.
	Primary string
	// ReplicationID is shared by a primary and the replicas that are in step with it.
	ReplicationID string
	RunID         string
	Keys          uint64
	// Replicas counts those that are connected.
	Replicas int
	// MaxMemory is zero when there is no limit.
	UsedMemory, MaxMemory int64
	Evicts                bool

	refusal     error
	tellsMemory bool
	// evictable is the share of the keys that the policy may evict.
	evictable    float64
	largestInput int64
	holds        *collector.Holdings
	scansBySlot  bool
	// total is the node's own count, own is drover's, and theirs is the first without what drover has added to it.
	total, own, theirs counts
	tellsLookups       bool
	cpuSeconds         float64
	at                 time.Time
}

// parseInfo reads a reply to INFO. Rates are measured since last, if that is of the same process,
// and leave out drover's own commands, of which own is the count so far.
func parseInfo(text string, at time.Time, own counts, last Info) Info {
	fields := map[string]string{}
	var databases []collector.Database
	info, expiring := Info{Load: plan.Load{Known: true}, at: at, own: own}, 0.0
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		fields[name] = value
		if keys, ok := strings.CutPrefix(value, "keys="); ok && strings.HasPrefix(name, "db") {
			keys, _, _ = strings.Cut(keys, ",")
			_, expires, _ := strings.Cut(value, "expires=")
			expires, _, _ = strings.Cut(expires, ",")
			db := collector.Database{DB: uint32(number(name[len("db"):])), Keys: uint64(number(keys)), Expiring: uint64(number(expires))}
			if info.Keys, expiring = info.Keys+db.Keys, expiring+float64(db.Expiring); db.Keys > 0 {
				databases = append(databases, db)
			}
		}
	}
	product, version := "redis", fields["redis_version"]
	if valkey := fields["valkey_version"]; valkey != "" {
		product, version = "valkey", valkey
	}
	major, _, _ := strings.Cut(version, ".")
	info.Server, info.PrintsFast = product+" "+version, number(major) >= 8
	info.Mode = fields["redis_mode"] + fields["server_mode"]
	info.RunID, info.ReplicationID = fields["run_id"], fields["master_replid"]
	if info.Replica = fields["role"] == "slave" || fields["role"] == "replica"; info.Replica {
		info.Primary = net.JoinHostPort(fields["master_host"], fields["master_port"])
	}
	info.Clients, info.Replicas = int(number(fields["connected_clients"])), int(number(fields["connected_slaves"]))
	info.UsedMemory, info.MaxMemory = int64(number(fields["used_memory"])), int64(number(fields["maxmemory"]))
	info.UsedMemory -= int64(number(fields["mem_not_counted_for_evict"]))
	info.tellsMemory, info.largestInput = fields["maxmemory"] != "", int64(number(fields["client_recent_max_input_buffer"]))
	switch policy := fields["maxmemory_policy"]; {
	case strings.HasPrefix(policy, "volatile") && info.Keys > 0:
		info.Evicts, info.evictable = true, expiring/float64(info.Keys)
	case policy != "noeviction" && policy != "":
		info.Evicts, info.evictable = true, 1
	}

	if !info.Replica {
		estimateLapsed(databases, expiring, number(fields["expired_stale_perc"])/100)
	}
	info.holds = holdings(fields, databases, info.UsedMemory)
	info.scansBySlot = info.Mode == "cluster" && (number(major) >= 8 || product == "redis" && strings.HasPrefix(version, "7.4."))
	info.measure(fields, last)
	return info
}

func (i *Info) measure(fields map[string]string, last Info) {
	i.total = counts{
		commands: uint64(number(fields["total_commands_processed"])), input: uint64(number(fields["total_net_input_bytes"])),
		lookups: uint64(number(fields["keyspace_hits"]) + number(fields["keyspace_misses"])),
	}
	i.theirs, i.tellsLookups = i.total, fields["keyspace_hits"] != ""
	i.cpuSeconds = number(cmp.Or(fields["used_cpu_sys_main_thread"], fields["used_cpu_sys"])) + number(cmp.Or(fields["used_cpu_user_main_thread"], fields["used_cpu_user"]))
	i.CommandRate, i.InputRate = number(fields["instantaneous_ops_per_sec"]), 1024*number(fields["instantaneous_input_kbps"])
	if seconds := i.at.Sub(last.at).Seconds(); last.Known && last.RunID == i.RunID && seconds > 0 &&
		i.total.commands >= last.total.commands && i.total.input >= last.total.input {
		added := i.total.minus(last.total).minus(i.own.minus(last.own))
		i.theirs = last.theirs.plus(added)
		i.CommandRate, i.InputRate, i.Busy = float64(added.commands)/seconds, float64(added.input)/seconds, (i.cpuSeconds-last.cpuSeconds)/seconds
	}
}

// estimateLapsed goes by the share of expired keys that the node meets as it sweeps. It meets those that it has left alone the
// longest, so the mean is half of that. The share is of all databases together, and stays high for a few seconds after a wave.
func estimateLapsed(databases []collector.Database, allExpiring, met float64) {
	const nearlyAll, mostMet = 0.9, 0.3
	for i, db := range databases {
		if expiring := float64(db.Expiring); expiring >= nearlyAll*allExpiring {
			databases[i].Lapsed = uint64(expiring * min(met, mostMet) / 2)
		}
	}
}

// holdings keeps the largest databases, so that a state stays small.
func holdings(fields map[string]string, databases []collector.Database, used int64) *collector.Holdings {
	const mostDatabases = 128
	if len(databases) > mostDatabases {
		slices.SortStableFunc(databases, func(a, b collector.Database) int { return cmp.Compare(b.Keys, a.Keys) })
		databases = databases[:mostDatabases]
	}
	h := &collector.Holdings{Databases: databases, UsedBytes: uint64(max(used, 0)), MaxBytes: uint64(number(fields["maxmemory"])), Policy: fields["maxmemory_policy"]}
	for _, part := range []string{"used_memory_startup", "used_memory_scripts", "mem_clients_normal", "mem_replication_backlog", "mem_cluster_links"} {
		h.OverheadBytes = min(h.OverheadBytes+uint64(number(fields[part])), h.UsedBytes)
	}
	return h
}

// number returns 0 for a field that the server leaves out.
func number(text string) float64 {
	n, _ := strconv.ParseFloat(text, 64)
	return n
}

// Headroom returns the memory that is left below the limit, and whether there is one.
func (i Info) Headroom() (bytes int64, limited bool) {
	return max(i.MaxMemory-i.UsedMemory, 0), i.MaxMemory > 0
}

// calls are the totals of a reply to INFO commandstats.
type calls struct{ writes, flushes, sizes, ttls, draws uint64 }

// parseCalls returns nil if the node does not tell.
func parseCalls(text string) *calls {
	if !strings.Contains(text, ":calls=") {
		return nil
	}
	var total calls
	for line := range strings.Lines(text) {
		name, stats, _ := strings.Cut(strings.TrimPrefix(line, "cmdstat_"), ":calls=")
		stats, _, _ = strings.Cut(stats, ",")
		switch count := uint64(number(stats)); name {
		case "flushall", "flushdb":
			total.flushes += count
		case "memory|usage", "memory":
			total.sizes += count
		case "pttl":
			total.ttls = count
		case "randomkey":
			total.draws = count
		default:
			if count > 0 && command.Lookup([]byte(name)).MayWrite() {
				total.writes += count
			}
		}
	}
	return &total
}
