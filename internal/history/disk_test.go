package history

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	bolt "go.etcd.io/bbolt"

	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

func contents(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func filled(t *testing.T, o Options, count int) (path string) {
	t.Helper()
	h := stepped(t, o)
	h.see(incidents(0, count)...)
	h.sync()
	requireWell(t, h)
	h.disk.release()
	return h.disk.path
}

func TestADamagedFileIsSetAsideOrStillRight(t *testing.T) {
	t.Parallel()
	sound := filled(t, optionsFor(t.TempDir()), 40)
	whole, page, random := contents(t, sound), os.Getpagesize(), rand.NewChaCha8([32]byte{})
	harms := map[string][]byte{"empty": {}, "text": []byte("not a database"), "zeroed": make([]byte, len(whole)), "cut to its head": whole[:2*page], "cut": whole[:5*page+100]}
	for at := 2 * page; at < len(whole)-growBy; at += page {
		for name, span := range map[string][2]int{"noise": {0, page}, "noise behind the header": {16, page}, "a wrong count": {10, 12}, "a wrong byte": {700, 701}} {
			data := slices.Clone(whole)
			_, _ = random.Read(data[at+span[0] : at+span[1]])
			harms[fmt.Sprint(name, " at ", at)] = data
		}
	}
	setAside := 0
	for name, data := range harms {
		o := optionsFor(t.TempDir())
		path := filepath.Join(o.Folder, filepath.Base(sound))
		must(t, os.WriteFile(path, data, 0o600))
		h, want := stepped(t, o), incidents(0, 41)
		h.see(want[40])
		h.sync()
		if aside, _ := filepath.Glob(path + ".damaged-*"); len(aside) == 1 {
			if setAside, want = setAside+1, want[40:]; !bytes.Equal(contents(t, aside[0]), data) || !strings.Contains(h.Status().Notice, aside[0]) {
				t.Errorf("%s: the file has been changed, or is not named in %q", name, h.Status().Notice)
			}
		}
		slices.Reverse(want)
		if got := h.Incidents(report.Filter{}).Incidents; !reflect.DeepEqual(want, got) || h.Status().Problem != "" {
			t.Errorf("%s: %d incidents, and %+v", name, len(got), h.Status())
		}
		h.disk.release()
	}
	if setAside < len(harms)/2 {
		t.Errorf("only %d of %d files were set aside", setAside, len(harms))
	}
}

func TestHarmToAnOpenFileIsMended(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]func(path string) error{
		"cut":     func(path string) error { return os.Truncate(path, 2*int64(os.Getpagesize())) },
		"removed": func(path string) error { return os.RemoveAll(filepath.Dir(path)) },
	} {
		o := optionsFor(t.TempDir())
		path := filled(t, o, 40)
		h := stepped(t, o)
		must(t, harm(path))
		if in, _ := h.Incident(incident(7).ID); in.Key != incident(7).Key {
			t.Errorf("%s: an incident shows as %+v", name, in)
		}
		h.see(incident(50))
		h.sync()
		if s := h.Status(); s.Problem != "" || s.Notice == "" || !slices.Equal(restarted(t, h, o).ids(report.Filter{}), []string{incident(50).ID}) {
			t.Errorf("%s: the status is %+v", name, s)
		}
	}
}

func TestRequestsGetOutlinesWhileReadsHang(t *testing.T) {
	t.Parallel()
	o := optionsFor(t.TempDir())
	filled(t, o, 3)
	h := stepped(t, o)
	for range maxReaders {
		h.disk.readers <- struct{}{}
	}
	want := incident(2)
	if in, _ := h.Incident(want.ID); in.Key != want.Key || !in.End.Equal(want.End) || in.Timeline != nil || h.Status().Problem == "" {
		t.Errorf("there are %+v and %+v", in, h.Status())
	}
	if h.Incident(want.ID); h.disk.overdue.Load() != 1 {
		t.Error("a second request has waited too")
	}
	for range maxReaders {
		<-h.disk.readers
	}
	testenv.Eventually(t, time.Minute, "the disk to be used again", func() bool { return h.Status().Problem == "" })
	if in, _ := h.Incident(want.ID); in.Timeline == nil {
		t.Errorf("there is only %+v", in)
	}
}

