package live

import (
	"net"
	"strconv"
	"strings"
	"time"
)

// Info is what INFO says of a node.
type Info struct {
	// Known is false when INFO is refused.
	Known bool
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
	Clients       int
	// Replicas counts those that are connected.
	Replicas int
	// MaxMemory is zero when there is no limit.
	UsedMemory, MaxMemory int64
	Evicts                bool
	// CommandRate and InputRate are the commands and request bytes a second.
	CommandRate, InputRate float64

	major                int
	commands, own, input uint64
	at                   time.Time
}

// parseInfo reads a reply to INFO. Rates are measured since last, if that is of the same process,
// and leave out drover's own commands, of which own is the count so far.
func parseInfo(text string, at time.Time, own uint64, last Info) Info {
	fields := map[string]string{}
	info := Info{Known: true, at: at, own: own}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		fields[name] = value
		if keys, ok := strings.CutPrefix(value, "keys="); ok && strings.HasPrefix(name, "db") {
			keys, _, _ = strings.Cut(keys, ",")
			info.Keys += uint64(number(keys))
		}
	}
	product, version := "redis", fields["redis_version"]
	if valkey := fields["valkey_version"]; valkey != "" {
		product, version = "valkey", valkey
	}
	major, _, _ := strings.Cut(version, ".")
	info.Server, info.major = product+" "+version, int(number(major))
	info.Mode = fields["redis_mode"] + fields["server_mode"]
	info.RunID, info.ReplicationID = fields["run_id"], fields["master_replid"]
	if info.Replica = fields["role"] == "slave" || fields["role"] == "replica"; info.Replica {
		info.Primary = net.JoinHostPort(fields["master_host"], fields["master_port"])
	}
	info.Clients, info.Replicas = int(number(fields["connected_clients"])), int(number(fields["connected_slaves"]))
	info.UsedMemory, info.MaxMemory = int64(number(fields["used_memory"])), int64(number(fields["maxmemory"]))
	info.Evicts = fields["maxmemory_policy"] != "noeviction"

	info.commands, info.input = uint64(number(fields["total_commands_processed"])), uint64(number(fields["total_net_input_bytes"]))
	info.CommandRate, info.InputRate = number(fields["instantaneous_ops_per_sec"]), 1024*number(fields["instantaneous_input_kbps"])
	if seconds := at.Sub(last.at).Seconds(); last.Known && last.RunID == info.RunID && seconds > 0 &&
		info.commands >= last.commands && info.input >= last.input {
		theirs := max(float64(info.commands-last.commands)-float64(own-last.own), 0)
		info.CommandRate, info.InputRate = theirs/seconds, float64(info.input-last.input)/seconds
	}
	return info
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

// countFlushes adds up the calls of FLUSHALL and FLUSHDB in a reply to INFO commandstats.
func countFlushes(text string) (calls uint64) {
	for _, field := range [...]string{"cmdstat_flushall:calls=", "cmdstat_flushdb:calls="} {
		_, rest, _ := strings.Cut(text, field)
		count, _, _ := strings.Cut(rest, ",")
		calls += uint64(number(count))
	}
	return calls
}
