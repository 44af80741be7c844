package stampede

import (
	"fmt"
	"time"

	"github.com/drover/drover/detector/internal/model"
	"github.com/drover/drover/report"
)

// mostProcesses is how many a few hosts are taken to have, when their number is all that is known.
const mostProcesses = 9

// failingLock says which lock, if any, let a run's loads through.
func failingLock(r *model.Run) report.Defence {
	hosts := uint64(r.Clients.Hosts())
	switch {
	case r.Rechecked:
		return report.Recheck
	case r.Lock.Lapses > 0, r.Lock.Seen && r.Lock.TTL > 0 && r.Lock.TTL < r.Waited():
		return report.ShortLock
	case r.Lock.Seen || r.Loads <= 1 || r.Sample.Used:
		return ""
	case r.Sure() && r.Unfilled >= 2*r.Loads && r.Span() < r.Waited():
		return report.ProcessLock // the rest waited, and each process loaded at its first miss
	case r.Loads <= hosts && uint64(r.Before.Waiting()) <= r.Loads && r.ExpectedReads >= readsPerFill*float64(r.Loads):
		return report.ProcessLock // the rest waited without asking Redis
	case !r.Sure() && r.Before.Presence() == model.Present && r.Loads <= max(hosts+1, mostProcesses):
		return report.ProcessLock // readers of a live key rewrote it, about one on each host
	}
	return ""
}

// noteFailingLock tells of a lock that falls short by too little to make an incident.
func (j *Judge) noteFailingLock(t *model.TrackedKey) {
	r, p := t.Run, j.Model.PatternOf(t)
	if r.Sample.Used || r.Rechecked || p.OtherUse() || !r.Sure() && !r.RefreshedByFew(p) {
		return
	}
	note := report.Note{Key: t.Name, Pattern: p.Name}
	if lock := failingLock(r); lock == report.ShortLock {
		note.Text = fmt.Sprintf("Its lock expires after %v, before the load ends (%v), so it was loaded %d times. Make the lock outlast the load.",
			r.Lock.TTL, r.Waited().Round(time.Millisecond), r.Loads)
	} else if lock == report.ProcessLock {
		note.Text = fmt.Sprintf("It was loaded %d times where once would do: its lock seems to work only inside each process. "+
			"The loads will grow with the number of processes; a lock in Redis holds them to one.", r.Loads)
	}
	if note.Text != "" {
		j.Incidents.Note(note)
	}
}