func TestTheStartWaitsForADiskThatGetsOn(t *testing.T) {
	t.Parallel()
	o := optionsFor(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		for _, c := range []struct{ step, want time.Duration }{{time.Second, 6 * time.Second}, {2 * time.Second, slowStart}, {time.Minute, StartPatience}} {
			d, began := newStored(o).disk, time.Now()
			go func() {
				for range 6 {
					d.step()
					time.Sleep(c.step)
				}
				d.recalled <- nil
			}()
			if must(t, d.awaitRecall()); time.Since(began).Truncate(time.Second) != c.want {
				t.Errorf("with steps of %v it has waited %v", c.step, time.Since(began))
			}
			time.Sleep(time.Hour)
		}
	})
}

func TestALaterFormatIsLeftAlone(t *testing.T) {
	t.Parallel()
	o := optionsFor(t.TempDir())
	path := filled(t, o, 3)
	f, err := openFile(path, false, 0)
	must(t, err)
	must(t, f.update(func(tx *bolt.Tx) error { return tx.Bucket([]byte(metaBucket)).Put([]byte(formatKey), []byte("2")) }))
	f.close()
	before, h := contents(t, path), stepped(t, o)
	h.see(incident(9))
	h.sync()
	if s := h.Status(); !strings.Contains(s.Problem, "later release") || s.Incidents != 1 || !bytes.Equal(before, contents(t, path)) {
		t.Errorf("the status is %+v, or the file has changed", s)
	}
}

func TestASecondDroverRefusesOrWaitsItsTurn(t *testing.T) {
	t.Parallel()
	o := optionsFor(t.TempDir())
	first := stepped(t, o)
	first.Report(&report.Report{End: noon, OriginLoads: 5, Incidents: incidents(0, 1)}, noon)
	first.sync()
	second := stepped(t, o)
	second.Report(&report.Report{End: noon.Add(time.Second), OriginLoads: 2, Incidents: incidents(1, 2)}, noon.Add(time.Second))
	if o.Exclusive = true; !strings.Contains(second.Status().Problem, ErrInUse.Error()) {
		t.Errorf("the second says %+v", second.Status())
	}
	if _, err := Open(o); !errors.Is(err, ErrInUse) {
		t.Errorf("the third says %v", err)
	}
	first.disk.release()
	second.sync()
	requireWell(t, second)
	h := restarted(t, second, o)
	if loads := h.Loads("", noon, noon.Add(time.Minute), time.Minute); h.Status().Incidents != 2 || loads[0].Loads != 7 {
		t.Errorf("there are %+v and %+v", h.Status(), loads)
	}
}

func TestHistoryFollowsTheNameAndTheAddresses(t *testing.T) {
	t.Parallel()
	o := optionsFor(t.TempDir())
	filled(t, o, 3)
	for _, c := range []struct {
		Identity
		want uint64
	}{
		{Identity{"other", []string{"a:6379"}}, 0},
		{Identity{"main", []string{"z:6379"}}, 0},
		{Identity{"main", []string{"b:6379", "a:6379"}}, 3},
		{Identity{"main", []string{"b:6379", "c:6379"}}, 3},
		{Identity{"main", []string{"a:6379"}}, 3},
	} {
		o.Identity = c.Identity
		h := stepped(t, o)
		if h.disk.release(); h.Status().Incidents != c.want {
			t.Errorf("%v has %+v, want %d incidents", c.Identity, h.Status(), c.want)
		}
	}
}

