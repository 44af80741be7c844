package keyshape

import (
	"slices"
	"strings"
)

var lockWords = [...]string{"lock", "mutex", "lease", "flight", "build", "load", "refresh", "guard", "sync", "semaphore"}

// SaysLock reports whether a part of a key holds a word that locks are named with.
func SaysLock(text string) bool {
	return slices.ContainsFunc(lockWords[:], func(word string) bool { return strings.Contains(strings.ToLower(text), word) })
}
