package kafka

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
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

func TestReadersWorkWithEachVersionOfFetch(t *testing.T) {
	t.Parallel()
	for version := int16(oldestFetch - 1); version <= 11; version++ {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) {
			t.Parallel()
			offered := kversion.V2_3_0()
			if version == 6 { // as Azure Event Hubs
				offered = kversion.V1_0_0()
			}
			offered.SetMaxKeyVersion(kmsg.Fetch.Int16(), version)
			_, c := brokerWithLogin(t, "plain", true, kfake.MaxVersions(offered))
			if version < oldestFetch {
				if err := tailWire(t.Context(), c, Handler{}); err == nil || !strings.Contains(err.Error(), "upgrade it") {
					t.Errorf("got %v", err)
				}
				return
			}
			member, tail := listen(t, c, consumeWire), listen(t, c, tailWire)
			p, _ := startProducer(t, c, 1<<20)
			p.Send(numberedRecord("k", 1))
			member.expect(t, "1")
			tail.expect(t, "1")
		})
	}
}

func TestReadersSkipAbortedTransactionsAndTheirMarkers(t *testing.T) {
	t.Parallel()
	b, c := wireBroker(t, 1)
	listen(t, c, consumeWire).stop()
	live := listen(t, c, tailWire)
	client, err := kgo.NewClient(kgo.SeedBrokers(b.Addr()), kgo.TransactionalID("shipper"), kgo.DefaultProduceTopic(wireTopic))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	var want []string
	for i, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		inside, beside := fmt.Sprint("inside ", i), fmt.Sprint("beside ", i)
		if err := errors.Join(client.BeginTransaction(), client.ProduceSync(t.Context(), kgo.StringRecord(inside)).FirstErr()); err != nil {
			t.Fatal(err)
		}
		b.Produce(wireTopic, nil, []byte(beside))
		if err := client.EndTransaction(t.Context(), end); err != nil {
			t.Fatal(err)
		}
		if end == kgo.TryCommit {
			want = append(want, inside)
		}
		want = append(want, beside)
	}
	b.Produce(wireTopic, nil, []byte("end"))
	for _, l := range []*listener{live, listen(t, c, consumeWire)} { // as they come, and all in one fetch
		l.expect(t, append(want, "end")...)
		if h := l.now(); h.oversized+h.corrupt > 0 {
			t.Errorf("%d oversized and %d corrupt", h.oversized, h.corrupt)
		}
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
	binary.BigEndian.PutUint32(data[batchCRCEnd-4:], crc32.Checksum(data[batchCRCEnd:], crc32.MakeTable(crc32.Castagnoli)))
	return data
}

// sized puts before batches the size that they have in an answer.
func sized(batches ...[]byte) []byte {
	data := slices.Concat(batches...)
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), data...)
}

// Not parallel, since it counts the process's allocations.
func TestBadBatchesAreSkippedInLittleMemory(t *testing.T) {
	two := storedRecords("a", "b")
	flipped := storedBatch(2, 0, 2, two)
	flipped[len(flipped)-2]++
	oldFormat := storedBatch(2, 0, 2, two)
	oldFormat[batchCRCEnd-5] = 1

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
			answer := sized(storedBatch(0, 0, 2, storedRecords("seen", "before")), c.batch,
				storedBatch(4, 0, 2, storedRecords("after", "last")), cut[:len(cut)-1])
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			var run fetchedRun
			l := &listener{}
			if _, err := run.Stored.ReadFrom(bytes.NewReader(answer)); err != nil || run.Stored.next != 6 {
				t.Fatalf("run %v, error %v", run, err)
			}
			new(unpacker).handOver(run, 1, l.handler())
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

func FuzzStoredBatches(f *testing.F) {
	two := storedRecords("a", "b")
	f.Add(sized(storedBatch(0, 0, 2, two)), int16(0), int32(2))
	for compression := range int16(5) {
		f.Add(two, compression, int32(2))
	}
	var u unpacker
	f.Fuzz(func(t *testing.T, data []byte, attributes int16, count int32) {
		h := Handler{Message: func(_ int, _, value []byte) {
			if len(value) > MaxMessage {
				t.Errorf("handed over %d bytes", len(value))
			}
		}}.complete()
		for _, answer := range [][]byte{data, sized(storedBatch(0, attributes, count, data))} {
			var run fetchedRun
			_, _ = run.Stored.ReadFrom(bytes.NewReader(answer))
			u.handOver(run, 0, h)
		}
	})
}
