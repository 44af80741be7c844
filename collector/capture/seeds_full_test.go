//go:build full

package capture

func seeds(few uint64) uint64 { return 5 * few }
