package history

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime/debug"
	"strconv"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/drover/drover/report"
)

// growBy is how far the file grows beyond what it needs.
const growBy = 64 << 10

// file is an open bbolt file. bbolt panics or faults on one that is damaged, so all use of it is guarded.
type file struct {
	db     *bolt.DB
	handle *os.File
}

func guarded(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damage(cause)
		}
	}()
	return use()
}

// openFile takes a maxBytes of zero for no limit.
func openFile(path string, readOnly bool, maxBytes int64) (*file, error) {
	f := new(file)
	options := &bolt.Options{ReadOnly: readOnly, PreLoadFreelist: true, Timeout: time.Millisecond, MaxSize: int(maxBytes), FreelistType: bolt.FreelistMapType}
	options.OpenFile = func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
		f.handle, err = os.OpenFile(name, flag, mode)
		return f.handle, err
	}
	err := guarded(func() (err error) {
		f.db, err = bolt.Open(path, 0o600, options)
		return err
	})
	if err == nil {
		f.db.AllocSize = growBy
		return f, nil
	}
	_ = f.handle.Close() // after a panic it is still open
	if _, ofSystem := errors.AsType[syscall.Errno](err); !ofSystem && !errors.Is(err, bolterrors.ErrTimeout) && !errors.Is(err, errDamaged) {
		err = damage(err)
	}
	return nil, err
}

// openToRead opens a file that must be there, and says whose it is.
func openToRead(path string) (*file, about, error) {
	var a about
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, a, err
	case !info.Mode().IsRegular():
		return nil, a, fmt.Errorf("%s is not a regular file", path)
	case info.Size() == 0:
		return nil, a, damage("it is empty")
	}
	f, err := openFile(path, true, 0)
	if err != nil {
		return nil, a, err
	}
	err = f.view(func(tx *bolt.Tx) error {
		if tx.Size() > f.size() {
			return damage("it is cut short")
		}
		meta := tx.Bucket([]byte(metaBucket))
		if meta == nil {
			return damage("it holds no history")
		}
		switch version, err := strconv.Atoi(string(meta.Get([]byte(formatKey)))); {
		case err != nil:
			return damage("it names no format")
		case version > formatVersion:
			return fmt.Errorf("%s is in format %d, from a later release of drover, and is left as it is", path, version)
		}
		return decode([]byte(aboutKey), meta.Get([]byte(aboutKey)), &a)
	})
	if err != nil {
		f.close()
		return nil, a, err
	}
	return f, a, nil
}

func (f *file) view(read func(*bolt.Tx) error) error {
	return guarded(func() error { return f.db.View(read) })
}

func (f *file) update(write func(*bolt.Tx) error) error {
	return guarded(func() error { return f.db.Update(write) })
}

// close does not wait for long: a panic may have left one of bbolt's locks held.
func (f *file) close() { _, _ = Within(time.Second, func() error { return guarded(f.db.Close) }) }

func (f *file) size() int64 {
	info, err := f.handle.Stat()
	if err != nil {
		return 0
	}
	return info.Size()
}

// isAt reports whether the file has been neither removed nor replaced.
func (f *file) isAt(path string) bool {
	there, err := os.Stat(path)
	own, ownErr := f.handle.Stat()
	return !errors.Is(err, fs.ErrNotExist) && (err != nil || ownErr != nil || os.SameFile(there, own))
}

// used returns the bytes in pages that are not free.
func (f *file) used() (bytes int64, err error) {
	err = f.view(func(tx *bolt.Tx) error {
		stats := f.db.Stats()
		bytes = tx.Size() - int64(stats.FreePageN+stats.PendingPageN)*int64(f.db.Info().PageSize)
		return nil
	})
	return bytes, err
}

// verify reads all of the file. It does so first by plain reads, where a slow or failing disk holds up only this goroutine.
func (f *file) verify() error {
	if _, err := io.Copy(io.Discard, io.NewSectionReader(f.handle, 0, f.size())); err != nil {
		return err
	}
	return f.view(func(tx *bolt.Tx) (first error) {
		for _, name := range buckets[1:] {
			err := tx.Bucket([]byte(name)).ForEach(func(key, value []byte) error {
				_, err := checked(key, value)
				return err
			})
			if err != nil {
				return err
			}
		}
		// Check has its own goroutine, where a fault would end the process. So it comes when all its pages have been read here.
		for err := range tx.Check() {
			first = cmp.Or(first, damage(err))
		}
		return first
	})
}

func readIncident(tx *bolt.Tx, key []byte) (*report.Incident, error) {
	value := tx.Bucket([]byte(incidentsBucket)).Get(key)
	if value == nil {
		return nil, nil //nolint:nilnil // It has just been deleted.
	}
	in := new(report.Incident)
	if err := decode(key, value, in); err != nil {
		return nil, err
	}
	if chart := tx.Bucket([]byte(chartsBucket)).Get(key); chart != nil {
		return in, decode(key, chart, &in.Timeline)
	}
	return in, nil
}

// putIncident leaves the stored chart, if the incident has none.
func putIncident(tx *bolt.Tx, in report.Incident, last int64) error {
	r, chart := rowOf(&in, time.UnixMicro(last)), in.Timeline
	key := place{r.Start, r.ID}.key()
	in.Timeline = nil
	if err := put(tx, incidentsBucket, key, in); err != nil {
		return err
	}
	if err := put(tx, indexBucket, key, r); err != nil || chart == nil {
		return err
	}
	return put(tx, chartsBucket, key, chart)
}

// createFile puts a whole new file in place, with what fill adds to it.
func createFile(path string, a about, fill func(*file) error) error {
	partial := path + ".partial"
	_ = os.Remove(partial) // from a run that was killed
	defer os.Remove(partial)
	f, err := openFile(partial, false, 0)
	if err != nil {
		return err
	}
	f.db.NoSync = true
	err = f.update(func(tx *bolt.Tx) error {
		for _, name := range buckets {
			if _, err := tx.CreateBucket([]byte(name)); err != nil {
				return err
			}
		}
		return cmp.Or(tx.Bucket([]byte(metaBucket)).Put([]byte(formatKey), []byte(strconv.Itoa(formatVersion))), put(tx, metaBucket, []byte(aboutKey), a))
	})
	if err == nil {
		err = cmp.Or(fill(f), f.db.Sync())
	}
	if f.close(); err != nil {
		return err
	}
	return os.Rename(partial, path)
}

// copyBucket hands each record of a bucket to write, in transactions of a size that memory can hold.
func copyBucket(from, to *file, bucket string, write func(source, target *bolt.Tx, key, value []byte) error) error {
	const atOnce = 1000
	return from.view(func(source *bolt.Tx) (err error) {
		cursor := source.Bucket([]byte(bucket)).Cursor()
		for key, value := cursor.First(); key != nil && err == nil; {
			err = to.update(func(target *bolt.Tx) (err error) {
				for n := 0; n < atOnce && key != nil && err == nil; n++ {
					err = write(source, target, key, value)
					key, value = cursor.Next()
				}
				return err
			})
		}
		return err
	})
}

// Within returns what work returns, unless that takes too long. work then goes on alone, as a call to a hung disk must.
func Within[T any](patience time.Duration, work func() T) (result T, inTime bool) {
	done := make(chan T, 1)
	go func() { done <- work() }()
	select {
	case result = <-done:
		return result, true
	case <-time.After(patience):
		return result, false
	}
}
