package kafka

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"time"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/compress"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/fetch"
)

// The answer to a fetch is read here, not by kafka-go, which unpacks all of it at once whatever that
// takes, trusts the counts in it, and does not say where a batch ends that it cannot decode.

const (
	fetchVersion = 10 // the first that may carry zstd
	fetchBytes   = 4 << 20
	fetchWait    = time.Second // a broker answers sooner when a message arrives

	maxRecordBatch   = 16 << 20  // as stored; a larger one is skipped unread
	maxUnpackedBatch = 256 << 20 // passes through, and is never held
	maxUnpackWindow  = 32 << 20  // what a decompressor may hold
	snappyRatio      = 22        // the format can expand no further
)

var errBadRecords = errors.New("undecodable records")

// recordBatchHeader is the wire form of what precedes the records of a batch.
type recordBatchHeader struct {
	BaseOffset      int64
	Length          int32 // of all that follows this field
	_               int32 // the leader's epoch
	Magic           int8
	CRC             uint32 // of all that follows this field
	Attributes      protocol.Attributes
	LastOffsetDelta int32
	_               [30]byte // times, and the producer's identity
	Count           int32
}

const (
	batchLengthEnd = 12
	batchMagicAt   = 16
	batchCRCEnd    = 21
	batchHeaderEnd = 61
)

// fetchedBatch is a batch as it is stored.
type fetchedBatch struct {
	header recordBatchHeader
	data   []byte // with the header; nil if it was too large to hold
}

// fetchedRun is what a fetch brought for one partition.
type fetchedRun struct {
	partition int
	code      int16
	batches   []fetchedBatch
	next      int64 // the offset after the last batch
}

// fetcher fetches and decodes for one goroutine, reusing its buffers.
type fetcher struct {
	wire, records         *bufio.Reader
	stored, plain, record []byte
	zstd                  *zstd.Decoder
}

func newFetcher() *fetcher {
	return &fetcher{wire: bufio.NewReaderSize(nil, 32<<10), records: bufio.NewReader(nil)}
}

// patientReader waits for as long as bytes keep coming, so that a slow link stalls nothing.
type patientReader struct{ conn *protocol.Conn }

func (r patientReader) Read(p []byte) (int, error) {
	_ = r.conn.SetReadDeadline(time.Now().Add(fetchWait + brokerTimeout))
	return r.conn.Read(p)
}

// fetch asks one broker for all of its partitions at once. The runs are valid until the next call.
func (f *fetcher) fetch(conn *protocol.Conn, topic string, partitions []int, offsets []int64, wait time.Duration) ([]fetchedRun, error) {
	wanted := fetch.RequestTopic{Topic: topic}
	for _, p := range partitions {
		wanted.Partitions = append(wanted.Partitions, fetch.RequestPartition{
			Partition: int32(p), CurrentLeaderEpoch: -1, FetchOffset: offsets[p], LogStartOffset: -1, PartitionMaxBytes: fetchBytes / 2,
		})
	}
	err := protocol.WriteRequest(conn, fetchVersion, 0, clientID, &fetch.Request{
		ReplicaID: -1, MaxWaitTime: int32(wait.Milliseconds()), MinBytes: 1, MaxBytes: fetchBytes,
		SessionEpoch: -1, Topics: []fetch.RequestTopic{wanted},
	})
	if err != nil {
		return nil, err
	}
	return f.readAnswer(patientReader{conn})
}

func (f *fetcher) readAnswer(r io.Reader) ([]fetchedRun, error) {
	f.wire.Reset(r)
	f.stored = f.stored[:0]
	var err error
	read := func(into any) {
		if err == nil {
			err = binary.Read(f.wire, binary.BigEndian, into)
		}
	}
	skip := func(n int) {
		if err == nil {
			_, err = f.wire.Discard(n)
		}
	}

	var head struct {
		_      [12]byte // size, correlation and throttling
		Code   int16
		_      int32 // session
		Topics int32
	}
	if read(&head); err != nil {
		return nil, err
	}
	if head.Code != 0 {
		return nil, kafkago.Error(head.Code)
	}
	var runs []fetchedRun
	for ; head.Topics > 0 && err == nil; head.Topics-- { // none if the client is over its quota
		var nameLength int16
		var partitions int32
		read(&nameLength)
		skip(int(nameLength))
		for read(&partitions); partitions > 0 && err == nil; partitions-- {
			var part struct {
				Partition int32
				Code      int16
				_         [24]byte // the ends of the log
				Aborted   int32
			}
			var size int32
			read(&part)
			skip(16 * int(max(part.Aborted, 0)))
			if read(&size); err == nil {
				run := fetchedRun{partition: int(part.Partition), code: part.Code}
				err = f.readBatches(&run, int(max(size, 0)))
				runs = append(runs, run)
			}
		}
	}
	return runs, err
}

