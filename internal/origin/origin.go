// Package origin loads a key's value from where the application would: an HTTP endpoint or a database.
package origin

import "time"

// Config says how to reach an origin. Exactly one of HTTP and SQL is set.
type Config struct {
	HTTP *HTTP
	SQL  *SQL
	// Timeout, MaxBytes and Rate (loads a second) have defaults.
	Timeout  time.Duration
	MaxBytes int64
	Rate     float64
}

// HTTP is an endpoint that answers 200 with the bytes to store, 204 when it has refilled the key
// itself, and 404 when the thing does not exist.
type HTTP struct {
	// URL holds captures such as {id} in its path or in the values of its query.
	URL     string
	Headers []Header
}

// Header is a request header. Its value is given in exactly one way.
type Header struct{ Name, Value, Env, File string }

// SQL is a query that returns one row with one column, or no row.
type SQL struct {
	// The connection string is in a variable or in a file.
	DSNEnv, DSNFile string
	// Query has a parameter for each capture, in order.
	Query        string
	AllowReplica bool
}

// Outcome is what an origin said. A failure is an error, never an outcome.
type Outcome uint8

// The outcomes.
const (
	Found Outcome = iota + 1
	NotFound
	Refilled
)

// Answer is the result of a load.
type Answer struct {
	Outcome Outcome
	Value   []byte
}
