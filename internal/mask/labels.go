package mask

import (
	"strings"
	"unicode/utf8"
)

const (
	// minLabelled is the length from which what follows a label is taken for a secret.
	minLabelled = 5
	// maxWord is longer than any word below.
	maxWord = 16
)

// appendLabelled finds what follows a word such as "session" or "token", which ends at rest: the next
// segment, whatever it looks like, and each later one that is not made of plain words.
func appendLabelled(spans []span, s string, rest int) []span {
	first := true
	for at, segment := range runs(s[rest:], inSegment) {
		trimmed := strings.TrimLeft(segment, "_-.")
		at, segment = rest+at+len(segment)-len(trimmed), trimmed
		switch {
		case isStructure(segment):
			first = first && !strings.Contains(segment, "*")
		case len(segment) < minLabelled:
			first = first && !all(segment, digit)
		case first || count(segment, digit) > 0 || isNoisy(segment, 0.25):
			spans = append(spans, span{at, at + len(segment)})
			first = false
		}
	}
	return spans
}

// readWord reports whether a run of letters and digits ends a label, and whether it is "api".
func readWord(run string, afterAPI, mayHaveCapitals bool) (label, api bool) {
	if len(run) < len("sid") {
		return false, false
	}
	word := run[max(len(run)-maxWord, 0):]
	if mayHaveCapitals { // strings.ToLower would allocate
		var lowered [maxWord]byte
		for i := range len(word) {
			lowered[i] = word[i] | 0x20
		}
		word = string(lowered[:len(word)])
	}
	return isLabel(word) || afterAPI && (word == "key" || word == "keys") ||
		strings.HasSuffix(word, "token") || strings.HasSuffix(word, "session") || strings.HasSuffix(word, "sessionid"), word == "api"
}

func isLabel(word string) bool {
	switch strings.TrimSuffix(word, "s") {
	case "ses", "session", "sessionid", "sessid", "phpsessid", "sid", "token", "accesstoken", "refreshtoken",
		"auth", "oauth", "oauth2", "authorization", "bearer", "jwt", "jti", "apikey", "secret", "password", "passwd", "pwd",
		"credential", "cookie", "csrf", "xsrf", "nonce", "otp", "totp", "msisdn", "ssn", "iban":
		return true
	}
	return false
}

// isStructure reports whether a segment only says what kind of key this is.
func isStructure(segment string) bool {
	for _, run := range runs(segment, inWord) {
		if len(run) > maxWord && utf8.RuneCountInString(run) > maxWord {
			return false
		}
		word := strings.ToLower(run)
		switch strings.TrimSuffix(word, "s") {
		case "id", "key", "by", "api", "user", "account", "admin", "client", "tenant", "device", "data", "meta", "info",
			"cache", "cached", "db", "store", "index", "list", "count", "counter", "stat", "state", "statu", "active", "config",
			"setting", "expire", "expiration", "expiry", "timeout", "lock", "acces", "refresh", "reset", "revoked", "bucket",
			"blacklist", "blocklist", "denylist", "allowlist", "role", "permission", "policy", "profile", "cart",
			"service", "login", "attempt", "limit", "ratelimit", "public", "jwk", "code", "null":
		default:
			if !isLabel(word) {
				return false
			}
		}
	}
	return true
}
