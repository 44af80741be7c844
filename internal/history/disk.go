package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	bolt "go.etcd.io/bbolt"

	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/report"
)

// The limits on the size of a file.
const (
	DefaultMaxBytes = 512 << 20
	LeastMaxBytes   = 1 << 20
)

const (
	// writeEvery, with the second that a report may take to come, bounds what SIGKILL loses.
	writeEvery = 3 * time.Second
	// StartPatience is how long the start waits for a disk that does nothing, and slowStart for one that gets on.
	StartPatience, slowStart = 3 * time.Second, 10 * time.Second
	// How long the disk is waited for by the first requests, by any request, and by the shutdown.
	loadPatience  = 3 * time.Second
	readPatience  = time.Second
	closePatience = 2 * time.Second
	// stalledAfter is how long one step may take before the disk counts as too slow.
	stalledAfter = 5 * time.Second
	maxReaders   = 2
)

// ErrInUse says that another drover has the folder.
var ErrInUse = errors.New("another drover is using the folder")

// Options set up a History that is stored.
type Options struct {
	// Folder is empty if there is none to be had.
	Folder string
	// Exclusive makes Open fail if another drover has the folder. Otherwise the history stays in memory until it is free.
	Exclusive bool
	// Hung says that the disk has been waited for in vain already.
	Hung     bool
	Identity Identity
	// Retention and MaxBytes have defaults.
	Retention time.Duration
	MaxBytes  int64
	// Masker is the one that all has gone through, and Secret seals what was learned.
	Masker *mask.Masker
	Secret string
	// Writable, if set, is called on the disk's goroutine each time the folder has been opened for writing.
	Writable func()
	// Logger must not block.
	Logger *slog.Logger

	now func() time.Time
}

// disk keeps a file in step with a History. All its work is on the goroutine of run, but for fetch.
type disk struct {
	Options
	h       *History
	learned *learned
	lock    *flock.Flock
	path    string
	about   about
	// aboutWritten is false until the file says how this run masks keys.
	aboutWritten bool
	loadError    error
	loadAgainAt  time.Time
	file         atomic.Pointer[file]

	// recalled gets the first error, or nil when what was learned has been read.
	recalled chan error
	// loaded ends when the index has been read, or has been waited for long enough.
	loaded      context.Context //nolint:containedctx // A signal with a deadline.
	endLoading  context.CancelFunc
	wakeUp      chan struct{}
	stop, ended chan struct{}
	readers     chan struct{}
	reads       atomic.Uint64
	// overdue counts the reads that were given up and have still not returned. No request waits for another meanwhile.
	overdue atomic.Int32
	// damaged is set by a reader that has found the file so.
	damaged atomic.Pointer[file]

	mu              sync.Mutex
	problem, notice string
	bytes           int64
	// busySince is zero between steps.
	busySince time.Time
}

// Open returns a History that is kept in a folder, as far as the disk allows. Its only error is ErrInUse.
// It waits for what was learned, which a detector can take only before its first event.
func Open(o Options) (*History, error) {
	h := newStored(o)
	go h.disk.run()
	if err := h.disk.awaitRecall(); errors.Is(err, ErrInUse) && o.Exclusive {
		h.Close()
		return nil, err
	}
	return h, nil
}

func (d *disk) awaitRecall() error {
	for began := time.Now(); !d.Hung && d.stalledFor() < StartPatience && time.Since(began) < slowStart; {
		select {
		case err := <-d.recalled:
			time.AfterFunc(loadPatience, d.endLoading)
			return err
		case <-time.After(StartPatience / 20):
		}
	}
	d.endLoading()
	d.Logger.Warn("the disk is too slow to wait for, so all is learned anew", "folder", d.Folder)
	return nil
}

func newStored(o Options) *History {
	o.Retention, o.MaxBytes = cmp.Or(o.Retention, DefaultRetention), cmp.Or(o.MaxBytes, DefaultMaxBytes)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	h := NewMemory()
	if h.retention = o.Retention; o.now != nil {
		h.now = o.now
	}
	// Hours and actions each get a sixteenth of the file, and what was learned an eighth.
	const recordBytes = 400
	fit := int(o.MaxBytes / 16 / recordBytes)
	h.mostHours, h.mostActions = min(maxHours, fit), min(maxActions, fit)
	h.disk = &disk{
		Options: o, h: h, learned: newLearned(o.Masker, o.Secret, int(min(o.MaxBytes/8, maxLearnedBytes))), recalled: make(chan error, 1),
		wakeUp: make(chan struct{}, 1), stop: make(chan struct{}), ended: make(chan struct{}), readers: make(chan struct{}, maxReaders),
	}
	h.disk.loaded, h.disk.endLoading = context.WithCancel(context.Background())
	return h
}

