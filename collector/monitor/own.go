package monitor

// drover spells its own commands as no client library does. Redis ignores the case of a name and
// MONITOR keeps it, so a Reader leaves these commands and their misses out wherever they come from:
// through NAT, over a unix socket, or from a second drover. None of them reads or changes a value.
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
	OwnWait       = "wAiT"
	OwnSelect     = "sElEcT"
)

func isOwn(name []byte) bool {
	switch string(name) {
	case OwnAuth, OwnHello, OwnInfo, OwnPing, OwnPSubscribe, OwnPTTL, OwnSelect, OwnCluster, OwnQuit, OwnReset, OwnWait:
		return true
	}
	return false
}
