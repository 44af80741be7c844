//go:build unix

package history

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

func TestFilesArePrivate(t *testing.T) {
	t.Parallel()
	o := optionsFor(filepath.Join(t.TempDir(), "new"))
	for path, want := range map[string]os.FileMode{filled(t, o, 1): 0o600, filepath.Join(o.Folder, "lock"): 0o600, o.Folder: 0o700} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: %v, %v", path, info, err)
		}
	}
}

func TestAPipeInPlaceOfTheFileIsPassedOverUntilItGoes(t *testing.T) {
	t.Parallel()
	o := optionsFor(t.TempDir())
	path := o.Identity.fileIn(o.Folder)
	must(t, syscall.Mkfifo(path, 0o600))
	h := stepped(t, o)
	h.see(incident(1))
	if h.sync(); !strings.Contains(h.Status().Problem, "not a regular file") {
		t.Errorf("the status is %+v", h.Status())
	}
	must(t, os.Remove(path))
	h.sync()
	if requireWell(t, h); restarted(t, h, o).Status().Incidents != 1 {
		t.Error("it has not caught up")
	}
}

// The limit is the whole process's, so this runs alone.
func TestAFullDiskIsCaughtUpWith(t *testing.T) {
	o := optionsFor(t.TempDir())
	h := stepped(t, o)
	var usual syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 256 << 10, Max: usual.Max}))
	h.Remember(shopKeyspace, newShop(nil).play(0, 1).Memory())
	h.see(incidents(0, 300)...)
	h.sync()
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual))
	if in, _ := h.Incident(incident(5).ID); h.Status().Problem == "" || in.Timeline == nil {
		t.Errorf("there are %+v and %+v", h.Status(), in)
	}
	h.sync()
	requireWell(t, h)
	if h = restarted(t, h, o); h.Status().Incidents != 300 || h.Recall(shopKeyspace) == nil {
		t.Errorf("it has not caught up: %+v", h.Status())
	}
}

func TestAHungDiskHoldsUpNothing(t *testing.T) {
	t.Parallel()
	o := optionsFor(t.TempDir())
	lock := filepath.Join(o.Folder, "lock")
	must(t, syscall.Mkfifo(lock, 0o600)) // opening it waits for a writer
	h, err := Open(o)
	must(t, err)
	h.see(incident(1))
	if page := h.Incidents(report.Filter{}); len(page.Incidents) != 1 || page.Incidents[0].Timeline == nil {
		t.Errorf("the page is %+v", page)
	}
	h.Close()
	testenv.Eventually(t, time.Minute, "the status to tell", func() bool { return strings.Contains(h.Status().Problem, "does not answer") })
	writer, err := os.OpenFile(lock, os.O_WRONLY, 0)
	must(t, err)
	defer writer.Close()
	<-h.disk.ended
}
