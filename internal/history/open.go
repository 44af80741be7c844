package history

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	bolt "go.etcd.io/bbolt"

	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/report"
)

// open leaves d with a file that can be written, or says why it cannot. One that can only be read stays open for that.
func (d *disk) open() error {
	f := d.file.Load()
	switch {
	case f == nil:
	case !f.isAt(d.path):
		d.release()
		d.tell("The history's file was removed or replaced while drover ran, so what it held is no longer shown.")
	case d.damaged.Load() == f:
		d.closeFile()
		if err := d.setAside(errDamaged); err != nil {
			return err
		}
	case !f.db.IsReadOnly():
		return nil
	}
	unwritable := d.lockFolder()
	if errors.Is(unwritable, ErrInUse) || d.Folder == "" {
		d.closeFile()
		return unwritable
	}
	if d.file.Load() == nil {
		if err := d.loadOrBegin(); err != nil {
			return cmp.Or(unwritable, err)
		}
	}
	if unwritable != nil {
		return unwritable
	}
	return d.openToWrite()
}

func (d *disk) lockFolder() error {
	switch {
	case d.Folder == "":
		return errors.New("there is no home folder")
	case d.lock != nil:
		return nil
	}
	if err := os.MkdirAll(d.Folder, 0o700); err != nil {
		return err
	}
	// A drover that has just been killed may take a moment to let go.
	const tries = 10
	lock := flock.New(filepath.Join(d.Folder, "lock"), flock.SetPermissions(0o600))
	for range tries {
		if locked, err := lock.TryLock(); err != nil {
			return err
		} else if locked {
			d.lock = lock
			return nil
		}
		time.Sleep(25 * time.Millisecond)
	}
	return fmt.Errorf("%w %s", ErrInUse, d.Folder)
}

func (d *disk) closeFile() {
	if f := d.file.Swap(nil); f != nil {
		f.close()
	}
}

func (d *disk) release() {
	if d.closeFile(); d.lock != nil {
		_ = d.lock.Close() // the end of the process frees it too
		d.lock = nil
	}
}

func (d *disk) tell(notice string) {
	notice = mask.Printable(notice)
	d.Logger.Warn(notice)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.notice = notice
}

func (d *disk) setAside(why error) error {
	aside := d.path + ".damaged-" + time.Now().UTC().Format("20060102T150405Z-") + rand.Text()[:4]
	if d.lock == nil || os.Rename(d.path, aside) != nil {
		return fmt.Errorf("%s cannot be moved aside, and %s", d.path, why.Error())
	}
	d.tell(fmt.Sprintf("The history's file was set aside as %s because %v. A new one was begun; remove the old one when you no longer need it.", aside, why))
	return nil
}

// loadOrBegin spends no more than a tenth of the time on a large file that it keeps failing to load.
func (d *disk) loadOrBegin() error {
	began := time.Now()
	if began.Before(d.loadAgainAt) {
		return d.loadError
	}
	if d.loadError = d.load(); errors.Is(d.loadError, errDamaged) {
		if d.loadError = d.setAside(d.loadError); d.loadError == nil {
			d.loadError = d.load()
		}
	}
	if took := time.Since(began); d.loadError != nil && took > writeEvery/10 {
		d.loadAgainAt = began.Add(min(10*took, time.Minute))
	}
	return d.loadError
}

// load checks the cache's file, which it makes if need be, and takes in all that it holds. It leaves it open for reading.
func (d *disk) load() error {
	d.step()
	d.path = d.Identity.fileIn(d.Folder)
	d.step()
	d.about = about{d.Identity, d.Masker.Policy()}
	f, stored, err := openToRead(d.path)
	if errors.Is(err, fs.ErrNotExist) && d.lock != nil {
		if err = createFile(d.path, d.about, func(*file) error { return nil }); err == nil {
			f, stored, err = openToRead(d.path)
		}
	}
	if err != nil {
		return err
	}
	d.file.Store(f)
	d.about.Identity = d.Identity.with(stored.Identity)
	d.step()
	if err = f.view(func(tx *bolt.Tx) error { return d.learned.load(tx, d.step) }); err == nil {
		signal(d.recalled, nil)
		err = f.verify()
	}
	if err == nil && d.about.Masking.HidesMoreThan(stored.Masking) {
		d.learned.maskAgain()
		if err = d.rewrite(true); err != nil {
			err = fmt.Errorf("the stored keys must first be masked as they are now: %w", err)
		}
	}
	if d.step(); err == nil {
		err = d.file.Load().view(d.h.load)
	}
	if err != nil {
		d.closeFile()
	}
	return err
}

func (h *History) load(tx *bolt.Tx) error {
	var entries []*entry
	var actions []*action
	hours := map[hourKey]*hour{}
	err := cmp.Or(
		each(tx, indexBucket, func(_ []byte, r *row) { entries = append(entries, r.entry()) }),
		each(tx, actionsBucket, func(key []byte, m *report.Mitigation) { actions = append(actions, &action{*m, placeOf(key), true}) }),
		each(tx, loadsBucket, func(key []byte, stored *hour) { hours[placeOf(key)] = stored }),
	)
	if err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.index.load(entries)
	h.actions.load(actions)
	h.loads.load(hours)
	for id, v := range h.reported { // the next report has what an earlier file took with it
		h.reported[id] = version{facts: facts{open: v.open}, report: v.report}
	}
	h.trimmedAt = time.Time{}
	h.trim()
	return nil
}

// openToWrite also unmaps all that the checks have read, which would otherwise count as the process's memory.
func (d *disk) openToWrite() error {
	probe, err := os.OpenFile(d.path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	_ = probe.Close() // nothing was written
	limit := d.MaxBytes
	if d.file.Load().size() > limit {
		limit = 0 // it takes room to delete; write makes it smaller
	}
	d.closeFile()
	f, err := openFile(d.path, false, limit)
	if err != nil {
		return err
	}
	if d.file.Store(f); d.Writable != nil {
		d.Writable()
	}
	d.aboutWritten = false
	return nil
}

// rewrite replaces the file by a copy with no free pages, in which deleted records live on, and opens that for reading.
func (d *disk) rewrite(maskAgain bool) error {
	if d.lock == nil {
		return fs.ErrPermission
	}
	old := d.file.Load()
	err := createFile(d.path, d.about, func(fresh *file) error {
		for _, bucket := range buckets[1:] {
			write := func(source, target *bolt.Tx, key, value []byte) error {
				if d.step(); maskAgain && bucket != loadsBucket {
					return d.maskAgain(source, target, bucket, key, value)
				}
				data, err := checked(key, value)
				return cmp.Or(err, putBytes(target, bucket, key, data))
			}
			if err := copyBucket(old, fresh, bucket, write); err != nil {
				return err
			}
		}
		d.closeFile() // Windows cannot replace a file that is open
		return nil
	})
	if err != nil {
		return err
	}
	f, _, err := openToRead(d.path)
	d.file.Store(f)
	return err
}

// maskAgain copies an incident or an action as the masker shows it now. What was learned is written anew.
func (d *disk) maskAgain(source, target *bolt.Tx, bucket string, key, value []byte) error {
	switch bucket {
	case indexBucket:
		var r row
		in, err := readIncident(source, key)
		if err = cmp.Or(err, decode(key, value, &r)); err != nil || in == nil {
			return err
		}
		return putIncident(target, d.Masker.IncidentAgain(*in), r.Last)
	case actionsBucket:
		var m report.Mitigation
		if err := decode(key, value, &m); err != nil {
			return err
		}
		m.Key = d.Masker.KeyAgain(m.Key)
		return put(target, bucket, key, m)
	}
	return nil
}
