package mask

import (
	"strings"
	"unicode/utf8"
)

const (
	// minLabelled is the length from which what follows a label is taken for a secret. A last
	// segment may be one shorter, as names are, and a parameter's value of any length.
	minLabelled = 4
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
		case first && s[at-1] == '=', first && len(segment) == minLabelled-1 && at+len(segment) == len(s) && !all(segment, digit):
			spans, first = append(spans, span{at, at + len(segment)}), false
		case len(segment) < minLabelled:
			first = first && !all(segment, digit)
		case first || count(segment, digit) > 0 || isNoisy(segment, 0.25):
			start, end := withinStructure(segment)
			spans = append(spans, span{at + start, at + end})
			first = first && len(segment) == minLabelled && all(segment, letter) // it may have been one more word
		}
	}
	return spans
}

// withinStructure leaves out the words around a long secret, as in cached_<id> and <id>.lock. They are part of its
// pattern, which a sealed key must keep.
func withinStructure(segment string) (start, end int) {
	const joiners = "_-."
	for end = len(segment); ; {
		rest := segment[start:end]
		switch first, last := strings.IndexAny(rest, joiners), strings.LastIndexAny(rest, joiners); {
		case first > 0 && len(rest)-first > minRandom && isStructure(rest[:first]):
			start += first + 1
		case last >= minRandom && last+1 < len(rest) && isStructure(rest[last+1:]):
			end = start + last
		default:
			return start, end
		}
	}
}

// gluedCode returns where the number in a run such as otp483920 begins, or 0.
func gluedCode(run string) int {
	at := skip(run, 0, letter)
	if len(run)-at < minLabelled || !all(run[at:], digit) {
		return 0
	}
	if label, _ := readWord(run[:at], false, true); !label {
		return 0
	}
	return at
}

// readWord reports whether a run of letters and digits ends a label, and whether it is "api".
func readWord(run string, afterAPI, mayHaveCapitals bool) (label, api bool) {
	if len(run) < len("sid") {
		return false, false
	}
	head, tail := run[:min(len(run), maxWord)], run[max(len(run)-maxWord, 0):]
	if mayHaveCapitals { // strings.ToLower would allocate
		var lowered [2][maxWord]byte
		for i := range len(head) {
			lowered[0][i], lowered[1][i] = head[i]|0x20, tail[i]|0x20
		}
		head, tail = string(lowered[0][:len(head)]), string(lowered[1][:len(tail)])
	}
	label = isLabel(tail) || afterAPI && (tail == "key" || tail == "keys") || beginsLabel(head) || endsLabel(tail)
	return label || mayHaveCapitals && humpIsLabel(run), tail == "api"
}

// humpIsLabel reads sessionKey as session_key would be read.
func humpIsLabel(run string) bool {
	for run != "" {
		word := run[:skip(run, 1, lower)]
		if run = run[len(word):]; len(word) >= len("sid") && len(word) <= maxWord {
			var lowered [maxWord]byte
			copy(lowered[:], word)
			if lowered[0] |= 0x20; isLabel(string(lowered[:len(word)])) {
				return true
			}
		}
	}
	return false
}

func isLabel(word string) bool {
	switch strings.TrimSuffix(strings.TrimSuffix(word, "s"), "code") {
	case "ses", "session", "sessionid", "sessid", "phpsessid", "sid", "token", "accesstoken", "refreshtoken",
		"auth", "oauth", "oauth2", "authorization", "bearer", "jwt", "jti", "apikey", "secret", "password", "passwd", "pwd",
		"credential", "cookie", "csrf", "xsrf", "nonce", "otp", "totp", "hotp", "msisdn", "ssn", "iban",
		"reset", "forgot", "recover", "recovery", "unlock", "verify", "verification", "confirm", "confirmation", "activate", "activation",
		"invite", "invitation", "magic", "magiclink", "unsubscribe", "login", "logon", "signin", "signup", "username",
		"pin", "pas", "pass", "mfa", "2fa", "twofactor", "captcha", "sm", "sms":
		return true
	}
	return false
}

// beginsLabel and endsLabel find a label that is joined to another word, as in verifyEmail and userlogins.
func beginsLabel(word string) bool {
	for _, label := range [...]string{"verif", "reset", "login", "password", "otp", "confirm"} {
		if word[0] == label[0] && strings.HasPrefix(word, label) {
			return true
		}
	}
	return false
}

func endsLabel(word string) bool {
	word = strings.TrimSuffix(word, "s")
	for _, label := range [...]string{"token", "session", "sessionid", "login", "password", "secret", "verify", "verification", "confirmation", "otp", "wreset", "dreset"} {
		if word[len(word)-1] == label[len(label)-1] && strings.HasSuffix(word, label) {
			return true
		}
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
			"setting", "expire", "expiration", "expiry", "timeout", "lock", "acces", "refresh", "revoked", "bucket",
			"blacklist", "blocklist", "denylist", "allowlist", "role", "permission", "policy", "profile", "cart",
			"service", "attempt", "limit", "ratelimit", "public", "jwk", "code", "null",
			"email", "mail", "phone", "link", "page", "form", "last", "fail", "failed", "failure", "rate", "throttle", "pending", "history",
			"ip", "ttl", "max", "all", "log", "url":
		default:
			if !isLabel(word) {
				return false
			}
		}
	}
	return true
}
