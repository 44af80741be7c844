package live

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
)

const (
	urlWithPassword = "as in redis://user:password@host:port, or redis://:password@host:port"     //nolint:gosec // An example.
	otherPasswords  = "; or use --redis.user with --redis.password-file or DROVER_REDIS_PASSWORD" //nolint:gosec // Advice.
	aclNeeded       = "the user needs these ACL rules: +monitor +psubscribe +ping +info &" + channelPattern + " " + leaseACL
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

// outageError is a failure of a node that has been watched, so its address and TLS settings are right.
type outageError struct{ error }

func (e outageError) Unwrap() error { return e.error }

// explainRefusal adds the next step to the server's refusal of a command. Other errors pass through.
func explainRefusal(command string, err error) error {
	if !refused(err) || isAccessError(err) {
		return err
	}
	answer, _ := errors.AsType[serverError](err)
	switch code, _, _ := strings.Cut(string(answer), " "); code {
	case "NOAUTH":
		return &accessError{"a connection with no password", serverError("NOAUTH"), "put the password in the address, " + urlWithPassword + otherPasswords}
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
		checkAddress      = "check the address, and that Redis is running and can be reached from here"
		checkTLS          = "check that the port is Redis's, and use rediss:// if and only if it has TLS"
		clientCertificate = "a client certificate that it trusts, from --redis.tls-cert-file and --redis.tls-key-file"
	)
	if isAccessError(err) {
		return fmt.Errorf("the Redis at %s %w", s.Name(), err)
	}
	next := checkAddress
	_, wasWatched := errors.AsType[outageError](err)
	step := ""
	if failed, ok := errors.AsType[commandError](err); ok {
		if step = " at " + failed.name; !refused(err) {
			err = failed.err
		}
	}
	_, isAnswer := errors.AsType[serverError](err)
	_, isOurFile := errors.AsType[credentialsError](err)
	_, isWrongName := errors.AsType[x509.HostnameError](err)
	_, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case isOurFile:
		next = "mend the file, which is read for each new connection"
	case isWrongName:
		next = "give a name that its certificate holds with --redis.tls-server-name"
	case isUntrusted:
		next = "check that its certificate is in date, and give the authority that signed it with --redis.tls-ca-file"
	case strings.Contains(err.Error(), "remote error: tls:"):
		next = "it may want " + clientCertificate
	case isHangUp(err) && wasWatched:
		err, next = errors.New("it closed the connection"+step), "it may be restarting, or drover fell behind by the pubsub limit of client-output-buffer-limit; its log says which"
	case isHangUp(err):
		err, next = errors.New("it closed the connection"+step), "if that lasts, see its log, and "+checkTLS+"; with TLS it may want "+clientCertificate
	case errors.Is(err, errNotRedis), strings.HasPrefix(err.Error(), "tls:"):
		next = checkTLS
	case isTimeout(err) && wasWatched:
		err, next = errors.New("timed out waiting for an answer"), "a slow command or script may be blocking it (see SLOWLOG GET), or its host or the network is down"
	case isTimeout(err):
		err, next = errors.New("timed out waiting for an answer"), checkAddress+"; if so, "+checkTLS
	case hasCode(err, "WRONGPASS"):
		next = "the password has changed, so drover logs in again, reading --redis.password-file anew if it has one"
	case isAnswer:
		next = "this should pass; if not, see the server's log"
	}
	return fmt.Errorf("cannot watch the Redis at %s: %w; %s", s.Name(), err, next)
}

func isAccessError(err error) bool {
	_, ok := errors.AsType[*accessError](err)
	return ok
}
