package mask

import "strings"

// minLabelled is the length from which what follows a label is taken for a secret.
const minLabelled = 5

// labelled returns what follows a word such as "session" or "token": the next segment, whatever it
// looks like, and each later one that is not made of plain words.
func labelled(s string) []span {
	rest := afterLabel(s)
	var spans []span
	first := true
	for at, segment := range runs(s[rest:], func(c byte) bool { return !strings.ContainsRune(":/|&?={} ,;", rune(c)) }) {
		trimmed := strings.TrimLeft(segment, "_-.")
		at, segment = rest+at+len(segment)-len(trimmed), trimmed
		switch {
		case isStructure(segment):
			first = first && !strings.Contains(segment, "*")
		case len(segment) < minLabelled:
			first = first && count(segment, isDigit) < len(segment)
		case first || count(segment, isDigit) > 0 || noise(segment) >= 0.25:
			spans = append(spans, span{at, at + len(segment)})
			first = false
		}
	}
	return spans
}

// afterLabel returns where the first label in s ends, or len(s).
func afterLabel(s string) int {
	previous := ""
	for at, run := range runs(s, isAlnum) {
		word := strings.ToLower(run)
		if isLabel(word) || previous == "api" && (word == "key" || word == "keys") ||
			strings.HasSuffix(word, "token") || strings.HasSuffix(word, "session") || strings.HasSuffix(word, "sessionid") {
			return at + len(run)
		}
		previous = word
	}
	return len(s)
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
	for _, run := range runs(segment, func(c byte) bool { return !strings.ContainsRune("_-.*", rune(c)) }) {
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
