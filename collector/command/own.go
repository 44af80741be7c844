package command

import (
	"bytes"
	"slices"
	"strings"

	"github.com/drover/drover/collector"
)

// drover spells its own commands as no client library does. Redis ignores the case of a name and
// MONITOR keeps it, so every source leaves these commands and their misses out wherever they come from:
// through NAT, over a unix socket, or from a second drover.
const (
	OwnAuth       = "aUtH"
	OwnHello      = "hElLo"
	OwnInfo       = "iNfO"
	OwnPing       = "pInG"
	OwnPSubscribe = "pSuBsCrIbE"
	OwnPTTL       = "pTtL"
	OwnCluster    = "cLuStEr"
	OwnQuit       = "qUiT"
	OwnReset      = "rEsEt"
	OwnSelect     = "sElEcT"

	OwnScan      = "sCaN"
	OwnRandomKey = "rAnDoMkEy"
	OwnMemory    = "mEmOrY"

	OwnXRead        = "xReAd"
	OwnPUnsubscribe = "pUnSuBsCrIbE"
	OwnReadOnly     = "rEaDoNlY"
)

// OwnKeyPrefix begins the name of every key that drover makes for itself.
const OwnKeyPrefix = "drover:"

// drover reads keys with these prefixes, and never makes them.
const (
	LeaseKeyPrefix = OwnKeyPrefix + "lease:"
	ProbeKeyPrefix = OwnKeyPrefix + "probe:"
)

// Own spells a command's name as drover's own: small and capital letters in turn.
func Own(name string) string {
	spelled := []byte(strings.ToLower(name))
	for i := 1; i < len(spelled); i += 2 {
		spelled[i] -= 'a' - 'A'
	}
	return string(spelled)
}

// IsOwn reports whether a name is spelled as Own does.
func IsOwn(name []byte) bool {
	for i, c := range name {
		if first := "aA"[i&1]; c-first >= 26 {
			return false
		}
	}
	return len(name) > 2
}

// KeepOwnWrites reduces the events from first on, those of one of drover's own commands, to its writes to the
// application's keys. They are no traffic, but the detector must know the new deadlines.
func KeepOwnWrites(b *collector.Batch, first int) {
	kept := slices.DeleteFunc(b.Events[first:], func(e collector.Event) bool {
		return e.Op.IsRead() || bytes.HasPrefix(b.Key(&e), []byte(OwnKeyPrefix))
	})
	for i := range kept {
		kept[i].Flags, kept[i].Weight = kept[i].Flags|collector.Own, 0
	}
	b.Events = b.Events[:first+len(kept)]
}
