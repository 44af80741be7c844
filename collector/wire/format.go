// Package wire is the encoding in which events leave a process: for a Kafka topic, or as a recording.
// docs/wire-format.md describes it.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/drover/drover/collector"
)

const (
	// Magic begins every message, and so every recording.
	Magic = "\x89DRV"
	// Version is the version that is written, and the newest that is read.
	Version = 3

	// MaxMessage is the size of the largest message, and maxBody that of its content when unpacked.
	MaxMessage = 1 << 20
	maxBody    = 4 << 20
	// fullBody is the size at which an encoder asks for its message to be closed.
	fullBody = 256 << 10

	prefixLen = len(Magic) + 1 + 4
	// maxRun is the most events, or statements, in one batch.
	maxRun = 1024
	// maxNames is the most names of nodes and keyspaces in one message.
	maxNames = 4096
	maxName  = 4096
	maxState = 16 << 10
	maxQuery = 16 << 10
	// maxTime keeps sums and differences of times from overflowing.
	maxTime = 1 << 62
)

// The reasons why a message cannot be read.
var (
	ErrForeign   = errors.New("not a message of drover's")
	ErrCorrupt   = errors.New("the message is damaged")
	ErrOversized = errors.New("the message is larger than any that drover writes")
	ErrNewer     = errors.New("written by a newer drover; upgrade this one")
)

// Header says where a message comes from, and where it stands among that sender's messages.
type Header struct {
	Cache, Sender string
	// Instance is drawn at random by each encoder, and Sequence counts its messages from 1.
	Instance, Sequence uint64
	// Before counts the events and statements in all earlier messages, and Count those in this one.
	Before, Count uint64
	// SentAt is the sender's wall clock when the message was closed.
	SentAt collector.Time
	// IDSpace tells which Secret keyed the hashes of literals and ids.
	IDSpace uint64
	// Keyspaces is the number of keyspaces that shared one detector's memory at the sender, if it had one.
	Keyspaces uint64
	// Last is true when the sender has stopped, or its input has ended.
	Last bool
}

// The fields that follow an event's key, if it has them.
const (
	hasClient = 1 << iota // it differs from that of the event before
	hasFlags
	hasTTL
	hasSize
	hasWeight
	hasPart
	hasVerb
	allFields = 1<<iota - 1
)

// The fields that follow a new key's text, if it has them.
const (
	hasDB = 1 << iota
	hasHash
	isMasked
	hasIDs
	keyFieldBits = iota
)

// payloadLen checks the prefix of a message, and returns the length of what follows it.
func payloadLen(data []byte) (int, error) {
	switch {
	case len(data) < len(Magic) || string(data[:len(Magic)]) != Magic:
		return 0, ErrForeign
	case len(data) < prefixLen || data[len(Magic)] == 0:
		return 0, ErrCorrupt
	case data[len(Magic)] > Version:
		return 0, fmt.Errorf("format version %d was %w, which reads up to version %d", data[len(Magic)], ErrNewer, Version)
	}
	n := binary.LittleEndian.Uint32(data[len(Magic)+1:])
	if n > uint32(MaxMessage-prefixLen) {
		return 0, ErrOversized
	}
	return int(n), nil
}
