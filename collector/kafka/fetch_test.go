package kafka

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestEveryCompressionIsReadAndOversizedValuesAreSkipped(t *testing.T) {
	t.Parallel()
	b, c := wireBroker(t, 1)
	l := listen(t, c, consumeWire)
	var want []string
	largest := strings.Repeat("x", MaxMessage)
	codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
	for _, codec := range codecs {
		writeTo(t, b, 0, codec, "first", largest+"x", largest, largest+largest+"x", "last")
		want = append(want, "first", largest, "last")
	}
	writeTo(t, b, 0, kgo.NoCompression(), strings.Repeat("x", maxRecordBatch))
	writeTo(t, b, 0, kgo.NoCompression(), "end")
	l.expect(t, append(want, "end")...)
	if h := l.now(); h.oversized != 2*len(codecs)+1 || h.corrupt != 0 {
		t.Errorf("%d oversized and %d corrupt", h.oversized, h.corrupt)
	}
}

func storedRecords(values ...string) (data []byte) {
	for i, v := range values {
		body := (&kmsg.Record{OffsetDelta: int32(i), Value: []byte(v)}).AppendTo(nil)[1:]
		data = append(binary.AppendVarint(data, int64(len(body))), body...)
	}
	return data
}

// storedBatch takes two offsets, whatever it claims to hold.
func storedBatch(offset int64, attributes int16, count int32, records []byte) []byte {
	data := (&kmsg.RecordBatch{
		FirstOffset: offset, Length: int32(batchHeaderEnd - batchLengthEnd + len(records)), Magic: 2,
		Attributes: attributes, LastOffsetDelta: 1, NumRecords: count, Records: records,
	}).AppendTo(nil)
	binary.BigEndian.PutUint32(data[batchMagicAt+1:], crc32.Checksum(data[batchCRCEnd:], crc32.MakeTable(crc32.Castagnoli)))
	return data
}

func fetchAnswer(batches ...[]byte) []byte {
	return (&kmsg.FetchResponse{Version: fetchVersion, Topics: []kmsg.FetchResponseTopic{{
		Topic: wireTopic,
		Partitions: []kmsg.FetchResponseTopicPartition{{
			AbortedTransactions: make([]kmsg.FetchResponseTopicPartitionAbortedTransaction, 2),
			RecordBatches:       slices.Concat(batches...),
		}},
	}}}).AppendTo(make([]byte, 8))
}

// Not parallel, since it counts the process's allocations.
func TestBadBatchesAreSkippedInLittleMemory(t *testing.T) {
	two := storedRecords("a", "b")
	flipped := storedBatch(2, 0, 2, two)
	flipped[len(flipped)-2]++
	oldFormat := storedBatch(2, 0, 2, two)
	oldFormat[batchMagicAt] = 1

	var bomb bytes.Buffer
	packer, _ := zstd.NewWriter(&bomb, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<20))
	_, _ = packer.Write(binary.AppendVarint(nil, 32<<20))
	_, _ = packer.Write(make([]byte, 32<<20))
	packer.Close()

	for name, c := range map[string]struct {
		batch              []byte
		oversized, corrupt int
	}{
		"wrong checksum":      {flipped, 0, 1},
		"old format":          {oldFormat, 0, 1},
		"unknown compression": {storedBatch(2, 7, 2, two), 0, 1},
		"not gzip":            {storedBatch(2, 1, 2, two), 0, 1},
		"not lz4":             {storedBatch(2, 3, 2, two), 0, 1},
		"not zstd":            {storedBatch(2, 4, 2, two), 0, 1},
		"huge count":          {storedBatch(2, 0, 1<<31-1, nil), 0, 1},
		"snappy claims 1 GiB": {storedBatch(2, 2, 1, append(binary.AppendUvarint(nil, 1<<30), two...)), 1, 0},
		"packed 32 MiB":       {storedBatch(2, 4, 1, bomb.Bytes()), 1, 0},
		"transaction marker":  {storedBatch(2, 0x30, 2, two), 0, 0},
		"emptied by cleaning": {storedBatch(2, 0, 0, nil), 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			cut := storedBatch(6, 0, 2, two)
			answer := fetchAnswer(storedBatch(0, 0, 2, storedRecords("seen", "before")), c.batch,
				storedBatch(4, 0, 2, storedRecords("after", "last")), cut[:len(cut)-1])
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			f, l := newFetcher(), &listener{}
			runs, err := f.readAnswer(bytes.NewReader(answer))
			if err != nil || len(runs) != 1 || runs[0].next != 6 {
				t.Fatalf("runs %v, error %v", runs, err)
			}
			f.handOver(runs[0], 1, l.handler())
			runtime.ReadMemStats(&after)

			l.expect(t, "before", "after", "last")
			if h := l.now(); h.oversized != c.oversized || h.corrupt != c.corrupt {
				t.Errorf("%d oversized and %d corrupt", h.oversized, h.corrupt)
			}
			if used := after.TotalAlloc - before.TotalAlloc; used > 8<<20 {
				t.Errorf("allocated %d bytes", used)
			}
		})
	}
}

func FuzzFetchAnswer(f *testing.F) {
	two := storedRecords("a", "b")
	f.Add(fetchAnswer(storedBatch(0, 0, 2, two)), int16(0), int32(2))
	for compression := range int16(5) {
		f.Add(two, compression, int32(2))
	}
	fetcher := newFetcher()
	f.Fuzz(func(t *testing.T, data []byte, attributes int16, count int32) {
		h := Handler{Message: func(_ int, _, value []byte) {
			if len(value) > MaxMessage {
				t.Errorf("handed over %d bytes", len(value))
			}
		}}.complete()
		for _, answer := range [][]byte{data, fetchAnswer(storedBatch(0, attributes, count, data))} {
			runs, _ := fetcher.readAnswer(bytes.NewReader(answer))
			for _, run := range runs {
				fetcher.handOver(run, 0, h)
			}
		}
	})
}