func TestTheFileStaysUnderItsLimit(t *testing.T) {
	t.Parallel()
	o := optionsFor(t.TempDir())
	filled(t, o, 1000)
	o.MaxBytes = LeastMaxBytes
	h := stepped(t, o)
	for n := 1000; n < 1400; n += 100 {
		h.see(incidents(n, n+100)...)
		h.sync()
		if requireWell(t, h); h.Status().Bytes > LeastMaxBytes {
			t.Fatalf("the status is %+v", h.Status())
		}
	}
	h.sync() // the room that the last write took is made up for in the next round
	s, h := h.Status(), restarted(t, h, o)
	_, hasNewest := h.Incident(incident(1399).ID)
	if critical := h.Incidents(report.Filter{Severity: report.Critical}).Total; critical != 140 || !hasNewest || s.Incidents+s.Dropped != 1400 || h.Status().Incidents != s.Incidents {
		t.Errorf("%d critical incidents are left, with %+v and then %+v", critical, s, h.Status())
	}
}

func TestNothingIsWrittenWhileNothingChanges(t *testing.T) {
	t.Parallel()
	h, r := stepped(t, optionsFor(t.TempDir())), &report.Report{Incidents: incidents(0, 3), Sources: []report.Source{{Up: true}}, OriginLoads: 4}
	r.Incidents[1].ID, r.Incidents[1].Start = r.Incidents[2].ID, r.Incidents[2].Start
	h.Report(r, noon)
	h.sync()
	before := contents(t, h.disk.path)
	r.Incidents[0].Timeline = nil
	h.Report(r, noon.Add(30*time.Second))
	if h.sync(); !bytes.Equal(before, contents(t, h.disk.path)) {
		t.Error("the file has changed")
	}
}

func TestAStandingConditionIsWrittenOnceAMinute(t *testing.T) {
	t.Parallel()
	h, in := stepped(t, optionsFor(t.TempDir())), incident(1)
	in.Standing, in.End = true, time.Time{}
	var written []int
	for second := 0; second <= 130; second += 10 {
		before := contents(t, h.disk.path)
		if in.Reads++; second == 130 {
			in.End = noon.Add(130 * time.Second)
		}
		h.Report(&report.Report{End: noon.Add(time.Duration(second) * time.Second), Incidents: []report.Incident{in}}, noon)
		if h.sync(); !bytes.Equal(before, contents(t, h.disk.path)) {
			written = append(written, second)
		}
	}
	if !slices.Equal(written, []int{0, 70, 130}) {
		t.Errorf("it was written at %v", written)
	}
}

func TestStricterMaskingReachesWhatIsStored(t *testing.T) {
	t.Parallel()
	const key, person = "user:ann.lee@example.com:\\cart\xff", "ann.lee"
	whole := []mask.NamedPattern{{Match: "user:*", Name: "users", WholeKeys: true}}
	for name, maskers := range map[string][2]*mask.Masker{
		"full to masked":     {mask.New(mask.Full, nil, testSecret), mask.New(mask.Masked, nil, testSecret)},
		"whole keys no more": {mask.New(mask.Masked, whole, testSecret), mask.New(mask.Masked, nil, testSecret)},
		"full to patterns":   {mask.New(mask.Full, nil, testSecret), mask.New(mask.Patterns, nil, testSecret)},
	} {
		raw, action, o := incident(1), report.Mitigation{At: noon, Key: key}, optionsFor(t.TempDir())
		raw.Key, raw.Trigger.Key, raw.AlsoKeys, raw.Slot, raw.Repeat.PreviousID = key, key, []string{key}, new(7), "0123456789abcdef"
		o.Masker = maskers[0]
		h := stepped(t, o)
		h.Mitigation(o.Masker.Mitigation(action))
		h.see(o.Masker.Incident(raw))
		if h.sync(); !bytes.Contains(contents(t, h.disk.path), []byte(person)) {
			t.Fatalf("%s: the key was never stored", name)
		}
		o.Masker = maskers[1]
		h = restarted(t, h, o)
		requireWell(t, h)
		if diff := cmp.Diff([]report.Incident{o.Masker.Incident(raw)}, h.Incidents(report.Filter{}).Incidents); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
		actions := h.Mitigations(noon, noon, 1)
		if actions[0] != o.Masker.Mitigation(action) || h.Incidents(report.Filter{Search: person}).Total > 0 || bytes.Contains(contents(t, h.disk.path), []byte(person)) {
			t.Errorf("%s: the key is still in the file, or in %+v", name, actions)
		}
	}
}
