package app

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/wire"
	"github.com/drover/drover/detector/keyshape"
	"github.com/drover/drover/internal/mask"
)

// saveEvery is the most that a recording loses if drover is killed.
const saveEvery = time.Second

// sealing completes an encoder's options with what keeps secrets in the process.
func (s Settings) sealing(masker *mask.Masker, o wire.Options) wire.Options {
	o.Hide, o.IDs, o.Secret = masker.Seal, keyshape.IDs, wire.NewSecret(s.Secret)
	return o
}

// saver writes the recording of analyze --save: each batch as the detector gets it.
type saver struct {
	file *os.File
	// replaces is the earlier recording, if any, whose place file takes once it is whole.
	replaces string
	options  wire.Options
	encoder  *wire.Encoder
	savedAt  time.Time
	err      error
}

// newSaver refuses to replace anything but an earlier recording.
func newSaver(path string, inputs []string, o wire.Options) (*saver, error) {
	if path == "-" {
		return nil, errors.New("--save needs the name of a file, because standard output takes the report")
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("--save: %w; choose a place that drover can write to", err)
	}
	s := &saver{file: file, options: o, savedAt: time.Now()}
	info, err := file.Stat()
	if err == nil && info.Size() == 0 {
		return s, nil
	}
	defer file.Close()
	isInput := func(input string) bool {
		other, err := os.Stat(input)
		return err == nil && os.SameFile(info, other)
	}
	var head [len(wire.Magic)]byte
	if _, _ = file.ReadAt(head[:], 0); err != nil || string(head[:]) != wire.Magic || slices.ContainsFunc(inputs, isInput) {
		return nil, fmt.Errorf("--save: %s exists, and is an input or no recording of drover's; choose another name", path)
	}
	if s.replaces, err = filepath.EvalSymlinks(path); err == nil {
		s.file, err = os.CreateTemp(filepath.Dir(s.replaces), filepath.Base(s.replaces)+".*.partial")
	}
	if err != nil {
		return nil, fmt.Errorf("--save: cannot write beside the earlier recording: %w; choose a folder that drover can write to", err)
	}
	_ = s.file.Chmod(info.Mode().Perm()) // otherwise it is only more private
	return s, nil
}

func (s *saver) observe(b *collector.Batch, keyspaces int) {
	if s.err != nil {
		return
	}
	if s.encoder == nil {
		s.options.Keyspaces, s.options.OnFull = keyspaces, func() { s.write(false) }
		s.encoder = wire.NewEncoder(s.options)
	}
	if s.encoder.Add(b); time.Since(s.savedAt) >= saveEvery {
		s.write(false)
	}
}

func (s *saver) write(last bool) {
	s.savedAt = time.Now()
	if message, _ := s.encoder.Close(s.savedAt, last); s.err == nil {
		_, s.err = s.file.Write(message)
	}
}

// close ends the recording if the input was read to its end. Otherwise an earlier recording stays as
// it was, and a first one is left cut off.
func (s *saver) close(whole bool) error {
	if whole = whole && s.encoder != nil; whole {
		s.write(true)
	}
	info, err := s.file.Stat()
	isFile := err == nil && info.Mode().IsRegular()
	if isFile && s.err == nil {
		s.err = s.file.Sync() // a full disk may show only now
	}
	err = cmp.Or(s.err, s.file.Close())
	left := "the recording is cut off"
	if s.replaces != "" {
		if left = s.replaces + " is as it was"; whole && err == nil {
			if err = os.Rename(s.file.Name(), s.replaces); err == nil {
				return nil
			}
		}
	}
	if s.replaces != "" || isFile && info.Size() == 0 {
		_ = os.Remove(s.file.Name()) // it is of no use, and does no harm
	}
	if err != nil {
		return fmt.Errorf("--save failed, and %s: %w; make room, or save to another place", left, err)
	}
	return nil
}
