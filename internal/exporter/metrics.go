// Package exporter serves a masked report over HTTP, as Prometheus metrics and as JSON.
package exporter

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/drover/drover/report"
)

// These caps keep the number of series fixed whatever the traffic. Many caches each get a share.
const (
	maxPatterns      = 100 // 9 series each, and 5 more with a capture
	maxTopKeys       = 20  // 2 series each, and as many by bandwidth
	maxLastIncidents = 50  // 3 series each
	maxStanding      = 10  // of each kind
	maxForecasts     = 30  // 2 series each
	maxSources       = 40  // 9 series each
	maxShards        = 32  // 2 series each
	maxQueries       = 30  // 4 series each
	maxRules         = 20  // 3 series each

	maxRecentStampedes = 10 // 4 series each
	maxRecentOthers    = 4  // of each kind, 4 series each
)

// metrics builds constant metrics from the latest snapshot, so that keys which left it vanish.
type metrics struct {
	report  func() *report.Report
	age     func() time.Duration
	pageURL string
	kafka   kafkaMetrics
	storage storageMetrics
	packets packetMetrics
	replies replyMetrics
	savings savingMetrics

	incidents, critical, loads, open, blind              metric
	lastInfo, lastLoads, lastStart                       metric
	standing, standingRate                               metric
	recentAt, recentLoads                                metric
	page                                                 metric
	dueIn, dueLoads                                      metric
	keyRate, keyCommands                                 metric
	reads, misses, writes, fills, patternLoads, distinct metric
	ttl                                                  metric
	up, seesMisses, reconnects, role, commandRate        metric
	coverage, missCoverage, cost, costSeconds            metric
	sources, leastCoverage, mostCost, estimated          metric
	shardRate, shardSkew                                 metric
	executions, querySeconds, noRows, queryInfo          metric
	statements, logPartial, logSkew                      metric
	mitigations, mode, reloadFailed                      metric
	breakerOpen, misrouted, stopped                      metric
	commands, events, unparsed, dropped                  metric
}