// Close writes what is left and frees the folder. It waits two seconds at most.
func (h *History) Close() {
	if h.disk == nil {
		return
	}
	close(h.disk.stop)
	select {
	case <-h.disk.ended:
	case <-time.After(closePatience):
		h.disk.Logger.Warn("the disk is too slow, so the last of the history may be lost", "folder", h.disk.Folder)
	}
}

func (d *disk) wake() { signal(d.wakeUp, struct{}{}) }

func signal[T any](c chan<- T, value T) {
	select {
	case c <- value:
	default:
	}
}

func (d *disk) run() {
	defer close(d.ended)
	defer d.release()
	for {
		d.round(false)
		select {
		case <-d.wakeUp:
		case <-time.After(writeEvery):
		case <-d.stop:
			if d.file.Load() != nil {
				d.round(true)
			}
			return
		}
	}
}

// round opens the file if need be, and writes what has changed.
func (d *disk) round(last bool) {
	d.step()
	err := d.open()
	signal(d.recalled, err)
	refused := d.Exclusive && errors.Is(err, ErrInUse) && d.loaded.Err() == nil
	if d.endLoading(); err == nil {
		err = d.write(last)
	}
	if errors.Is(err, errDamaged) {
		d.damaged.Store(d.file.Load())
	}
	problem, bytes := "", int64(0)
	if err != nil {
		problem = explain(err)
	}
	if f := d.file.Load(); f != nil {
		bytes = f.size()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case refused: // Open says so
	case problem != "" && d.problem == "":
		d.Logger.Warn("the history is not being stored", "reason", problem)
	case problem == "" && d.problem != "":
		d.Logger.Info("the history is being stored again", "file", d.path)
	}
	d.problem, d.bytes, d.busySince = problem, bytes, time.Time{}
}

// step notes that the disk has done something, and is given the next thing.
func (d *disk) step() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.busySince = time.Now()
}

func (d *disk) stalledFor() time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.busySince.IsZero() {
		return 0
	}
	return time.Since(d.busySince)
}

func explain(err error) string {
	remedy := "Give drover a folder with room that it can write to, with --storage.path."
	if errors.Is(err, ErrInUse) {
		remedy = "Stop that one, or give each its own --storage.path."
	}
	return mask.Printable(fmt.Sprintf("New history is held only in memory: %v. %s", err, remedy))
}

func (d *disk) describe(s *report.StorageStatus) {
	slow := d.stalledFor() > stalledAfter || d.overdue.Load() > 0
	d.mu.Lock()
	defer d.mu.Unlock()
	s.Enabled, s.Problem, s.Notice, s.Bytes = true, d.problem, d.notice, uint64(d.bytes)
	if slow {
		s.Problem = explain(fmt.Errorf("the disk of %s is slow, or does not answer", d.Folder))
	}
}

// fetch reads incidents for a request, by their ids. It returns none if the disk stops answering.
func (d *disk) fetch(places []place) map[string]*report.Incident {
	if len(places) == 0 || d.overdue.Load() > 0 {
		return nil
	}
	done := make(chan map[string]*report.Incident, 1)
	go func() {
		d.readers <- struct{}{}
		done <- d.read(places)
		<-d.readers
	}()
	// To wait behind other requests is no sign of a slow disk.
	for reads := uint64(math.MaxUint64); reads != d.reads.Load(); {
		reads = d.reads.Load()
		select {
		case found := <-done:
			return found
		case <-time.After(readPatience):
		}
	}
	d.overdue.Add(1)
	go func() {
		<-done
		d.overdue.Add(-1)
	}()
	return nil
}

func (d *disk) read(places []place) map[string]*report.Incident {
	found, f := map[string]*report.Incident{}, d.file.Load()
	if f == nil {
		return nil
	}
	err := f.view(func(tx *bolt.Tx) (err error) {
		for i := 0; i < len(places) && err == nil; i++ {
			found[places[i].id], err = readIncident(tx, places[i].key())
			d.reads.Add(1)
		}
		return err
	})
	if errors.Is(err, errDamaged) {
		d.damaged.Store(f)
		d.wake()
	}
	return found
}
