package detector

import (
	"cmp"
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/internal/judge"
	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
)

type blindSpotList []report.BlindSpot

// everything stands for a source that shows nothing, which blinds every kind whatever it needs.
const everything judge.Needs = 0

// add lists the kinds that need some evidence which is lacking.
func (l *blindSpotList) add(reason, remedy string, lacking judge.Needs) {
	for _, kind := range kinds {
		listed := slices.ContainsFunc(*l, func(s report.BlindSpot) bool { return s.Kind == kind.Name && s.Reason == reason })
		if !listed && (lacking == everything || kind.Needs&lacking != 0) {
			*l = append(*l, report.BlindSpot{Kind: kind.Name, Reason: reason, Remedy: remedy})
		}
	}
}

// blindSpots lists, once for each reason, the kinds of incident that could pass unseen.
func (d *Detector) blindSpots() []report.BlindSpot {
	spots, sources := blindSpotList{}, &d.model.Sources
	for name, s := range sources.All {
		switch {
		case s.Log:
		case s.BesideCapture:
			spots.addBesideCapture(name, s, sources.Capture())
			continue
		case s.Capture && s.Up:
			spots.addCapture(s, sources.Any(func(other *collector.SourceState) bool { return other.BesideCapture }))
		default:
			spots.addSource(name, s)
		}
		if s.Up && !s.Cluster {
			spots.addReplication(name, s, sources)
		}
	}
	d.addKeySample(&spots)
	if d.model.LostTooMuch() {
		spots.add("So many requests were lost that a miss with no fill proves nothing.",
			"Give whatever captures the packets more CPU or a larger buffer.", judge.Outcomes)
	}
	if d.sql.Alone() {
		const remedy = "Watch Redis as well."
		spots.add("A database's log shows nothing of the cache itself.", remedy, judge.CacheItself)
		if d.sql.LacksRowCounts() {
			spots.add("This log does not say how many rows a statement found.", remedy, judge.RowCounts)
		}
		if d.sql.LacksConnections() {
			spots.add("This log does not say which connection ran a statement.", "Add %p to log_line_prefix.", judge.Connections)
		}
	}
	if d.model.Overflows() {
		spots.add("There are more key patterns than can be kept apart, and the rest share one bucket.",
			"Name the patterns that matter in the configuration file.", judge.Patterns)
	}
	return spots
}

// firstDraws is how long a server may take to give its first sampled keys.
const firstDraws = 20 * time.Second

// addKeySample adds the live servers whose keys are not sampled.
func (d *Detector) addKeySample(l *blindSpotList) {
	m := d.model
	add := func(reason, remedy string) {
		spot := report.BlindSpot{Kind: report.SynchronizedExpiry, Remedy: remedy, ForecastOnly: true}
		if spot.Reason = reason + ", so what is stored is not fully known, and waves of older keys may get no forecast."; !slices.Contains(*l, spot) {
			*l = append(*l, spot)
		}
	}
	for name, s := range m.Sources.All {
		if s.Up && s.KeySampleRemedy != "" {
			add("The keys of "+name+" cannot be sampled in full", s.KeySampleRemedy)
		}
	}
	unsampled := m.Sources.Any(func(s *collector.SourceState) bool { return s.Live && s.Up && !s.Log })
	explained := m.Sources.Any(func(s *collector.SourceState) bool { return s.KeySampleRemedy != "" })
	empty := d.stored.HeldKeys() == 0 && m.Sources.Any(func(s *collector.SourceState) bool { return s.Holds != nil })
	if unsampled && !explained && !empty && !d.stored.Begun() && m.Now.Sub(max(m.Since, d.stored.EmptyAt())) > firstDraws {
		add("No sample of the server's keys has come", "Give the server with --redis.addr, and check it with drover doctor. A forwarder must be of this version too.")
	}
}

func (l *blindSpotList) addReplication(name string, s *collector.SourceState, sources *model.Sources) {
	mayBeItsPrimary := func(other *collector.SourceState) bool { return !other.Replica && other.Shard == s.Shard || !other.Up }
	if s.Replica && !sources.Any(mayBeItsPrimary) {
		l.add(name+" is a replica, and the reads that its primary serves are not seen.", "Watch the primary as well.", everything)
	}
	watched := 0
	for _, other := range sources.All {
		if other.Replica {
			watched++
		}
	}
	if s.Replicas > watched {
		l.add(name+" has replicas that are not watched, and the reads that they serve are not seen.",
			"If the application reads from them, watch them as well.", judge.AllReaders)
	}
}

