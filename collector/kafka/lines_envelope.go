package kafka

import (
	"bytes"

	"github.com/zeebo/xxh3"

	"github.com/drover/drover/collector/unwrap"
)

const noOffset = unwrap.NoOffset

// piece is a part of one log, out of the shipper's envelope.
type piece struct {
	unwrap.Entry
	// size is the memory that it keeps alive.
	size int
}

// originID tells logs apart by what the shipper says of them, or else by the message's key.
func originID(p piece, key []byte) [3]uint64 {
	id := [3]uint64{xxh3.HashString(p.Host), xxh3.HashString(p.File)}
	if p.Host == "" {
		id[2] = xxh3.Hash(key)
	}
	return id
}

// pieces hands the pieces of a message to take, and counts the JSON objects that hold none.
func (l *Lines) pieces(key, message []byte, take func(piece)) (empty int) {
	message = bytes.TrimPrefix(message, []byte("\ufeff"))
	if o := l.origins[originID(piece{}, key)]; o == nil || !o.feed.InQuotes() {
		size := len(message)
		if empty, isJSON := unwrap.Entries(message, func(e unwrap.Entry) { take(piece{e, size + len(e.Text)}); size = len(e.Text) }); isJSON {
			return empty
		}
	}
	take(piece{unwrap.Entry{Text: string(bytes.TrimSuffix(message, []byte("\n"))) + "\n", Offset: noOffset}, len(message)})
	return 0
}
