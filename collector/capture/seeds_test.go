//go:build !full

package capture

// seeds returns how many seeds a property test tries.
func seeds(few uint64) uint64 { return few }