func newMetrics(r func() *report.Report, age func() time.Duration) *metrics {
	m := &metrics{report: r, age: age, kafka: newKafkaMetrics(), storage: newStorageMetrics(), packets: newPacketMetrics("capture_"), replies: newReplyMetrics(), savings: newSavingMetrics()}

	m.incidents = counter("incidents_total", "Incidents that have opened.", "kind")
	m.critical = counter("critical_incidents_total", "Incidents that have become critical.", "kind")
	m.loads = counter("incident_origin_loads_total", "Origin loads that were part of an incident.", "kind")
	m.open = gauge("open_incidents", "Incidents that still last, without those that are standing.", "kind")
	m.standing = gauge("standing_incidents", "Conditions that are part of the ordinary day.", "kind")
	m.standingRate = gauge("standing_incident_per_second", "The level of one: commands for a hot key, otherwise origin loads.", "kind", "pattern", "key", "node")
	m.blind = gauge("blind", "1 if incidents of this kind may go unseen.", "kind")

	m.lastInfo = gauge("last_incident_info", "The latest incident of a kind in a pattern; always 1.", "kind", "pattern", "key", "severity", "cause", "node", "query")
	m.lastLoads = gauge("last_incident_origin_loads", "Origin loads of the latest incident of a kind in a pattern.", "kind", "pattern", "node")
	m.lastStart = gauge("last_incident_start_timestamp_seconds", "When the latest incident of a kind in a pattern began.", "kind", "pattern", "node")

	m.recentAt = gauge("recent_incident_timestamp_seconds", "When a pattern last had an incident of at least this severity; advances while one lasts.", "kind", "pattern", "min_severity")
	m.recentLoads = gauge("recent_incident_origin_loads", "Origin loads of that incident, with its key, query and first fix.", "kind", "pattern", "min_severity", "key", "query", "fix")
	m.page = gauge("page_info", "The address of the page, for the links in alerts; always 1.", "url")

	m.dueIn = gauge("forecast_due_seconds", "Seconds until a forecast incident is due.", "kind", "pattern", "key", "keyspace")
	m.dueLoads = gauge("forecast_expected_loads", "Origin loads that a forecast incident is expected to cause.", "kind", "pattern", "key", "keyspace")

	m.keyRate = gauge("top_key_commands_per_second", "Recent rate of commands on one of the busiest keys.", "db", "key", "keyspace", "pattern")
	m.keyCommands = gauge("top_key_window_commands", "Commands on one of the busiest keys in the recent window.", "db", "key", "keyspace", "pattern")

	m.reads = counter("pattern_reads_total", "Reads of a pattern's keys.", "pattern")
	m.misses = counter("pattern_misses_total", "Reads that found no key.", "pattern")
	m.writes = counter("pattern_writes_total", "Writes to a pattern's keys.", "pattern")
	m.fills = counter("pattern_fills_total", "Writes that stored the result of an origin load.", "pattern")
	m.patternLoads = counter("pattern_origin_loads_total", "Fills, and misses that reached the origin and found nothing.", "pattern")
	m.distinct = gauge("pattern_distinct_keys", "Estimated number of distinct keys used in the recent window.", "pattern")
	m.ttl = gauge("pattern_ttl_seconds", "The min, mean and max of the TTLs set in the recent window.", "pattern", "stat")

	m.up = sourceUp()
	m.seesMisses = gauge("source_sees_misses", "1 if the source reports reads of absent keys.", "source")
	m.reconnects = counter("source_reconnects_total", "Times that drover attached again after losing the source.", "source")
	m.role = gauge("source_info", "A node's role, and the primary that it is or follows; always 1.", "source", "role", "shard")
	m.commandRate = gauge("source_commands_per_second", "The node's own count of commands a second.", "source")
	m.coverage = gauge("source_coverage_ratio", "Recent share of the time in which the node's commands were seen.", "source")
	m.missCoverage = gauge("source_miss_coverage_ratio", "Recent share of the time in which the node's misses were seen.", "source")
	m.cost = gauge("source_estimated_cost_ratio", "Estimated share of a core that watching has lately cost the node.", "source")
	m.costSeconds = counter("source_estimated_cost_seconds_total", "Estimated CPU time that watching has cost the node.", "source")
	m.sources = gauge("sources", "Sources that are up or down, with those that have no series of their own.", "state")
	m.leastCoverage = gauge("min_coverage_ratio", "The lowest coverage of any source.")
	m.mostCost = gauge("max_estimated_cost_ratio", "The highest estimated cost to any source, as a share of a core.")
	m.estimated = gauge("rates_estimated", "1 if counts and rates in the recent window are scaled up from samples.")
	m.shardRate = gauge("shard_commands_per_second", "Commands a second on a primary of a cluster and its replicas.", "keyspace", "shard")
	m.shardSkew = gauge("shard_skew_ratio", "A shard's command rate over the mean of its cluster's shards.", "keyspace", "shard")

	m.executions = counter("query_executions_total", "Executions of a query in the database's log.", "query")
	m.querySeconds = counter("query_seconds_total", "Time that the database spent on a query, as far as its log says.", "query")
	m.noRows = counter("query_no_rows_total", "Executions of a query that read no row, as far as the log says.", "query")
	m.queryInfo = gauge("query_info", "The pattern that a query loads; always 1.", "query", "pattern")
	m.statements = counter("statements_total", "Executions in the database's log.")
	m.logPartial = gauge("query_log_partial", "1 if the database's log lacks loads that the cache shows.")
	m.logSkew = gauge("query_log_skew_seconds", "How far the log's clock has been found to be ahead of the cache's.")

	m.mitigations = counter("mitigations_total", "Keys that a mitigation was due for, by how it came out.", "action", "result")
	m.mode = gauge("mitigation_mode", "1 for the mode that mitigation is in.", "mode")
	m.reloadFailed = gauge("mitigation_reload_failed", "1 if the last reload of the rules failed, so that older ones hold.")
	m.breakerOpen = gauge("mitigation_breaker_open", "1 while a rule's origin is given a rest after failures.", "rule")
	m.misrouted = gauge("mitigation_origin_misrouted", "1 while a rule's origin does not find ids that are cached.", "rule")
	m.stopped = gauge("mitigation_stopped_actions", "Actions of a rule that were given up because they had no effect.", "rule")

	m.commands = counter("commands_total", "Redis commands seen.")
	m.events = counter("events_total", "Events on keys that reached the detector.")
	m.unparsed = counter("unparsed_total", "Lines of input that could not be read.")
	m.dropped = counter("dropped_total", "Events, keys, patterns and incidents that did not fit in fixed memory.", "what")
	return m
}

