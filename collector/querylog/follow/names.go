package follow

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Entry is a regular file that a pattern matches.
type Entry struct {
	Path string
	Info fs.FileInfo
}

// IsSet reports whether pattern is a directory or a glob, rather than the name of one file.
func IsSet(pattern string) bool {
	if info, err := os.Stat(pattern); err == nil {
		return info.IsDir()
	}
	return strings.ContainsAny(pattern, "*?[")
}

// List returns the regular files behind a path, a directory or a glob, by name. It is no error if
// there are none.
func List(pattern string) ([]Entry, error) {
	var paths []string
	switch info, err := os.Stat(pattern); {
	case err == nil && info.IsDir():
		children, err := os.ReadDir(pattern)
		if err != nil {
			return nil, err
		}
		for _, child := range children {
			paths = append(paths, filepath.Join(pattern, child.Name()))
		}
	case err == nil && info.Mode().IsRegular():
		return []Entry{{pattern, info}}, nil
	case errors.Is(err, fs.ErrPermission):
		return nil, err
	case err != nil && IsSet(pattern):
		if paths, err = filepath.Glob(pattern); err != nil {
			return nil, &fs.PathError{Op: "match", Path: pattern, Err: err}
		}
		// Glob passes over a directory that it may not read.
		if len(paths) == 0 {
			if _, err := os.ReadDir(filepath.Dir(pattern)); errors.Is(err, fs.ErrPermission) {
				return nil, err
			}
		}
	}
	var entries []Entry
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			entries = append(entries, Entry{path, info})
		}
	}
	return entries, nil
}

var (
	timestamp      = regexp.MustCompile(`\d{4}-?\d\d-?\d\d[-_\d]*`)
	rotationSuffix = regexp.MustCompile(`([-.]\d*)?(\.gz)?$`)
)

// Name is what a file's name says of it. PostgreSQL can write each record to a .log, a .csv and a
// .json file, and rotates each by its own size, so their timestamps need not agree.
type Name struct {
	family string
	rank   int
}

// NameOf returns the Name of the file at path.
func NameOf(path string) Name {
	base := rotationSuffix.ReplaceAllString(timestamp.ReplaceAllString(filepath.Base(path), ""), "")
	rank := max(0, slices.Index([]string{".log", ".json", ".csv"}, filepath.Ext(base)))
	if rank > 0 {
		base = strings.TrimSuffix(base, filepath.Ext(base))
	}
	// On RDS the twin of postgresql.log.DATE is postgresql.log.DATE.csv.
	return Name{filepath.Join(filepath.Dir(path), strings.TrimSuffix(strings.TrimRight(base, "."), ".log")), rank}
}

// YieldsTo reports whether records that are written while other is, are counted there.
func (n Name) YieldsTo(other Name) bool { return n.rank < other.rank && n.family == other.family }
