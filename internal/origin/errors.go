package origin

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
)

// Failures that a caller can tell apart with errors.Is.
var (
	ErrBreakerOpen = errors.New("the origin keeps failing, so loads are paused for a few seconds")
	ErrBadID       = errors.New("the id cannot be looked up")
	ErrTooLarge    = errors.New("the value is over the origin's size limit")
	ErrReplica     = errors.New("the database is a replica or is read-only, and may hold old data: use the primary, or set allow_replica")

	errBadResult = errors.New("the query must return one row with one non-NULL column, or no row")
	errCancelled = errors.New("the load was cancelled")
)

// sparesBreaker reports whether a failure says nothing about the origin's health. Ids come from
// strangers, who must not be able to pause the loads of every other key.
func sparesBreaker(err error) bool {
	return errors.Is(err, errCancelled) || errors.Is(err, ErrBadID) || errors.Is(err, ErrTooLarge) || errors.Is(err, errBadResult)
}

func tooLarge(limit int64) error { return fmt.Errorf("%w of %d bytes", ErrTooLarge, limit) }

// connectionError keeps only causes that are known to be safe to show. The libraries' own
// messages quote URLs, connection strings and whatever the server sent.
func connectionError(err error) error {
	if cause, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the origin is not trusted: %w", cause)
	}
	if cause, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Errorf("the origin's host name was not resolved: %s", cause.Err)
	}
	if cause, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("the connection to the origin failed: %s: %w", cause.Op, cause.Err)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the origin closed the connection before its answer was complete")
	}
	return errors.New("the connection to the origin broke or was not understood: check its port and its TLS settings")
}
