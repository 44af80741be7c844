package history

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"sync"

	"github.com/klauspost/compress/zstd"
	bolt "go.etcd.io/bbolt"

	"github.com/drover/drover/internal/mask"
)

// The format is described in docs/history.md, and every later release must read it. A new field or bucket needs no new version.
const formatVersion = 1

// The buckets, and the keys of the first.
const (
	metaBucket      = "meta"
	indexBucket     = "index"
	incidentsBucket = "incidents"
	chartsBucket    = "charts"
	loadsBucket     = "loads"
	actionsBucket   = "mitigations"
	learnedBucket   = "learned"

	formatKey = "format"
	aboutKey  = "about"
)

var buckets = []string{metaBucket, indexBucket, incidentsBucket, chartsBucket, loadsBucket, actionsBucket, learnedBucket}

// about says whose history a file holds, and how much of the keys it may show.
type about struct {
	Identity
	Masking mask.Policy `json:"masking"`
}

var errDamaged = errors.New("it is damaged")

func damage(cause any) error { return fmt.Errorf("%w (%.200s)", errDamaged, fmt.Sprint(cause)) }

func (p place) key() []byte {
	return append(binary.BigEndian.AppendUint64(nil, uint64(p.start)), p.id...)
}

func placeOf(key []byte) place {
	return place{int64(binary.BigEndian.Uint64(key)), string(key[8:])}
}

const (
	// Text that is shorter than compressFrom gains little, and the index must load quickly.
	compressFrom = 512
	largestValue = 64 << 20
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	// These options are valid, so neither can fail.
	compressor = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<16), zstd.WithEncoderCRC(false))
		return e
	})
	expander = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(maxReaders), zstd.WithDecoderMaxMemory(largestValue))
		return d
	})
)

func compress(text []byte) []byte {
	if len(text) < compressFrom {
		return text
	}
	return compressor().EncodeAll(text, nil)
}

func expand(data []byte) ([]byte, error) {
	if !bytes.HasPrefix(data, []byte("\x28\xb5\x2f\xfd")) {
		return data, nil
	}
	return expander().DecodeAll(data, nil)
}

// bbolt checks only its first two pages, so each value ends in a checksum of its key and itself.
func checksum(key, data []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, data)
}

func checked(key, value []byte) ([]byte, error) {
	end := len(value) - crc32.Size
	if end < 0 || binary.BigEndian.Uint32(value[end:]) != checksum(key, value[:end]) {
		return nil, damage("a record is missing or has the wrong checksum")
	}
	return value[:end], nil
}

func putBytes(tx *bolt.Tx, bucket string, key, data []byte) error {
	b := tx.Bucket([]byte(bucket))
	if bucket != learnedBucket {
		b.FillPercent = 0.9 // the others grow at their ends
	}
	return b.Put(key, binary.BigEndian.AppendUint32(data[:len(data):len(data)], checksum(key, data)))
}

func put[T any](tx *bolt.Tx, bucket string, key []byte, record T) error {
	text, err := json.Marshal(record)
	if err != nil {
		return fmt.Errorf("%w: %w", errUnfit, err)
	}
	return putBytes(tx, bucket, key, compress(text))
}

// errUnfit is for a record that JSON cannot hold, such as one with a time after the year 9999.
var errUnfit = errors.New("a record cannot be stored")

func decode[T any](key, value []byte, into *T) error {
	data, err := checked(key, value)
	if err != nil {
		return err
	}
	if data, err = expand(data); err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		return damage(err)
	}
	return nil
}

// each decodes all of a bucket's records.
func each[T any](tx *bolt.Tx, bucket string, use func(key []byte, record *T)) error {
	return tx.Bucket([]byte(bucket)).ForEach(func(key, value []byte) error {
		record := new(T)
		err := decode(key, value, record)
		if err == nil {
			use(key, record)
		}
		return err
	})
}
