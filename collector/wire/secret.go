package wire

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"

	"github.com/drover/drover/collector"
)

// Secret keys the hashes of literals and keys. A plain hash of a phone number or a PIN is found by trying them
// all. It is not safe for concurrent use.
type Secret struct {
	cipher cipher.Block
	block  [aes.BlockSize]byte
	space  uint64
}

// NewSecret derives a secret from a text that processes share. Without one it draws its own.
func NewSecret(shared string) *Secret {
	if shared == "" {
		shared = rand.Text()
	}
	sum := sha256.Sum256([]byte("drover literals\x00" + shared))
	block, _ := aes.NewCipher(sum[:16]) // fails only for a key of another length
	return &Secret{cipher: block, space: binary.LittleEndian.Uint64(sum[16:]) | 1}
}

// key returns the keyed form of a hash. Zero, which means none, stays.
func (s *Secret) key(hash uint64) uint64 {
	if hash == 0 {
		return 0
	}
	clear(s.block[8:])
	binary.LittleEndian.PutUint64(s.block[:], hash)
	s.cipher.Encrypt(s.block[:], s.block[:])
	return max(binary.LittleEndian.Uint64(s.block[:]), 1)
}

// Apply keys a batch of a log that is read here, so that it matches the keys that forwarders send.
func (s *Secret) Apply(b *collector.Batch) {
	b.IDSpace = s.space
	for i := range b.Statements {
		literals := b.Literals(&b.Statements[i])
		for j, hash := range literals {
			literals[j] = s.key(hash)
		}
	}
}
