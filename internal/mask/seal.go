package mask

import (
	"encoding/hex"
	"regexp"
	"slices"
	"strings"
	"unsafe"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector/keyshape"
	"github.com/drover/drover/detector/timeslot"
)

// A key that leaves the process before it has been judged is sealed: each hidden part gives way to a
// stand-in, which is shown as that part would have been. The detector must sort the key as it would
// the real one, so a stand-in has no separator, has a digit only if it stands for an id, and spells its
// digest in letters, lest that be taken for a time.
const (
	sealMark     = "…"
	standsForID  = '0'
	standsForAny = 'w'
	digestLetter = 'g'
)

var standIn = regexp.MustCompile(sealMark + `[0w]([g-v]{12})([0-9A-Za-z]{0,3})` + sealMark)

// IsSealed reports whether a key, or a pattern, holds a stand-in. It then names nothing on the server.
func IsSealed(key string) bool { return len(standIns(key)) > 0 }

func standIns(s string) [][]int {
	if !strings.Contains(s, sealMark) {
		return nil
	}
	return standIn.FindAllStringSubmatchIndex(s, -1)
}

// Seal appends to dst what may leave the process of a key that was seen at a time. If what it hides
// is guessable, no plain hash of the key may leave either.
func (m *Masker) Seal(dst, key []byte, at collector.Time) (sealed []byte, guessable bool) {
	s := unsafe.String(unsafe.SliceData(key), len(key)) // nothing keeps s, and a copy of each key is dear
	if m.showsWhole(s) {
		return append(dst, key...), false
	}
	var secrets []span
	spans := appendSecrets(make([]span, 0, usualSecrets), s)
	if len(spans) == 0 && m.mode != Patterns {
		return append(dst, key...), false
	}
	if m.mode == Patterns {
		secrets = slices.Clone(spans)
		for start, end := range keyshape.Variables(key) {
			// The time in a key tells of no single thing, and a verdict rests on it.
			from, to := 0, 0
			if slot, found := timeslot.Find(key[start:end], at.UTC()); found {
				from, to = slot.Place()
			}
			spans = append(spans, span{start, start + from}, span{start + to, end})
		}
	}
	done := 0
	for _, hidden := range apart(spans, standIns(s)) {
		dst = append(append(dst, s[done:hidden.start]...), sealMark...)
		part := s[hidden.start:hidden.end]
		guessable = guessable || isGuessable(part)
		isID := keyshape.IsID(bytesOf(part))
		if isID {
			dst = append(dst, standsForID)
		} else {
			dst = append(dst, standsForAny)
		}
		for _, b := range m.sum(part) {
			dst = append(dst, digestLetter+b>>4, digestLetter+b&15)
		}
		if m.mode != Patterns || !isID && slices.Contains(secrets, hidden) { // a word may be part of a pattern
			dst = append(dst, hint(s, hidden)...)
		}
		dst, done = append(dst, sealMark...), hidden.end
	}
	return append(dst, s[done:]...), guessable || m.mode == Patterns
}

// apart joins the spans that touch, and cuts the stand-ins out of them, since those are hidden already.
func apart(spans []span, standIns [][]int) []span {
	if len(spans) == 1 && len(standIns) == 0 && spans[0].start < spans[0].end {
		return spans
	}
	spans = slices.DeleteFunc(spans, func(s span) bool { return s.start == s.end })
	slices.SortFunc(spans, func(a, b span) int { return a.start - b.start })
	joined := spans[:0]
	for _, s := range spans {
		if last := len(joined) - 1; last >= 0 && s.start <= joined[last].end {
			joined[last].end = max(joined[last].end, s.end)
		} else {
			joined = append(joined, s)
		}
	}
	if len(standIns) == 0 {
		return joined
	}
	var rest []span
	for _, s := range joined {
		for _, at := range standIns {
			if at[0] < s.end && at[1] > s.start {
				if at[0] > s.start {
					rest = append(rest, span{s.start, at[0]})
				}
				s.start = at[1]
			}
		}
		if s.start < s.end {
			rest = append(rest, s)
		}
	}
	return rest
}

// show escapes s, and writes each stand-in as its hint and its digest.
func show(s string) string {
	out, done := "", 0
	for _, at := range standIns(s) {
		out, done = out+Escape(s[done:at[0]])+s[at[4]:at[5]]+digestMark+sealedDigest(s, at), at[1]
	}
	return out + Escape(s[done:])
}

// sealedDigest returns the digest of the part behind the stand-in that was found in s at a place.
func sealedDigest(s string, at []int) string {
	var sum [digestLen]byte
	for i, letter := range []byte(s[at[2]:at[3]]) {
		sum[i/2] = sum[i/2]<<4 | (letter - digestLetter)
	}
	return hex.EncodeToString(sum[:])
}