func (f *fetcher) readBatches(run *fetchedRun, size int) error {
	for size > batchMagicAt {
		start, err := f.wire.Peek(min(size, batchHeaderEnd))
		if err != nil {
			return err
		}
		var padded [batchHeaderEnd]byte // the formats before Kafka 0.11 have shorter headers
		copy(padded[:], start)
		var batch fetchedBatch
		_, _ = binary.Decode(padded[:], binary.BigEndian, &batch.header)
		length := batchLengthEnd + int(batch.header.Length)
		if length <= batchMagicAt || length > size { // brokers cut the last batch short
			break
		}
		if length > maxRecordBatch {
			_, err = f.wire.Discard(length)
		} else if at := len(f.stored); at > maxRecordBatch+fetchBytes { // far more than was asked for
			break
		} else {
			f.stored = slices.Grow(f.stored, length)[:at+length]
			batch.data = f.stored[at:]
			_, err = io.ReadFull(f.wire, batch.data)
		}
		if err != nil {
			return err
		}
		size -= length
		run.batches = append(run.batches, batch)
		run.next = batch.header.BaseOffset + 1
		if batch.header.Magic == 2 {
			run.next += int64(max(batch.header.LastOffsetDelta, 0))
		}
	}
	_, err := f.wire.Discard(size)
	return err
}

// handOver gives h the records of a run from an offset on. h has all of its functions.
func (f *fetcher) handOver(run fetchedRun, from int64, h Handler) {
	for _, batch := range run.batches {
		if batch.data == nil {
			h.Oversized()
		} else if err := f.decode(batch, run.partition, from, h); errors.Is(err, xerial.ErrDstTooSmall) {
			h.Oversized()
		} else if err != nil {
			h.Corrupt()
		}
	}
}

func (f *fetcher) decode(batch fetchedBatch, partition int, from int64, h Handler) error {
	header := batch.header
	if header.Magic != 2 || len(batch.data) < batchHeaderEnd ||
		crc32.Checksum(batch.data[batchCRCEnd:], crc32.MakeTable(crc32.Castagnoli)) != header.CRC {
		return errBadRecords
	}
	if header.Attributes.Control() { // the end of a transaction
		return nil
	}
	plain, err := f.unpack(header.Attributes.Compression(), batch.data[batchHeaderEnd:])
	if err != nil {
		return err
	}
	defer plain.Close()
	f.records.Reset(io.LimitReader(plain, maxUnpackedBatch))
	for range header.Count {
		length, err := binary.ReadVarint(f.records)
		if err != nil || length < 0 {
			return errBadRecords
		}
		if length > 2*MaxMessage { // leaves room for a key and headers
			h.Oversized()
			if length > maxUnpackedBatch {
				return nil
			}
			if _, err := f.records.Discard(int(length)); err != nil {
				return err
			}
			continue
		}
		f.record = slices.Grow(f.record[:0], int(length))[:length]
		if _, err := io.ReadFull(f.records, f.record); err != nil {
			return err
		}
		delta, key, value, ok := splitRecord(f.record)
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

func (f *fetcher) unpack(compression compress.Compression, data []byte) (io.ReadCloser, error) {
	var err error
	switch compression {
	case compress.None:
		return io.NopCloser(bytes.NewReader(data)), nil
	case compress.Gzip, compress.Lz4:
		return compression.Codec().NewReader(bytes.NewReader(data)), nil
	case compress.Snappy: // kafka-go's readers for these two allocate whatever the data asks for
		f.plain = slices.Grow(f.plain[:0], min(snappyRatio*len(data), maxUnpackWindow))
		plain, err := xerial.DecodeCapped(f.plain, data)
		return io.NopCloser(bytes.NewReader(plain)), err
	case compress.Zstd:
		if f.zstd == nil {
			if f.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxUnpackWindow)); err != nil {
				return nil, err
			}
		}
		return io.NopCloser(f.zstd), f.zstd.Reset(bytes.NewReader(data))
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
