package render

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/drover/drover/report"
	"github.com/drover/drover/report/units"
)

const maxForwarders = 20

func (d *document) kafka(k *report.KafkaReport) {
	table(d, "Kafka", "messages\tsize\tqueued\tdropped\ttopic", k.Topics, len(k.Topics), func(t report.Topic) string {
		return fmt.Sprintf("%s\t%s\t%s\t%s\t%s, for %s%s%s", units.Number(t.Messages), humanize.IBytes(t.Bytes), humanize.IBytes(t.QueuedBytes),
			units.Number(t.Dropped), bare(shortened(t.Name)), t.Role, state(t.Up, t.Problem), skipped(t.Skipped))
	})
	forwarders := firstThose(k.Forwarders, func(f report.Forwarder) bool { return !f.Up })
	table(d, "Forwarders", "lag\tforwarder", forwarders, maxForwarders, func(f report.Forwarder) string {
		return units.Seconds(max(f.LagSeconds, 0)) + "\t" + bare(shortened(f.Name)) + inCache(f.Cache) + state(f.Up, f.Problem)
	})
}

func state(up bool, problem string) (words string) {
	if !up {
		words = ", down"
	}
	if problem != "" {
		words += ": " + problem
	}
	return words
}

func skipped(reasons map[string]uint64) string {
	var counts []string
	for _, reason := range slices.Sorted(maps.Keys(reasons)) {
		if reasons[reason] > 0 {
			counts = append(counts, units.Number(reasons[reason])+" "+strings.ReplaceAll(reason, "_", " "))
		}
	}
	if len(counts) == 0 {
		return ""
	}
	return " (skipped: " + strings.Join(counts, ", ") + ")"
}

// firstThose returns a copy of all with those in front for which first holds.
func firstThose[T any](all []T, first func(T) bool) []T {
	return slices.Concat(only(all, first), slices.DeleteFunc(slices.Clone(all), first))
}

func only[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(v T) bool { return !keep(v) })
}
