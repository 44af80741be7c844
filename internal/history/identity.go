package history

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxSources are remembered of a cache whose list keeps changing.
const maxSources = 1024

// Identity tells one cache from another. Two are the same if they have the same name and share a source.
type Identity struct {
	Name string `json:"name"`
	// Sources are the addresses, or whatever else is read. They must hold no password.
	Sources []string `json:"sources"`
}

func (i Identity) shared(other Identity) (n int) {
	for _, source := range i.Sources {
		if i.Name == other.Name && slices.Contains(other.Sources, source) {
			n++
		}
	}
	return n
}

// with adds the sources of an earlier run, so that going back to one of them finds the file.
func (i Identity) with(earlier Identity) Identity {
	i.Sources = slices.Clone(i.Sources)
	for _, source := range earlier.Sources {
		if len(i.Sources) < maxSources && !slices.Contains(i.Sources, source) {
			i.Sources = append(i.Sources, source)
		}
	}
	return i
}

// fileIn returns the path of its file: the one that was made for it, or else the one that shares most sources, or else a new one.
func (i Identity) fileIn(folder string) string {
	const prefix, suffix = "history-", ".db"
	sum := sha256.Sum256([]byte(i.Name + "\n" + strings.Join(slices.Compact(slices.Sorted(slices.Values(i.Sources))), "\n")))
	best, most := filepath.Join(folder, fmt.Sprintf("%s%x%s", prefix, sum[:6], suffix)), 0
	if _, err := os.Lstat(best); err == nil {
		return best
	}
	others, _ := os.ReadDir(folder) // a folder that cannot be read shows when the file is opened
	for _, other := range others {
		path := filepath.Join(folder, other.Name())
		if !strings.HasPrefix(other.Name(), prefix) || !strings.HasSuffix(path, suffix) {
			continue
		}
		if f, a, err := openToRead(path); err == nil {
			if f.close(); i.shared(a.Identity) > most {
				best, most = path, i.shared(a.Identity)
			}
		}
	}
	return best
}
