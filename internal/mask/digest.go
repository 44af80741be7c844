package mask

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
)

const digestLen = 6

// digester keys digests. A plain hash of a code or a phone number is found by trying them all.
type digester struct{ key [16]byte }

func newDigester(secret string) digester {
	if secret == "" {
		secret = rand.Text()
	}
	sum := sha256.Sum256([]byte("drover keys\x00" + secret))
	return digester{[16]byte(sum[:])}
}

// sum takes one block of SHA-256 for most parts, where HMAC takes four. Cut this short, it cannot be extended.
func (d *digester) sum(s string) [digestLen]byte {
	var room [128]byte
	sum := sha256.Sum256(append(append(room[:0], d.key[:]...), s...))
	return [digestLen]byte(sum[:])
}

func (d *digester) digest(s string) string {
	sum := d.sum(s)
	return hex.EncodeToString(sum[:])
}

// keyedID returns an id of the same form.
func (d *digester) keyedID(id string) string {
	return (d.digest(id) + d.digest(id+"+"))[:len("0123456789abcdef")]
}

// isGuessable reports whether a hidden part could be found by trying candidates against a plain hash,
// as a code, an address or a number can, and a UUID or a long token cannot.
func isGuessable(part string) bool {
	const shortest = 22
	return len(part) < shortest || all(part, digit) || !all(part, hexDigit|dash|underscore) && (!all(part, alnum) || !isRandom(part))
}
