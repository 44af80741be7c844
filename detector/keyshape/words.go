package keyshape

import (
	"regexp"
	"slices"
	"strings"
)

// The bytes that divide a key.
const (
	// Separators end a segment, both of a learned pattern and of a mitigation rule's capture.
	Separators = ":/|,;=#{}() "
	// MaskSeparators end a segment for masking. They add the & and ? that part a URL's parameters,
	// and leave out # and round brackets, so that a secret which holds those is hidden in one piece.
	MaskSeparators = ":/|,;=&?{} "
	// CommonJoiners join the words within a segment, and in some keys stand in for separators.
	CommonJoiners = "._-"
	// PrefixEnds are what usually stands between a prefix and an id. Alone, they name nothing.
	PrefixEnds = ":/" + CommonJoiners

	joiners = CommonJoiners + `~$!&\`
)

// The words that name locks and null markers. The detector has a key's traffic as evidence too, so its
// lists are wide. Mitigation goes by an id alone, where "download" or "none" may well be data, so it
// takes only what libraries add to a key, and only at the id's edges.
var (
	lockWords    = [...]string{"lock", "mutex", "lease", "flight", "build", "load", "refresh", "guard", "sync", "semaphore"}
	markerWord   = regexp.MustCompile(`(?i)(^|[^a-z])(null|nil|none|neg|negative|absent|missing|not[-_]?found|tombstone)([^a-z]|$)`)
	lockOrMarker = regexp.MustCompile(`(?i)[^a-z](lock|locked|mutex|lease|null|nil|building)$|^(lock|mutex|null)([^a-z]|$)|.\.lock|~`)
)

// SaysLock reports whether a part of a key holds a word that locks are named with.
func SaysLock(text string) bool {
	return slices.ContainsFunc(lockWords[:], func(word string) bool { return strings.Contains(strings.ToLower(text), word) })
}

// SaysMarker reports whether a pattern holds a word that null markers are named with.
func SaysMarker(pattern string) bool { return markerWord.MatchString(pattern) }

// WithoutMarker returns a pattern without those words, and without the separators at its end.
func WithoutMarker(pattern string) string {
	return strings.TrimRight(markerWord.ReplaceAllString(pattern, "$1"), PrefixEnds)
}

// IsLockOrMarkerID reports whether an id, such as 42.lock, shows by itself that its key holds no data.
func IsLockOrMarkerID(id string) bool { return lockOrMarker.MatchString(id) }

var versionWord = regexp.MustCompile(`(?i)(^|[^a-z])(ver|gen|ns|rev|tags?)([^a-z]|$)|cachetag|version|generation|namespace|epoch|salt|changed|modified|invalidat|delete_?all|flush|purge|checksum|timestamp`)

// SaysVersion reports whether a key is named as a version, a tag or a time that other keys depend on.
func SaysVersion(key string) bool { return versionWord.MatchString(key) }
