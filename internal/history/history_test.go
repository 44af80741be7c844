package history

import (
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/report"
)

func TestFiltersChooseTheSameBeforeAndAfterARestart(t *testing.T) {
	t.Parallel()
	all := incidents(0, 20)
	all[3].Cache, all[4].Standing, all[5].AlsoKeys, all[6].End = "eu", true, []string{"Ärger:1"}, noon.Add(time.Minute)
	o := optionsFor(t.TempDir())
	h := stepped(t, o)
	h.see(all...)
	for range 2 {
		for _, c := range []struct {
			filter report.Filter
			want   []int
		}{
			{report.Filter{Kind: report.Stampede}, []int{16, 11, 6, 1}},
			{report.Filter{Severity: report.Critical}, []int{10, 0}},
			{report.Filter{Pattern: "Shop:item1:*"}, []int{1}},
			{report.Filter{Cache: "eu"}, []int{3}},
			{report.Filter{Standing: new(true)}, []int{4}},
			{report.Filter{Search: "sHOP:ITEM12:12"}, []int{12}},
			{report.Filter{Search: "from T7 "}, []int{7}},
			{report.Filter{Search: "item9:*"}, []int{9}},
			{report.Filter{Search: "äRGER"}, []int{5}},
			{report.Filter{Search: "item1", Kind: report.HotKey}, []int{15, 10}},
			{report.Filter{Since: all[18].End}, []int{19, 18, 6}},
			{report.Filter{Until: all[1].Start}, []int{1, 0}},
			{report.Filter{Search: "absent"}, nil},
		} {
			want := report.IncidentPage{Total: len(c.want), Incidents: []report.Incident{}}
			for _, n := range c.want {
				want.Incidents = append(want.Incidents, all[n])
			}
			if diff := cmp.Diff(want, h.Incidents(c.filter)); diff != "" {
				t.Errorf("%+v (-want +got):\n%s", c.filter, diff)
			}
		}
		totals := h.Totals(report.Filter{Kind: report.Stampede})
		if totals[0] != (report.KindTotal{Kind: report.HotKey, Incidents: 4, Critical: 2, OriginLoads: 30}) || totals[4].Incidents != 3 {
			t.Errorf("the totals are %+v", totals)
		}
		h.sync()
		h = restarted(t, h, o)
	}
}

func TestPagesAreStableWhileIncidentsArrive(t *testing.T) {
	t.Parallel()
	h, all := NewMemory(), incidents(0, 25)
	h.now = func() time.Time { return noon }
	for i := range all {
		all[i].Start = noon // so that only the ids tell them apart
	}
	h.see(all...)
	want, f := h.ids(report.Filter{}), report.Filter{Limit: 5}
	var got []string
	for n := 100; n == 100 || f.After != ""; n++ {
		got, f.After = append(got, h.ids(f)...), h.Incidents(f).Next
		h.see(incident(n))
	}
	if len(got) != 25 || !slices.Equal(got, want) {
		t.Errorf("the pages hold %v, want %v", got, want)
	}
}

func TestAnIncidentIsFollowedThroughItsLife(t *testing.T) {
	t.Parallel()
	o, closed := optionsFor(t.TempDir()), incident(1)
	h, open := stepped(t, o), closed
	open.End, open.CurrentRate = time.Time{}, 40
	expect := func(when string, want report.Incident) {
		t.Helper()
		for range 2 {
			got, _ := h.Incident(want.ID)
			if diff := cmp.Diff(want, got); diff != "" || h.Status().Incidents != 1 {
				t.Fatalf("%s (-want +got):\n%s", when, diff)
			}
			h.sync()
		}
	}
	h.see(open)
	expect("open", open)

	h = restarted(t, h, o)
	cut := closed
	cut.End = noon.Add(time.Minute)
	expect("after SIGKILL", cut)

	h.see(open)
	expect("going on", open)

	h.Announce(closed)
	h.see(open)
	expect("with a report from before its end", closed)

	closed.DatabaseLoads = 9
	bare := closed
	bare.Timeline = nil
	h.see(bare)
	expect("amended, with no chart", closed)
	h = restarted(t, h, o)
	expect("at last", closed)
}

func TestIncidentsBetweenTwoReportsAreKeptOrCounted(t *testing.T) {
	t.Parallel()
	h := NewMemory()
	h.now = func() time.Time { return noon }
	for n := range 2 * (maxQueued + 3) {
		if h.Announce(report.Incident{ID: string(rune(n + 1)), Start: noon, End: noon}); n%(maxQueued+3) == maxQueued+2 {
			h.see()
		}
	}
	if s := h.Status(); s.Incidents > maxUnwritten || s.Incidents < maxUnwritten*9/10 || s.Incidents+s.Dropped != 2*(maxQueued+3) {
		t.Errorf("the status is %+v", s)
	}
}

