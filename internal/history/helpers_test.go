package history

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/report"
	"github.com/drover/drover/report/advice"
)

const testSecret = "0123456789abcdef"

var noon = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

func optionsFor(folder string) Options {
	return Options{
		Folder: folder, Identity: Identity{"main", []string{"a:6379"}}, Masker: mask.New(mask.Masked, nil, testSecret), Secret: testSecret,
		now: func() time.Time { return noon.Add(time.Hour) },
	}
}

// stepped returns a History whose disk works only when the test calls sync.
func stepped(tb testing.TB, o Options) *History {
	tb.Helper()
	h := newStored(o)
	tb.Cleanup(h.disk.release)
	h.sync()
	return h
}

func (h *History) sync() { h.disk.round(false) }

// restarted ends h as SIGKILL does.
func restarted(tb testing.TB, h *History, o Options) *History {
	tb.Helper()
	h.disk.release()
	return stepped(tb, o)
}

func (h *History) see(incidents ...report.Incident) {
	h.Report(&report.Report{End: noon.Add(time.Minute), Incidents: incidents}, noon.Add(time.Minute))
}

func (h *History) ids(f report.Filter) (ids []string) {
	for _, in := range h.Incidents(f).Incidents {
		ids = append(ids, in.ID)
	}
	return ids
}

func requireWell(tb testing.TB, h *History) {
	tb.Helper()
	if s := h.Status(); s.Problem != "" || s.Notice != "" {
		tb.Fatalf("the status is %+v", s)
	}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// incident returns the nth of a series that begins at noon. Every tenth is critical.
func incident(n int) report.Incident {
	start, random := noon.Add(time.Duration(n)*10*time.Millisecond), rand.New(rand.NewPCG(uint64(n), 1))
	in := report.Incident{
		ID: fmt.Sprintf("%016x", n), Kind: report.Kinds()[n%5], Severity: report.Warning, Cause: report.CauseExpiry, Node: "a:6379",
		Key: fmt.Sprintf("Shop:item%d:%d", n%200, n), Pattern: fmt.Sprintf("Shop:item%d:*", n%200), Query: fmt.Sprintf("SELECT * FROM t%d WHERE id = ?", n%50),
		Start: start, DetectedAt: start, End: start.Add(time.Second), OriginLoads: uint64(n), Clients: []report.Client{{Host: "10.0.0.1", Loads: 7}},
		Timeline: &report.Timeline{Start: start, StepSeconds: 0.1},
	}
	if n%10 == 0 {
		in.Severity = report.Critical
	}
	for range 120 {
		c := in.Timeline
		c.Reads, c.Misses, c.Fills = append(c.Reads, 200+random.Uint32N(50)), append(c.Misses, random.Uint32N(5)), append(c.Fills, random.Uint32N(3))
	}
	in.Advice = advice.For(&in)
	return in
}

func incidents(from, to int) (all []report.Incident) {
	for n := from; n < to; n++ {
		all = append(all, incident(n))
	}
	return all
}
