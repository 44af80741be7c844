package exporter

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/report"
)

// wasteful has more of everything about savings than is exported. Its last pattern has the most loads, and its first the most memory.
func wasteful() *report.Report {
	r := &report.Report{WindowStart: time.Unix(0, 0), End: time.Unix(100, 0)}
	for n := range uint64(200) {
		name := fmt.Sprint("p", n, ":*")
		p := report.PatternStats{
			Pattern: name, OriginSeconds: 25, Stored: &report.Stored{Keys: 9, Bytes: 1000 - n, KeysWithoutTTL: 2, BytesWithoutTTL: 30},
			Traffic: report.Traffic{OriginLoads: 9}, Total: report.Traffic{OriginLoads: n, LoadsByCause: report.Causes{Expiry: n}},
		}
		for _, factor := range []float64{0.25, 0.5, 2, 4} {
			p.TTLOptions = append(p.TTLOptions, report.TTLOption{TTLSeconds: 317 * factor, OriginLoads: uint64(400 / factor), Bytes: 70})
			r.MemoryOptions = append(r.MemoryOptions, report.MemoryOption{Keyspace: name, Bytes: uint64(999_999 * factor), MissRatio: 0.1, Current: factor == 0.5})
		}
		r.Patterns = append(r.Patterns, p)
		r.BigKeys = append(r.BigKeys, report.BigKey{Key: fmt.Sprint("k", n), Pattern: name, Bytes: 2e6, Rate: 55e6})
		r.Findings = append(r.Findings, report.Finding{
			Kind: report.LongerTTL, Fix: "longer_ttl", Pattern: name, Saving: report.Saving{OriginSecondsPerMinute: 30, LoadsPerMinute: 600},
		})
	}
	return r
}

func TestSavingsAreBoundedAndHaveLastingLabels(t *testing.T) {
	body, none := scraped(handler(t, wasteful())), wasteful()
	const finding = `{fix="longer_ttl",keyspace="",kind="longer_ttl",pattern="p1:*",query=""} `
	wantSeries(t, body, `drover_findings{kind="longer_ttl"} 200`, `drover_findings{kind="big_key"} 0`,
		"drover_finding_rank"+finding+"2", "drover_finding_saved_origin_seconds_per_second"+finding+"0.5", "drover_finding_saved_origin_loads_per_second"+finding+"10",
		`drover_pattern_loads_by_cause_total{cause="expiry",pattern="p199:*"} 199`, `drover_pattern_loads_by_cause_total{cause="absent",pattern="p199:*"} 0`,
		`drover_pattern_origin_seconds_per_second{pattern="p199:*"} 0.25`, `drover_pattern_stored_bytes{pattern="p0:*"} 1000`,
		`drover_big_key_bytes_per_second{db="0",key="k0",keyspace="",pattern="p0:*"} 5.5e+07`,
		`drover_ttl_option_origin_loads_per_second{factor="0.25",pattern="p199:*"} 16`, `drover_memory_option_miss_ratio{factor="4",keyspace="p0:*"} 0.1`)
	if strings.Contains(body, "drover_finding_saved_memory_bytes") {
		t.Error("a saving of zero is exported")
	}
	none.Findings, none.BigKeys, none.MemoryOptions = nil, nil, nil
	for n, p := range none.Patterns {
		none.Patterns[n] = report.PatternStats{Pattern: p.Pattern}
	}
	if added := strings.Count(body, "\ndrover_") - strings.Count(scraped(handler(t, none)), "\ndrover_"); added > 310 {
		t.Errorf("savings add %d series", added)
	}
	wantCleanAndDocumented(t, body)
}

func TestSavingsMakeNoNewSeriesFromScrapeToScrape(t *testing.T) {
	for used := uint64(3900); used < 4200; used += 37 {
		r := &report.Report{BigKeys: []report.BigKey{{Key: fmt.Sprint("written once ", used), Bytes: 20e3, Rate: 300}}}
		for _, bytes := range []uint64{1800, 2050, used, 4400, 8000} {
			r.MemoryOptions = append(r.MemoryOptions, report.MemoryOption{Bytes: bytes, Current: bytes == used})
		}
		body := scraped(handler(t, r))
		wantSeries(t, body, `drover_memory_option_bytes{factor="0.5",keyspace=""} 2050`, fmt.Sprint(`drover_memory_option_bytes{factor="1",keyspace=""} `, used),
			`drover_memory_option_bytes{factor="2",keyspace=""} 8000`)
		if strings.Contains(body, "written once") {
			t.Error("a big key that moves little is exported")
		}
	}
}

func TestStoredKeysAreExportedWithoutTheirSizes(t *testing.T) {
	body := scraped(handler(t, &report.Report{Patterns: []report.PatternStats{{Pattern: "p:*", Stored: &report.Stored{Keys: 9}}}}))
	if wantSeries(t, body, `drover_pattern_stored_keys{pattern="p:*"} 9`); strings.Contains(body, "drover_pattern_stored_bytes") {
		t.Error("an unknown size is exported")
	}
}
