//go:build !amd64 && !arm64

package detector

func prefetch(_, _ *keyState, _ *uint32) {}
