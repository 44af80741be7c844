package mask

import "strings"

// span is the part s[start:end] of some string s.
type span struct{ start, end int }

// The shortest that a secret of each kind can be.
const (
	minNamedNumber    = 7
	minPersonalNumber = 10
	minRandom         = 16
	minBase64         = 20
)

// usualSecrets is room for the secrets of nearly any key, which then need no allocation.
const usualSecrets = 8

// appendSecrets finds the parts of s that look like a secret or a person. They may overlap.
//
// It runs on every key that is forwarded, so each search is made only if s has what it needs.
func appendSecrets(spans []span, s string) []span {
	var present class
	digits := 0
	for i := range len(s) {
		present |= classOf[s[i]]
		digits += int(classOf[s[i]] & digit)
	}
	spans = appendShapes(spans, s, present, digits)

	afterLabel, afterAPI := len(s), false
	for end := 0; end < len(s); end++ {
		at, kinds := end, class(0)
		for ; end < len(s) && isAlnum(s[end]); end++ {
			kinds |= classOf[s[end]]
		}
		run := s[at:end]
		if len(run) >= minPersonalNumber && kinds&letter == 0 && isPersonalNumber(run) || len(run) >= minRandom && isRandom(run) {
			spans = append(spans, span{at, end})
		}
		if kinds&beyondHex == 0 && (len(run) != len("2fa") || run[0] != '2') { // no other label is spelt in hex
			afterAPI = afterAPI && run == ""
			continue
		}
		if kinds&digit != 0 {
			if code := gluedCode(run); code > 0 {
				spans = append(spans, span{at + code, end})
				continue
			}
		}
		var label bool
		if label, afterAPI = readWord(run, afterAPI, kinds&upper != 0); label {
			if afterLabel < at { // the label before reaches as far as this segment
				spans = appendLabelled(spans, s[:skip(s, end, inSegment)], afterLabel)
			}
			afterLabel = end
		}
	}
	if len(s) >= minBase64 && present&upper != 0 {
		for at, run := range runs(s, base64Byte) {
			if token, ok := base64Token(run); ok {
				spans = append(spans, span{at + token.start, at + token.end})
			}
		}
	}
	return appendLabelled(spans, s, afterLabel)
}

// appendShapes finds the secrets that have a syntax.
func appendShapes(spans []span, s string, present class, digits int) []span {
	digitsApart := digits // from UUIDs, whose numbers are hidden with them
	if present&atSign != 0 || present&percent != 0 && digits >= 2 {
		spans = appendEmails(spans, s)
	}
	if present&atSign != 0 && present&slash != 0 {
		spans = appendURLPasswords(spans, s)
	}
	if present&upper != 0 {
		spans = appendJWTs(spans, s)
	}
	if present&dash != 0 && digits >= 1 || present&underscore != 0 && digits >= 6 {
		before, done := len(spans), 0
		spans, digitsApart = appendUUIDs(spans, s), 0
		for _, uuid := range spans[before:] {
			digitsApart, done = digitsApart+count(s[done:uuid.start], digit), uuid.end
		}
		digitsApart += count(s[done:], digit)
	}
	if present&plus != 0 && digits >= 8 || present&percent != 0 && digits >= 9 {
		spans = appendMatches(spans, s, phone, 0)
	}
	if digits >= minNamedNumber && digitsApart > 0 {
		spans = appendNumbers(spans, s)
	}
	// A key that reads like a masked one is masked again, so that the two stay distinct.
	if present&nonASCII != 0 && strings.Contains(s, digestMark) {
		spans = appendMatches(spans, s, masked, 0)
	}
	return spans
}

// isPersonalNumber tells phone and card numbers from ids, dates and Unix times.
func isPersonalNumber(s string) bool {
	if len(s) < 10 || !all(s, digit) {
		return false
	}
	issuer := "22" <= s[:2] && s[:2] < "70"
	switch n := len(s); {
	case n <= 11 && s[0] == '0':
		return s[1] != '0' // a trunk prefix, not padding
	case n == 11:
		return s[0] == '1' && s[1] >= '2' // North America and China
	case n == 15 || n == 16:
		return issuer
	case n >= 13 && n <= 19:
		return issuer && passesLuhn(s)
	default:
		return n > 20 // longer than any 64-bit id
	}
}

