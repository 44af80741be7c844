package app

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/wire"
	"github.com/drover/drover/detector/keyshape"
	"github.com/drover/drover/internal/config"
)

// saveEvery is the most that a recording loses if drover is killed.
const saveEvery = time.Second

// sealing completes an encoder's options with what keeps secrets in the process. Keys carry their
// ids only where a log may be matched with them.
func (s Settings) sealing(file *config.Config, o wire.Options, withIDs bool) wire.Options {
	if o.Hide = s.masker(file).Seal; withIDs {
		o.IDs = keyshape.IDs
	}
	return o
}

// saver writes the recording of analyze --save: each batch as the detector gets it.
type saver struct {
	file    *os.File
	options wire.Options
	encoder *wire.Encoder
	savedAt time.Time
	// begun is true once the file's old content has been given up.
	begun bool
	err   error
}

// newSaver refuses to replace anything but an earlier recording, and keeps that until there is a new one.
func newSaver(path string, inputs []string, o wire.Options) (*saver, error) {
	if path == "-" {
		return nil, errors.New("--save needs the name of a file, because standard output takes the report")
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("--save: %w", err)
	}
	info, err := file.Stat()
	isInput := func(input string) bool {
		other, err := os.Stat(input)
		return err == nil && os.SameFile(info, other)
	}
	var head [len(wire.Magic)]byte
	if err == nil && info.Size() > 0 {
		if _, _ = file.ReadAt(head[:], 0); string(head[:]) != wire.Magic || slices.ContainsFunc(inputs, isInput) {
			err = fmt.Errorf("%s exists, and is an input or no recording of drover's; choose another name", path)
		}
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("--save: %w", err), file.Close())
	}
	return &saver{file: file, options: o, savedAt: time.Now(), begun: info.Size() == 0}, nil
}

func (s *saver) observe(b *collector.Batch, keyspaces int) {
	if s.encoder == nil {
		s.options.Keyspaces, s.options.OnFull = keyspaces, func() { s.write(false) }
		s.encoder = wire.NewEncoder(s.options)
	}
	if s.encoder.Add(b); time.Since(s.savedAt) >= saveEvery && (s.begun || len(b.Events) > 0) {
		s.write(false)
	}
}

func (s *saver) write(last bool) {
	s.savedAt = time.Now()
	message, _ := s.encoder.Close(s.savedAt, last)
	if !s.begun {
		s.begun, s.err = true, s.file.Truncate(0)
	}
	if s.err == nil {
		_, s.err = s.file.Write(message)
	}
}

// close ends the recording if the input was read to its end, and otherwise leaves it cut off.
func (s *saver) close(whole bool) error {
	if whole && s.encoder != nil {
		s.write(true)
	}
	written, _ := s.file.Seek(0, io.SeekCurrent)
	info, statErr := s.file.Stat()
	if err := cmp.Or(s.err, s.file.Close()); err != nil {
		return fmt.Errorf("--save: the recording is incomplete: %w", err)
	}
	if statErr == nil && written == 0 && info.Size() == 0 && info.Mode().IsRegular() {
		return os.Remove(s.file.Name())
	}
	return nil
}
