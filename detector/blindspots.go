package detector

import (
	"cmp"
	"slices"

	"github.com/drover/drover/collector"
)

type blindSpotList []BlindSpot

func (l *blindSpotList) add(reason, remedy string, kinds ...Kind) {
	for _, kind := range kinds {
		if !slices.ContainsFunc(*l, func(s BlindSpot) bool { return s.Kind == kind && s.Reason == reason }) {
			*l = append(*l, BlindSpot{Kind: kind, Reason: reason, Remedy: remedy})
		}
	}
}

// blindSpots lists, once for each reason, the kinds of incident that could pass unseen.
func (d *Detector) blindSpots() []BlindSpot {
	spots := blindSpotList{}
	for _, s := range d.sources.all {
		switch {
		case s.state.Log:
		case s.state.BesideCapture:
			spots.addBesideCapture(s, d.sources.some(isCapture))
			continue
		case s.state.Capture && s.state.Up:
			spots.addCapture(s, d.sources.some(func(other *collector.SourceState) bool { return other.BesideCapture }))
		default:
			spots.addSource(s)
		}
		isItsPrimary := func(other *collector.SourceState) bool { return !other.Replica && other.Shard == s.state.Shard }
		if s.state.Replica && s.state.Up && !s.state.Cluster && !d.sources.some(isItsPrimary) &&
			!d.sources.some(func(other *collector.SourceState) bool { return !other.Up }) {
			spots.add(s.name+" is a replica, and the reads that its primary serves are not seen.", "Watch the primary as well.", Kinds()...)
		}
		if s.state.Up && !s.state.Cluster && s.state.Replicas > d.watchedReplicas() {
			spots.add(s.name+" has replicas that are not watched, and the reads that they serve are not seen.",
				"If the application reads from them, watch them as well.", HotKey, Penetration)
		}
	}
	if at := d.gaps.heavyAt; at != 0 && at >= d.windowStart {
		spots.add("So many requests were lost that a miss with no fill proves nothing.",
			"Give whatever captures the packets more CPU or a larger buffer.", Penetration)
	}
	if d.log.present && d.sources.onlyLogs() {
		const remedy = "Watch Redis as well."
		spots.add("A database's log shows nothing of the cache itself.", remedy, HotKey, SynchronizedExpiry, Avalanche)
		if !d.log.countsRows && d.log.statements > 0 {
			spots.add("This log does not say how many rows a statement found.", remedy, Penetration)
		}
	}
	if o := d.patterns.overflow; o.total.Reads > o.window.Window().before.Reads {
		spots.add("There are more key patterns than can be kept apart, and the rest share one bucket.",
			"Name the patterns that matter in the configuration file.", SynchronizedExpiry, Penetration)
	}
	return spots
}

func (d *Detector) watchedReplicas() (n int) {
	for _, s := range d.sources.all {
		if s.state.Replica {
			n++
		}
	}
	return n
}

// BlindSpotsOf lists the blind spots that a source in the given state would have.
func BlindSpotsOf(name string, state collector.SourceState) []BlindSpot {
	var spots blindSpotList
	spots.addSource(&source{name: name, state: state})
	return spots
}

func (l *blindSpotList) addSource(source *source) {
	s := &source.state
	if !s.Up {
		l.add(source.name+" is not being watched.", cmp.Or(s.Problem, "drover keeps trying to connect."), Kinds()...)
		return
	}
	notify := cmp.Or(s.Remedy, "Watch the server with --redis.enable-notifications.")
	monitor := cmp.Or(s.MonitorRemedy, "Add MONITOR to the stream.")
	switch {
	case !s.Commands:
		if !s.RanksKeys {
			l.add("Without MONITOR, hits are not seen.", monitor, HotKey)
		}
		l.addNotificationsAlone(s, notify, monitor)
	case s.Sampled && !s.Misses:
		l.add("MONITOR is on only in short windows, and misses are not reported in between.", notify,
			Stampede, SynchronizedExpiry, Penetration, Avalanche)
	case s.Sampled && s.MissesSampled:
		l.add("There are so many misses that they, too, are seen only in windows.",
			"Raise --redis.monitor-budget, or mend what is missing: see the patterns' misses.", Stampede)
	}
	if !s.Misses && s.Commands && !s.Sampled {
		l.add("Misses are not reported, so a lookup of an absent id looks like a hit, unless it stores a null marker.", notify, Penetration)
	}
	if !s.Evictions && s.Commands && !s.Sampled {
		l.add("Evictions are not reported, so an eviction storm may pass unseen. A flush is seen.", notify, Avalanche)
	}
}

func (l *blindSpotList) addNotificationsAlone(s *collector.SourceState, notify, monitor string) {
	if !s.Misses || !s.Writes {
		l.add("Without MONITOR or notifications of misses and writes, no fill is seen.", notify, Stampede, SynchronizedExpiry, Penetration, Avalanche)
		return
	}
	if !s.CountsFlushes && !s.Replica {
		l.add("Without MONITOR or INFO, a flush may pass unseen.", monitor, Avalanche)
	}
	if !s.Evictions {
		l.add("Evictions are not reported, so an eviction storm may pass unseen.", notify, Avalanche)
	}
	if s.MissesSampled {
		l.add("There are so many misses that they are seen only in windows.",
			"Raise --redis.monitor-budget, or mend what is missing: see the patterns' misses.", Stampede)
	}
}

func (l *blindSpotList) addCapture(source *source, serverWatched bool) {
	s := &source.state
	if s.Flaw != "" {
		l.add(s.Flaw, cmp.Or(s.Remedy, "Capture whole packets, in both directions."), Kinds()...)
	}
	if s.Encrypted {
		l.add("Some connections use TLS, and a capture cannot read them.",
			"Capture where the traffic is plain, such as behind a TLS proxy, or watch by MONITOR: give --redis.addr and no capture.", Kinds()...)
	}
	if s.Scripts {
		l.add("A capture shows the keys that a Lua script declares, and not what the script reads or stores.",
			"If scripts read or fill the cache, watch by MONITOR, which shows their commands: give --redis.addr and no capture.",
			Stampede, SynchronizedExpiry, Penetration, Avalanche)
	}
	if !s.Misses {
		l.add("The capture lacks replies, so a lookup of an absent id looks like a hit, unless it stores a null marker.",
			cmp.Or(s.Remedy, "Capture both directions of the traffic."), Penetration)
	}
	if !s.Evictions && !serverWatched {
		l.add("Packets do not show evictions, so an eviction storm may pass unseen. A flush is seen.",
			"Capture with drover run, and add --redis.addr with --redis.enable-notifications.", Avalanche)
	}
}

// addBesideCapture adds what is hidden by a server that has only its expiries and evictions to tell.
func (l *blindSpotList) addBesideCapture(source *source, captured bool) {
	switch s := &source.state; {
	case !captured:
		l.add("The capture that shows the traffic of "+source.name+" has not been heard from.", "See drover's log.", Kinds()...)
	case !s.Up:
		l.add(source.name+" is not being watched, so its evictions are not seen.", cmp.Or(s.Problem, "drover keeps trying to connect."), Avalanche)
	case !s.Evictions && !s.Replica:
		l.add("Evictions are not reported, so an eviction storm may pass unseen. A flush is seen.",
			cmp.Or(s.Remedy, "Watch the server with --redis.enable-notifications."), Avalanche)
	}
}