func (m *metrics) collect(into families) {
	r, process := m.report(), scrape{into: into}
	m.collectMitigation(process, &r.Mitigation)
	m.kafka.collect(into, &r.Kafka)
	m.storage.collect(process, &r.Storage)
	if m.pageURL != "" {
		process.put(m.page, 1, m.pageURL)
	}
	if r.Caches == nil {
		m.collectIncidents(process, r)
		m.collectTraffic(process, r)
		return
	}
	parts := r.ByCache()
	for _, cache := range r.Caches {
		s, part := scrape{into, cache.Name, len(r.Caches)}, parts[cache.Name]
		m.collectIncidents(s, part)
		// A cache without sources has moved to another process, which speaks for its health.
		if len(part.Sources) > 0 {
			m.collectTraffic(s, part)
		}
	}
	// What belongs to no cache is the trouble of the process as a whole.
	if rest := parts[""]; len(rest.Sources)+len(rest.BlindSpots) > 0 {
		m.collectBlind(process, rest)
		m.collectSources(process, rest.Sources)
	}
}

func (m *metrics) collectIncidents(s scrape, r *report.Report) {
	m.collectKinds(s, r)
	m.collectLastIncidents(s, r)
	m.collectRecent(s, r)
}

func (m *metrics) collectTraffic(s scrape, r *report.Report) {
	m.collectOpen(s, r)
	m.collectStanding(s, r)
	m.collectBlind(s, r)
	m.collectForecasts(s, r)
	m.collectTopKeys(s, r.TopKeys)
	m.collectPatterns(s, r.Patterns)
	m.replies.collect(s, r)
	m.savings.collect(s, r)
	m.collectQueries(s, r)
	m.collectSources(s, r.Sources)
	m.collectExtremes(s, r)
	m.collectShards(s, r.Shards)
	m.collectSelf(s, r)
}

func (m *metrics) collectKinds(s scrape, r *report.Report) {
	for _, kind := range report.Kinds() {
		var total report.KindTotal
		if n := slices.IndexFunc(r.Totals, func(t report.KindTotal) bool { return t.Kind == kind }); n >= 0 {
			total = r.Totals[n]
		}
		s.put(m.incidents, float64(total.Incidents), string(kind))
		s.put(m.critical, float64(total.Critical), string(kind))
		s.put(m.loads, float64(total.OriginLoads), string(kind))
	}
}

func (m *metrics) collectOpen(s scrape, r *report.Report) {
	for _, kind := range report.Kinds() {
		open := 0
		for n := range r.Incidents {
			if i := &r.Incidents[n]; i.Kind == kind && i.Open() && !i.Standing {
				open++
			}
		}
		s.put(m.open, float64(open), string(kind))
	}
}

// collectStanding exports the highest of each kind. No other metric of incidents holds them, as alerts read those.
func (m *metrics) collectStanding(s scrape, r *report.Report) {
	severalNodes := len(r.Nodes()) > 1
	for _, kind := range []report.Kind{report.HotKey, report.Penetration} {
		var all []*report.Incident
		for n := range r.Incidents {
			if i := &r.Incidents[n]; i.Kind == kind && i.Standing && i.Open() {
				all = append(all, i)
			}
		}
		s.put(m.standing, float64(len(all)), string(kind))
		slices.SortStableFunc(all, func(a, b *report.Incident) int { return cmp.Compare(b.NormalRate, a.NormalRate) })
		seen := labelSet{limit: s.share(maxStanding)}
		for _, i := range all {
			node := ""
			if severalNodes {
				node = i.Node
			}
			if seen.admit(node + "\n" + i.Pattern + "\n" + i.Key) {
				s.put(m.standingRate, i.NormalRate, string(kind), i.Pattern, i.Key, node)
			}
		}
	}
}

func (m *metrics) collectBlind(s scrape, r *report.Report) {
	for _, kind := range report.Kinds() {
		s.put(m.blind, oneIf(slices.Contains(r.Unseen(), kind)), string(kind))
	}
}