func passesLuhn(digits string) bool {
	sum := 0
	for i := range len(digits) {
		d := int(digits[len(digits)-1-i]-'0') << (i % 2)
		sum += d/10 + d%10
	}
	return sum%10 == 0
}

// isRandom reports whether a run of letters and digits is a hash or a token.
func isRandom(s string) bool {
	switch {
	case len(s) < minRandom || all(s, digit):
		return false
	case all(s, hexDigit):
		return true
	case len(s) >= 26:
		digits := count(s, digit)
		return len(s) >= 32 && digits >= 3 || digits > 0 && (all(s, digit|lower) || all(s, digit|upper)) || isNoisy(s, 0.25)
	default:
		return isNoisy(s, 0.35)
	}
}

// base64Token finds a token that its own punctuation cuts into runs too short for isRandom.
func base64Token(s string) (token span, ok bool) {
	if len(s) < minBase64 {
		return token, false
	}
	mixed := ""
	for at, run := range runs(s, alnum) {
		capitals := count(run, upper)
		if all(run, digit) || capitals <= 1 && !isNoisy(run, 0) {
			continue
		}
		if token.end == 0 {
			token.start = at
		}
		token.end = at + len(run)
		if mixed == "" && len(run) >= 6 && capitals >= 2 && !all(run, upper|digit) && isNoisy(run, 0.35) {
			mixed = run
		}
	}
	if whole := s[token.start:token.end]; mixed != "" && len(whole) >= minRandom && (len(whole) == len(mixed) || isNoisy(whole, 0.35)) {
		return token, true
	}
	// Chance can spell short words, but it uses far more capitals than CamelCase does.
	humps := 0
	for i := 1; i < len(s); i++ {
		if upper.has(s[i]) && lower.has(s[i-1]) {
			humps++
		}
	}
	capitals := float64(count(s, upper)) / float64(len(s))
	return span{0, len(s)}, humps >= 2 && (capitals >= 0.3 || capitals >= 0.15 && isNoisy(s, 0.3)) || capitals >= 0.15 && isJumbled(s)
}

// isJumbled reports whether s changes between capitals, small letters and digits, or has a letter that
// names seldom do, at every other byte.
func isJumbled(s string) bool {
	changes := 0
	for i := 1; i < len(s); i++ {
		a, b := s[i-1], s[i]
		if lower.has(a) && upper.has(b) || isAlnum(a) && isAlnum(b) && digit.has(a) != digit.has(b) ||
			i > 1 && upper.has(s[i-2]) && upper.has(a) && lower.has(b) {
			changes++
		}
	}
	return changes >= 3 && 5*count(s, lower) >= len(s) && 2*(changes+count(s, rareLetter)) >= len(s)
}

// isNoisy reports whether some of s, and at least the given share, is neither a word nor a number.
// Words end where a capital starts one.
func isNoisy(s string, share float64) bool {
	noisy := 0
	for i := 0; i < len(s); {
		kind := lower
		switch {
		case digit.has(s[i]):
			kind = digit
		case upper.has(s[i]) && i+1 < len(s) && upper.has(s[i+1]):
			kind = upper
		case !letter.has(s[i]):
			i++
			continue
		}
		end := skip(s, i+1, kind)
		if piece := s[i:end]; kind == digit && len(piece) < 4 || kind != digit && !isWord(piece) {
			if noisy += len(piece); float64(noisy)/float64(len(s)) >= share {
				return true
			}
		}
		i = end
	}
	return false
}

func isWord(letters string) bool {
	if len(letters) < 3 {
		return false
	}
	vowels, consonants := 0, 0
	for i := range len(letters) {
		if consonants++; vowel.has(letters[i]) {
			vowels, consonants = vowels+1, 0
		} else if consonants > 5 {
			return false
		}
	}
	return vowels*6 >= len(letters) && (len(letters) < 9 || vowels*4 >= len(letters))
}
