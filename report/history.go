package report

import "time"

// History is what an exporter has kept of the past, masked. It is safe for concurrent use, and never makes the watching wait.
type History interface {
	// Incidents returns one page of those that match, newest first.
	Incidents(Filter) IncidentPage
	// Incident returns one with its timeline.
	Incident(id string) (Incident, bool)
	// Totals counts those that match and are not standing, for each of Kinds. The filter's Kind, After and Limit are ignored.
	Totals(Filter) []KindTotal
	// Loads returns the origin loads of a cache, or of all, in steps of whole minutes from one time to another.
	Loads(cache string, from, to time.Time, step time.Duration) []LoadStep
	// Mitigations returns the latest actions in a span, newest first.
	Mitigations(since, until time.Time, limit int) []Mitigation
}

// EmptyName is how the empty key and its pattern show, and how a Filter chooses that pattern.
const EmptyName = "(empty)"

// Filter chooses incidents. A field that is empty lets all pass.
type Filter struct {
	Kind     Kind
	Severity Severity
	// Pattern and Cache must be equal. Search is any part of a key, a pattern or a query, in any letter case.
	Pattern, Cache, Search string
	// An incident passes if some of it lies between Since and Until.
	Since, Until time.Time
	// Standing, if set, chooses only those that are, or only those that are not.
	Standing *bool
	// After is the Next of the page before.
	After string
	Limit int
}

// IncidentPage is a part of the incidents that match a Filter.
type IncidentPage struct {
	Incidents []Incident `json:"incidents"`
	// Total counts those on all pages.
	Total int `json:"total"`
	// Next is empty on the last page.
	Next string `json:"next,omitempty"`
}

// LoadStep is the origin loads in one step of time.
type LoadStep struct {
	Start time.Time
	Loads uint64
	// Watched is false if drover was not running, so that nothing is known.
	Watched bool
	// Incidents counts those that began in it, and Critical the critical ones among them. Standing ones are left out.
	Incidents, Critical int
}

// StorageStatus says whether the history is being kept on disk.
type StorageStatus struct {
	// Enabled is false where none is wanted, as in the demo.
	Enabled bool `json:"enabled"`
	// Problem says why it is held only in memory for now, and what to do. It is empty while all is well.
	Problem string `json:"problem,omitempty"`
	// Notice tells of something that has happened to it, such as a damaged file that was set aside.
	Notice           string  `json:"notice,omitempty"`
	RetentionSeconds float64 `json:"retention_seconds,omitempty"`
	Bytes            uint64  `json:"bytes"`
	Incidents        uint64  `json:"incidents"`
	// Dropped counts the incidents and actions that found no room before their retention was over.
	Dropped uint64 `json:"dropped,omitempty"`
}
