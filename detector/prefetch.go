//go:build amd64 || arm64

package detector

// prefetch asks the processor for two keys' slots and a counter. Unlike a load, it does not wait for them.
//
//go:noescape
func prefetch(a, b *keyState, counter *uint32)
