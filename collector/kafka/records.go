package kafka

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/segmentio/kafka-go/compress"
)

const (
	maxUnpackedBatch = 256 << 20 // passes through, and is never held
	maxUnpackWindow  = 32 << 20  // what a decompressor may hold
	snappyRatio      = 22        // the format can expand no further
)

var errBadRecords = errors.New("undecodable records")

// unpacker takes the records out of batches one by one, reusing its buffers.
type unpacker struct {
	records       bufio.Reader
	plain, record []byte
	zstd          *zstd.Decoder
}

// handOver gives h the committed records of a run from an offset on. h has all of its functions.
func (u *unpacker) handOver(run fetchedRun, from int64, h Handler) {
	for _, batch := range run.committed() {
		if batch.data == nil {
			h.Oversized()
		} else if err := u.decode(batch, int(run.Partition), from, h); errors.Is(err, xerial.ErrDstTooSmall) {
			h.Oversized()
		} else if err != nil {
			h.Corrupt()
		}
	}
}

func (u *unpacker) decode(batch fetchedBatch, partition int, from int64, h Handler) error {
	header := batch.header
	if header.Magic != 2 || len(batch.data) < batchHeaderEnd ||
		crc32.Checksum(batch.data[batchCRCEnd:], crc32.MakeTable(crc32.Castagnoli)) != header.CRC {
		return errBadRecords
	}
	plain, err := u.unpack(header.Attributes.Compression(), batch.data[batchHeaderEnd:])
	if err != nil {
		return err
	}
	defer plain.Close()
	u.records.Reset(io.LimitReader(plain, maxUnpackedBatch))
	for range header.Count {
		length, err := binary.ReadVarint(&u.records)
		if err != nil || length < 0 {
			return errBadRecords
		}
		if length > 2*MaxMessage { // leaves room for a key and headers
			h.Oversized()
			if length > maxUnpackedBatch {
				return nil
			}
			if _, err := u.records.Discard(int(length)); err != nil {
				return err
			}
			continue
		}
		u.record = slices.Grow(u.record[:0], int(length))[:length]
		if _, err := io.ReadFull(&u.records, u.record); err != nil {
			return err
		}
		delta, key, value, ok := splitRecord(u.record)
		switch {
		case !ok:
			return errBadRecords
		case header.BaseOffset+delta < from:
		case len(value) > MaxMessage:
			h.Oversized()
		default:
			h.Message(partition, key, value)
		}
	}
	return nil
}

func (u *unpacker) unpack(compression compress.Compression, data []byte) (io.ReadCloser, error) {
	var err error
	switch compression {
	case compress.None:
		return io.NopCloser(bytes.NewReader(data)), nil
	case compress.Gzip, compress.Lz4:
		return compression.Codec().NewReader(bytes.NewReader(data)), nil
	case compress.Snappy: // kafka-go's readers for these two allocate whatever the data asks for
		u.plain = slices.Grow(u.plain[:0], min(snappyRatio*len(data), maxUnpackWindow))
		plain, err := xerial.DecodeCapped(u.plain, data)
		return io.NopCloser(bytes.NewReader(plain)), err
	case compress.Zstd:
		if u.zstd == nil {
			if u.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxUnpackWindow)); err != nil {
				return nil, err
			}
		}
		return io.NopCloser(u.zstd), u.zstd.Reset(bytes.NewReader(data))
	}
	return nil, errBadRecords
}

// splitRecord takes a record apart: attributes, time, offset, key, value, and headers that are ignored.
func splitRecord(record []byte) (offsetDelta int64, key, value []byte, ok bool) {
	if len(record) == 0 {
		return 0, nil, nil, false
	}
	rest, ok := record[1:], true
	number := func() int64 {
		v, n := binary.Varint(rest)
		ok, rest = ok && n > 0, rest[max(n, 0):]
		return v
	}
	field := func() (b []byte) {
		n := number()
		if ok = ok && n <= int64(len(rest)); ok && n >= 0 {
			b, rest = rest[:n:n], rest[n:]
		}
		return b
	}
	number()
	offsetDelta, key, value = number(), field(), field()
	return offsetDelta, key, value, ok
}
