package kafka

import (
	"context"
	"encoding/binary"
	"io"
	"math/bits"
	"slices"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/fetch"
)

const (
	oldestFetch    = 4 // the first version with transactions and today's batches
	fetchBytes     = 4 << 20
	fetchWait      = time.Second // a broker answers sooner when a message arrives
	maxRecordBatch = 16 << 20    // as stored; a larger one is skipped unread
)

// fetchAnswer takes the place of kafka-go's fetch.Response, and leaves the batches as they are stored.
// kafka-go would unpack them all at once whatever that takes, trust the counts in them, hand over
// aborted records, and not say where a batch ends that it cannot decode.
type fetchAnswer struct {
	ThrottleTimeMs int32 `kafka:"min=v1,max=v11"`
	ErrorCode      int16 `kafka:"min=v7,max=v11"`
	SessionID      int32 `kafka:"min=v7,max=v11"`
	Topics         []struct {
		Topic      string       `kafka:"min=v0,max=v11"`
		Partitions []fetchedRun `kafka:"min=v0,max=v11"`
	} `kafka:"min=v0,max=v11"`
}

// fetchedRun is what a fetch brought for one partition.
type fetchedRun struct {
	Partition            int32                       `kafka:"min=v0,max=v11"`
	ErrorCode            int16                       `kafka:"min=v0,max=v11"`
	HighWatermark        int64                       `kafka:"min=v0,max=v11"`
	LastStableOffset     int64                       `kafka:"min=v4,max=v11"`
	LogStartOffset       int64                       `kafka:"min=v5,max=v11"`
	Aborted              []fetch.ResponseTransaction `kafka:"min=v4,max=v11"`
	PreferredReadReplica int32                       `kafka:"min=v11,max=v11"`
	Stored               storedBatches               `kafka:"min=v0,max=v11"`
}

func (*fetchAnswer) ApiKey() protocol.ApiKey { return protocol.Fetch } //nolint:revive // The name is kafka-go's.

// kafka-go's table of messages has no lock, so it can be changed only now.
func init() { protocol.Register(&fetch.Request{}, &fetchAnswer{}) } //nolint:gochecknoinits // See above.

// fetch asks one leader for all of its partitions at once, which kafka-go's Client cannot.
func (c *cluster) fetch(ctx context.Context, partitions []int, offsets []int64, wait time.Duration) ([]fetchedRun, error) {
	wanted := fetch.RequestTopic{Topic: c.topic}
	for _, p := range partitions {
		wanted.Partitions = append(wanted.Partitions, fetch.RequestPartition{
			Partition: int32(p), CurrentLeaderEpoch: -1, FetchOffset: offsets[p], LogStartOffset: -1, PartitionMaxBytes: fetchBytes / 2,
		})
	}
	response, err := c.RoundTrip(ctx, nil, &fetch.Request{
		ReplicaID: -1, MaxWaitTime: int32(wait.Milliseconds()), MinBytes: 1, MaxBytes: fetchBytes,
		IsolationLevel: int8(kafkago.ReadCommitted), SessionEpoch: -1, Topics: []fetch.RequestTopic{wanted},
	})
	if err != nil {
		return nil, err
	}
	switch answer := response.(*fetchAnswer); {
	case answer.ErrorCode != 0:
		return nil, kafkago.Error(answer.ErrorCode)
	case len(answer.Topics) == 0: // the client is over its quota
		return nil, nil
	default:
		return answer.Topics[0].Partitions, nil
	}
}

// recordBatchHeader is the wire form of what precedes the records of a batch.
type recordBatchHeader struct {
	BaseOffset      int64
	Length          int32 // of all that follows this field
	_               int32 // the leader's epoch
	Magic           int8
	CRC             uint32 // of all that follows this field
	Attributes      protocol.Attributes
	LastOffsetDelta int32
	_               [16]byte // times
	ProducerID      int64
	_               [6]byte // its epoch and sequence
	Count           int32
}

const (
	batchLengthEnd = 12
	batchCRCEnd    = 21
	batchHeaderEnd = 61
)

// fetchedBatch is a batch as it is stored.
type fetchedBatch struct {
	header recordBatchHeader
	data   []byte // with the header; nil if it was too large to hold
	buffer *[]byte
}

type storedBatches struct {
	batches []fetchedBatch
	next    int64 // the offset after the last batch
}

// batchBuffers has a pool for each power of two, so that no batch holds over twice its size.
var batchBuffers [bits.UintSize]sync.Pool

func poolOf(size int) int { return bits.Len(uint(size - 1)) }

func batchBuffer(size int) *[]byte {
	if buffer, ok := batchBuffers[poolOf(size)].Get().(*[]byte); ok {
		return buffer
	}
	return new(make([]byte, 1<<poolOf(size)))
}

// release ends the use of the batches' data.
func (s *storedBatches) release() {
	for _, batch := range s.batches {
		batchBuffers[poolOf(len(*batch.buffer))].Put(batch.buffer)
	}
}

// ReadFrom is called by kafka-go's decoder, at the size that precedes the batches.
func (s *storedBatches) ReadFrom(r io.Reader) (int64, error) {
	var size int32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return 0, err
	}
	rest := &io.LimitedReader{R: r, N: int64(size)}
	for held := int64(0); rest.N > batchLengthEnd && held <= fetchBytes; {
		var start [batchHeaderEnd]byte // the formats before Kafka 0.11 fill only a part
		if _, err := io.ReadFull(rest, start[:batchLengthEnd]); err != nil {
			return 0, err
		}
		length := int64(binary.BigEndian.Uint32(start[batchLengthEnd-4:]))
		if length > rest.N { // brokers cut the last batch short
			break
		}
		kept := batchHeaderEnd
		if length <= maxRecordBatch {
			kept = batchLengthEnd + int(length)
		}
		buffer := batchBuffer(kept)
		data := (*buffer)[:kept]
		read, err := io.ReadFull(rest, data[copy(data, start[:batchLengthEnd]):])
		if err != nil {
			return 0, err
		}
		batch := fetchedBatch{data: data, buffer: buffer}
		copy(start[:], data)
		_, _ = binary.Decode(start[:], binary.BigEndian, &batch.header)
		if held += int64(len(data)); length > maxRecordBatch {
			batch.data = nil
			if _, err := io.CopyN(io.Discard, rest, length-int64(read)); err != nil {
				return 0, err
			}
		}
		s.batches, s.next = append(s.batches, batch), batch.header.BaseOffset+1
		if batch.header.Magic == 2 {
			s.next += int64(max(batch.header.LastOffsetDelta, 0))
		}
	}
	_, err := io.CopyN(io.Discard, rest, rest.N)
	return 4 + int64(max(size, 0)), err
}

// committed leaves out the batches of aborted transactions, and the markers that end any transaction.
func (run fetchedRun) committed() (batches []fetchedBatch) {
	aborted := slices.Clone(run.Aborted)
	for _, batch := range run.Stored.batches {
		header := batch.header
		covers := func(t fetch.ResponseTransaction) bool {
			return t.ProducerID == header.ProducerID && t.FirstOffset <= header.BaseOffset
		}
		if header.Magic == 2 && header.Attributes.Control() {
			aborted = slices.DeleteFunc(aborted, covers)
		} else if !header.Attributes.Transactional() || !slices.ContainsFunc(aborted, covers) {
			batches = append(batches, batch)
		}
	}
	return batches
}