func TestLoadsAreCountedOnceForEachMinute(t *testing.T) {
	t.Parallel()
	o := optionsFor(t.TempDir())
	h := stepped(t, o)
	tell := func(second int, eu, us uint64) {
		at := noon.Add(time.Duration(second) * time.Second)
		h.Report(&report.Report{
			Caches:  []report.Cache{{Name: "eu", End: at, OriginLoads: eu}, {Name: "us", End: at, OriginLoads: us}},
			Sources: []report.Source{{Cache: "eu", Up: true}},
		}, at)
	}
	tell(1, 10, 100)
	tell(30, 15, 100)
	tell(61, 4, 100) // it has fallen
	tell(70, 6, 300)
	h.sync()
	h = restarted(t, h, o)
	tell(80, 3, 0)
	tell(185, 3, 0)
	h.see(incident(10), incident(11))
	h.sync()
	h = restarted(t, h, o)

	want := []report.LoadStep{
		{Start: noon, Loads: 15, Watched: true}, {Start: noon.Add(time.Minute), Loads: 5, Watched: true},
		{Start: noon.Add(2 * time.Minute)}, {Start: noon.Add(3 * time.Minute), Watched: true},
	}
	if diff := cmp.Diff(want, h.Loads("eu", noon, noon.Add(4*time.Minute), time.Minute)); diff != "" {
		t.Errorf("one cache (-want +got):\n%s", diff)
	}
	want = []report.LoadStep{{Start: noon, Loads: 320, Watched: true, Incidents: 2, Critical: 1}}
	if diff := cmp.Diff(want, h.Loads("", noon, noon.Add(time.Hour), time.Hour)); diff != "" {
		t.Errorf("all caches (-want +got):\n%s", diff)
	}
}

func TestRetentionDeletesAllKinds(t *testing.T) {
	t.Parallel()
	o := optionsFor(t.TempDir())
	h, late := stepped(t, o), incident(2)
	late.End = noon.Add(24 * time.Hour)
	h.Mitigation(report.Mitigation{At: noon})
	h.Mitigation(report.Mitigation{At: late.End})
	h.Report(&report.Report{End: noon, OriginLoads: 5, Incidents: []report.Incident{incident(1), late}}, noon)
	h.sync()
	then := o
	then.now = func() time.Time { return noon.Add(DefaultRetention + 2*time.Hour) }
	h = restarted(t, restarted(t, h, then), o) // by the earlier clock, all that is still in the file would show
	actions, loads := h.Mitigations(time.Time{}, time.Time{}, 0), h.Loads("", noon, noon.Add(time.Hour), time.Hour)
	if ids := h.ids(report.Filter{}); !slices.Equal(ids, []string{late.ID}) || len(actions) != 1 || loads[0].Watched || h.Status().Dropped > 0 {
		t.Errorf("there are %v, %+v and %+v", ids, actions, loads)
	}
}

func TestLongNamesAreBounded(t *testing.T) {
	t.Parallel()
	h, key := NewMemory(), strings.Repeat("k", 1<<16)
	h.now = func() time.Time { return noon }
	for n := range 400 {
		h.see(report.Incident{ID: string(rune(n + 1)), Key: key, Start: noon, End: noon})
	}
	if s := h.Status(); h.index.nameBytes > maxNameBytes || s.Incidents < 200 || s.Incidents+s.Dropped != 400 {
		t.Errorf("%d bytes of names, and %+v", h.index.nameBytes, s)
	}
}

// BenchmarkFullHistory measures a restart and the requests with 100,000 incidents, each with its own key and chart.
func BenchmarkFullHistory(b *testing.B) {
	o := optionsFor(b.TempDir())
	h := stepped(b, o)
	for n := 0; n < 100_000; n += 2000 {
		h.see(incidents(n, n+2000)...)
		h.sync()
	}
	b.Run("restart", func(b *testing.B) {
		first := heapInUse() // its cleanup keeps it
		for b.Loop() {
			h.disk.release()
			h = newStored(o)
			h.sync()
		}
		b.ReportMetric(float64(h.Status().Bytes)/1e6, "file-MB")
		b.ReportMetric((heapInUse()-first)/1e6, "heap-MB")
	})
	defer h.disk.release()
	if s := h.Status(); s.Incidents != 100_000 || s.Problem != "" {
		b.Fatalf("the status is %+v", s)
	}
	for name, f := range map[string]report.Filter{
		"all": {}, "kind": {Kind: report.Stampede}, "pattern": {Pattern: "Shop:item7:*"}, "search": {Search: "item7:99"},
		"span": {Since: noon.Add(time.Minute), Until: noon.Add(10 * time.Minute)}, "page of 500": {Limit: 500},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				h.Incidents(f)
			}
		})
	}
	b.Run("totals", func(b *testing.B) {
		for b.Loop() {
			h.Totals(report.Filter{})
		}
	})
	b.Run("loads", func(b *testing.B) {
		for b.Loop() {
			h.Loads("", noon, noon.Add(7*24*time.Hour), time.Hour)
		}
	})
}

func heapInUse() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