// BlindSpotsOf lists the blind spots that a source in the given state would have.
func BlindSpotsOf(name string, state collector.SourceState) []report.BlindSpot {
	var spots blindSpotList
	spots.addSource(name, &state)
	return spots
}

func (l *blindSpotList) addSource(name string, s *collector.SourceState) {
	if !s.Up {
		l.add(name+" is not being watched.", cmp.Or(s.Problem, "drover keeps trying to connect."), everything)
		return
	}
	notify := cmp.Or(s.Remedy, "Watch the server with --redis.enable-notifications.")
	monitor := cmp.Or(s.MonitorRemedy, "Add MONITOR to the stream.")
	switch {
	case !s.Commands:
		if !s.RanksKeys {
			l.add("Without MONITOR, hits are not seen.", monitor, judge.Hits)
		}
		l.addNotificationsAlone(s, notify, monitor)
	case s.Sampled && !s.Misses:
		l.add("MONITOR is on only in short windows, and misses are not reported in between.", notify,
			judge.Fills)
	case s.Sampled && s.MissesSampled:
		l.add("There are so many misses that they, too, are seen only in windows.",
			"Raise --redis.monitor-budget, or mend what is missing: see the patterns' misses.", judge.EveryMiss)
	}
	if !s.Misses && s.Commands && !s.Sampled {
		l.add("Misses are not reported, so a lookup of an absent id looks like a hit, unless it stores a null marker.", notify, judge.Outcomes)
	}
	if !s.Evictions && s.Commands && !s.Sampled {
		l.add("Evictions are not reported, so an eviction storm may pass unseen. A flush is seen.", notify, judge.Evictions)
	}
}

func (l *blindSpotList) addNotificationsAlone(s *collector.SourceState, notify, monitor string) {
	if !s.Misses || !s.Writes {
		l.add("Without MONITOR or notifications of misses and writes, no fill is seen.", notify, judge.Fills)
		return
	}
	if !s.CountsFlushes && !s.Replica {
		l.add("Without MONITOR or INFO, a flush may pass unseen.", monitor, judge.Flushes)
	}
	if !s.Evictions {
		l.add("Evictions are not reported, so an eviction storm may pass unseen.", notify, judge.Evictions)
	}
	if s.MissesSampled {
		l.add("There are so many misses that they are seen only in windows.",
			"Raise --redis.monitor-budget, or mend what is missing: see the patterns' misses.", judge.EveryMiss)
	}
}

func (l *blindSpotList) addCapture(s *collector.SourceState, serverWatched bool) {
	if s.Flaw != "" {
		l.add(s.Flaw, cmp.Or(s.Remedy, "Capture whole packets, in both directions."), everything)
	}
	if s.Encrypted {
		l.add("Some connections use TLS, and a capture cannot read them.",
			"Capture where the traffic is plain, such as behind a TLS proxy, or watch by MONITOR: give --redis.addr and no capture.", everything)
	}
	if s.Scripts {
		l.add("A capture shows the keys that a Lua script declares, and not what the script reads or stores.",
			"If scripts read or fill the cache, watch by MONITOR, which shows their commands: give --redis.addr and no capture.",
			judge.Fills)
	}
	if !s.Misses {
		l.add("The capture lacks replies, so a lookup of an absent id looks like a hit, unless it stores a null marker.",
			cmp.Or(s.Remedy, "Capture both directions of the traffic."), judge.Outcomes)
	}
	if !s.Evictions && !serverWatched {
		l.add("Packets do not show evictions, so an eviction storm may pass unseen. A flush is seen.",
			"Capture with drover run, and add --redis.addr with --redis.enable-notifications.", judge.Evictions)
	}
}

// addBesideCapture adds what is hidden by a server that has only its expiries and evictions to tell.
func (l *blindSpotList) addBesideCapture(name string, s *collector.SourceState, captured bool) {
	switch {
	case !captured:
		l.add("The capture that shows the traffic of "+name+" has not been heard from.", "See drover's log.", everything)
	case !s.Up:
		l.add(name+" is not being watched, so its evictions are not seen.", cmp.Or(s.Problem, "drover keeps trying to connect."), judge.Evictions)
	case !s.Evictions && !s.Replica:
		l.add("Evictions are not reported, so an eviction storm may pass unseen. A flush is seen.",
			cmp.Or(s.Remedy, "Watch the server with --redis.enable-notifications."), judge.Evictions)
	}
}