// collectLastIncidents goes through the kinds in turn, so that a flood of one hides no other.
func (m *metrics) collectLastIncidents(s scrape, r *report.Report) {
	kinds, incidents, severalNodes := report.Kinds(), r.Incidents, len(r.Nodes()) > 1
	for _, kind := range kinds {
		seen := labelSet{limit: s.share(maxLastIncidents / len(kinds))}
		for n := len(incidents) - 1; n >= 0; n-- {
			i, node := &incidents[n], ""
			if severalNodes {
				node = i.Node
			}
			if i.Kind == kind && !i.Standing && !seen.full() && seen.admit(node+"\n"+i.Pattern) {
				s.put(m.lastInfo, 1, string(kind), i.Pattern, i.Key, string(i.Severity), string(i.Cause), node, queryLabel(i.Query))
				s.put(m.lastLoads, float64(i.OriginLoads), string(kind), i.Pattern, node)
				s.put(m.lastStart, float64(i.Start.UnixMilli())/1000, string(kind), i.Pattern, node)
			}
		}
	}
}

// collectForecasts exports the soonest forecast of each subject and, of those, the near and the large.
func (m *metrics) collectForecasts(s scrape, r *report.Report) {
	now := r.End // the server's clock, which may differ from ours
	if m.age != nil {
		now = now.Add(m.age())
	}
	var next []report.Forecast
	seen, keyspaces := map[[4]string]bool{}, keyspacesByNode(r)
	for _, f := range r.Forecasts {
		if labels := [4]string{string(f.Kind), f.Pattern, f.Key, keyspaces[f.Node]}; !seen[labels] {
			next, seen[labels] = append(next, f), true
		}
	}
	slices.SortStableFunc(next, report.ByWeight(r.End))
	for _, f := range next[:min(len(next), s.share(maxForecasts))] {
		s.put(m.dueIn, max(f.DueAt.Sub(now), 0).Seconds(), string(f.Kind), f.Pattern, f.Key, keyspaces[f.Node])
		s.put(m.dueLoads, float64(f.ExpectedLoads), string(f.Kind), f.Pattern, f.Key, keyspaces[f.Node])
	}
}

func (m *metrics) collectTopKeys(s scrape, keys []report.TopKey) {
	seen := labelSet{limit: s.share(maxTopKeys)}
	for _, k := range keys {
		if db := strconv.FormatUint(uint64(k.DB), 10); seen.admit(k.Keyspace + "\n" + db + " " + k.Key) {
			s.put(m.keyRate, k.Rate, db, k.Key, k.Keyspace, k.Pattern)
			s.put(m.keyCommands, float64(k.Count), db, k.Key, k.Keyspace, k.Pattern)
		}
	}
}

func (m *metrics) collectPatterns(s scrape, patterns []report.PatternStats) {
	seen := labelSet{limit: s.share(maxPatterns)}
	for _, p := range patterns {
		if !seen.admit(p.Pattern) {
			continue
		}
		s.put(m.reads, float64(p.Total.Reads), p.Pattern)
		s.put(m.misses, float64(p.Total.Misses), p.Pattern)
		s.put(m.writes, float64(p.Total.Writes), p.Pattern)
		s.put(m.fills, float64(p.Total.Fills), p.Pattern)
		s.put(m.patternLoads, float64(p.Total.OriginLoads), p.Pattern)
		s.put(m.distinct, float64(p.DistinctKeys), p.Pattern)
		if p.TTL.Max > 0 {
			s.put(m.ttl, p.TTL.Min, p.Pattern, "min")
			s.put(m.ttl, p.TTL.Mean, p.Pattern, "mean")
			s.put(m.ttl, p.TTL.Max, p.Pattern, "max")
		}
	}
}

func (m *metrics) collectSelf(s scrape, r *report.Report) {
	s.put(m.estimated, oneIf(r.Estimated))
	s.put(m.commands, float64(r.Commands))
	s.put(m.events, float64(r.Events))
	s.put(m.unparsed, float64(r.Unparsed))
	s.put(m.dropped, float64(r.Dropped.Events), "events")
	s.put(m.dropped, float64(r.Dropped.Keys), "keys")
	s.put(m.dropped, float64(r.Dropped.Patterns), "patterns")
	s.put(m.dropped, float64(r.Dropped.Incidents), "incidents")
}
