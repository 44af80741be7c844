package history

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// write brings the file up to date, in transactions that are small beside its limit, since each needs room for the pages that it changes.
func (d *disk) write(last bool) error {
	const mostAtOnce = 1000
	f, atOnce := d.file.Load(), int(min(d.MaxBytes>>18, mostAtOnce))
	parts := d.learned.changes(d.h.now().Add(-d.Retention), last)
	// What keeps coming is left to the next round.
	for turns := 1 + max(maxUnwritten, maxActions)/atOnce; turns > 0; turns-- {
		if err := d.makeRoom(f, atOnce); err != nil {
			return err
		}
		if f.size() > d.MaxBytes && !last {
			return d.shrink()
		}
		b := d.h.unwritten(4 * atOnce)
		b.parts, parts = parts, nil
		if !d.aboutWritten {
			b.about = &d.about
		}
		if b.isEmpty() {
			break
		}
		d.step()
		err := f.update(b.write)
		if errors.Is(err, bolterrors.ErrMaxSizeReached) { // the free pages lie too far apart
			d.h.shedStored()
		}
		if err != nil {
			return err
		}
		d.aboutWritten = true
		d.learned.written(b.parts)
		if d.h.written(b); len(b.entries) < 4*atOnce && len(b.actions) < 4*atOnce {
			break
		}
	}
	return nil
}

// shrink is for a file from before the limit was lowered.
func (d *disk) shrink() error {
	if err := d.rewrite(false); err != nil {
		return err
	}
	d.wake()
	return d.openToWrite()
}

// makeRoom deletes what has been removed, and removes more until a quarter of the limit is free.
func (d *disk) makeRoom(f *file, atOnce int) error {
	h := d.h
	lists := map[*[]place][]string{
		&h.index.removed: {indexBucket, incidentsBucket, chartsBucket}, &h.loads.removed: {loadsBucket}, &h.actions.removed: {actionsBucket},
	}
	for {
		for list, buckets := range lists {
			if err := d.delete(f, list, buckets, atOnce); err != nil {
				return err
			}
		}
		used, err := f.used()
		if err != nil || used <= d.MaxBytes/4*3 || !h.shedStored() {
			return err
		}
	}
}

// delete empties a list of places, to which others only add.
func (d *disk) delete(f *file, list *[]place, buckets []string, atOnce int) error {
	for h := d.h; ; {
		h.mu.RLock()
		places := slices.Clone((*list)[:min(len(*list), atOnce)])
		h.mu.RUnlock()
		if len(places) == 0 {
			return nil
		}
		d.step()
		err := f.update(func(tx *bolt.Tx) (err error) {
			for _, bucket := range buckets {
				for _, p := range places {
					err = cmp.Or(err, tx.Bucket([]byte(bucket)).Delete(p.key()))
				}
			}
			return err
		})
		if err != nil {
			return err
		}
		h.mu.Lock()
		*list = (*list)[len(places):]
		h.mu.Unlock()
	}
}

// shedStored removes a twentieth of the stored incidents, and reports whether there were any.
func (h *History) shedStored() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	gone := h.index.shed(1+(len(h.index.entries)-len(h.index.unwritten))/20, func(e *entry) bool { return e.stored })
	h.dropped.Add(uint64(gone))
	return gone > 0
}

// batch is what one transaction writes. It holds copies of all that may change meanwhile.
type batch struct {
	entries []entry
	hours   map[hourKey]hour
	actions []*action
	parts   []change
	about   *about
	unfit   uint64
}

func (b *batch) isEmpty() bool {
	return len(b.entries)+len(b.hours)+len(b.actions)+len(b.parts) == 0 && b.about == nil
}

// unwritten returns the oldest of what the file lacks, and no more than most of a kind.
func (h *History) unwritten(most int) *batch {
	h.mu.RLock()
	defer h.mu.RUnlock()
	b := &batch{hours: map[hourKey]hour{}}
	entries := slices.SortedFunc(maps.Keys(h.index.unwritten), func(a, b *entry) int { return a.compare(b.place) })
	entries = slices.DeleteFunc(entries, h.index.canWait)
	for _, e := range entries[:min(len(entries), most)] {
		b.entries = append(b.entries, *e)
	}
	for key := range h.loads.unwritten {
		b.hours[key] = *h.loads.hours[key]
	}
	for _, a := range h.actions.all {
		if !a.stored && len(b.actions) < most {
			b.actions = append(b.actions, a)
		}
	}
	return b
}

func (b *batch) write(tx *bolt.Tx) (first error) {
	note := func(err error) {
		if errors.Is(err, errUnfit) {
			b.unfit++
		} else {
			first = cmp.Or(first, err)
		}
	}
	for i := range b.entries {
		note(putIncident(tx, *b.entries[i].whole, b.entries[i].last))
	}
	for key, h := range b.hours {
		note(put(tx, loadsBucket, key.key(), h))
	}
	for _, a := range b.actions {
		note(put(tx, actionsBucket, a.place.key(), a.Mitigation))
	}
	for _, c := range b.parts {
		note(c.write(tx))
	}
	if b.about != nil {
		note(put(tx, metaBucket, []byte(aboutKey), b.about))
	}
	return first
}

// written lets go of what the file now has, unless it has changed again.
func (h *History) written(b *batch) {
	h.dropped.Add(b.unfit)
	h.mu.Lock()
	defer h.mu.Unlock()
	for i := range b.entries {
		e, was := h.index.byID[b.entries[i].id], &b.entries[i]
		if e == nil || e.place != was.place {
			h.index.removed = append(h.index.removed, was.place)
		} else if e.stored = true; e.whole == was.whole && !slices.Contains(h.index.removed, e.place) {
			e.whole = nil
			delete(h.index.unwritten, e)
		} else {
			h.index.unwritten[e] = e.last
		}
	}
	for key, was := range b.hours {
		if now := h.loads.hours[key]; now != nil {
			if *now == was {
				delete(h.loads.unwritten, key)
			}
			now.stored = true
		}
	}
	for _, a := range b.actions {
		a.stored = true
	}
}
