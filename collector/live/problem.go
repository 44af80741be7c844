package live

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
)

const (
	urlWithPassword = "as in redis://user:password@host:port, or redis://:password@host:port" //nolint:gosec // An example.
	aclNeeded       = "the user needs these ACL rules: +monitor +psubscribe +ping +wait +info &" + channelPattern
)

// accessError is a refusal that trying again will not mend.
type accessError struct {
	what string
	err  error
	next string
}

func (e *accessError) Error() string {
	return fmt.Sprintf("refused %s (%v); %s", e.what, e.err, e.next)
}

func (e *accessError) Unwrap() error { return e.err }

// explainRefusal adds the next step to the server's refusal of a command. Other errors pass through.
func explainRefusal(command string, err error) error {
	if !refused(err) {
		return err
	}
	switch code, _, _ := strings.Cut(err.Error(), " "); code {
	case "NOAUTH":
		return &accessError{"a connection with no password", serverError("NOAUTH"), "put the password in the address, " + urlWithPassword}
	case "NOPERM":
		return &accessError{command, err, aclNeeded}
	case "DENIED":
		return &accessError{"the connection", serverError("DENIED, protected mode"), "set a password on the server, or run drover on its host"}
	}
	return &accessError{command, err, "drover needs a server or plan that allows MONITOR or PSUBSCRIBE, reached with no proxy between"}
}

// describe says why the node cannot be watched, and what to do about it.
func (s *Source) describe(err error) error {
	const (
		checkAddress = "check the address, and that Redis is running and can be reached from here"
		checkTLS     = "check that the port is Redis's, and use rediss:// if and only if it has TLS"
	)
	if isAccessError(err) {
		return fmt.Errorf("the Redis at %s %w", s.Name(), err)
	}
	next := checkAddress
	netErr, isNetErr := errors.AsType[net.Error](err)
	_, isAnswer := errors.AsType[serverError](err)
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET):
		err, next = errors.New("it closed the connection"), "if that lasts, see its log, and "+checkTLS
	case errors.Is(err, errNotRedis), strings.HasPrefix(err.Error(), "tls:"):
		next = checkTLS + " with a certificate that this host trusts"
	case isNetErr && netErr.Timeout():
		err, next = errors.New("timed out waiting for an answer"), checkAddress+"; if so, "+checkTLS
	case isAnswer:
		next = "this should pass; if not, see the server's log"
	}
	return fmt.Errorf("cannot watch the Redis at %s: %w; %s", s.Name(), err, next)
}

func isAccessError(err error) bool {
	_, ok := errors.AsType[*accessError](err)
	return ok
}
