package mask

import (
	"regexp"
	"strings"
)

// span is the part s[start:end] of some string s.
type span struct{ start, end int }

// shapes are the secrets that have a syntax. Every snapshot is masked anew, so each expression is
// tried only on keys that hold its hint, and enough digits. A group named "secret" narrows a match.
var shapes = []struct {
	hint   string
	digits int
	*regexp.Regexp
}{
	{"@", 0, email},
	{"%", 2, email},
	{"eyJ", 0, regexp.MustCompile(`eyJ[\w-]{6,}(\.[\w-]+)*=*`)}, // JSON in base64, as in a JWT
	{"-", 1, uuid},
	{"_", 6, uuid},
	{"+", 8, phone},
	{"", 7, regexp.MustCompile(`(?i)\b(?:\w+_)?(?:phone|mobile|tel|sms|card)[a-z_]*[:=/_-](?P<secret>\d{7,})`)},
	{"%", 9, phone},
	{"", 9, regexp.MustCompile(`(\(\d{3}\) ?|\b\d{3}[-. ])\d{3,4}[-. ]\d{4}\b|\b\d{3}-\d\d-\d{4}\b`)}, // phone, social security
	{"", 15, regexp.MustCompile(`\b(\d{4}[- ]){3}\d{4}\b|\b\d{4}[- ]\d{6}[- ]\d{5}\b`)},               // card
	// A key that reads like a masked one is masked again, so that the two stay distinct.
	{digestMark, 0, regexp.MustCompile(digestMark + `[0-9a-f]{12}`)},
}

var (
	email = regexp.MustCompile(`[\pL\pN._%+'-]+(@|%40|%2540)(\pL|\d[^x]|\dx[^.])[\pL\pN-]*(\.[\pL\pN-]+)*\.\pL{2,}`) // not logo@2x.png
	uuid  = regexp.MustCompile(`[[:xdigit:]]{8}([-_][[:xdigit:]]{4}){3}[-_][[:xdigit:]]{12}`)
	phone = regexp.MustCompile(`(\+|%2[Bb])[1-9]([-. ()]{0,2}\d){7,14}`)
)

// findSecrets returns the parts of s that look like a secret or a person. They may overlap.
func findSecrets(s string) []span {
	var spans []span
	digits := count(s, isDigit)
	for _, shape := range shapes {
		if digits >= shape.digits && strings.Contains(s, shape.hint) {
			group := 2 * max(0, shape.SubexpIndex("secret"))
			for _, at := range shape.FindAllStringSubmatchIndex(s, -1) {
				spans = append(spans, span{at[group], at[group+1]})
			}
		}
	}
	for at, run := range runs(s, isAlnum) {
		if isPersonalNumber(run) || isRandom(run) {
			spans = append(spans, span{at, at + len(run)})
		}
	}
	for at, run := range runs(s, isBase64) {
		if token, ok := base64Token(run); ok {
			spans = append(spans, span{at + token.start, at + token.end})
		}
	}
	return append(spans, labelled(s)...)
}

// isPersonalNumber tells phone and card numbers from ids, dates and Unix times.
func isPersonalNumber(s string) bool {
	if len(s) < 10 || count(s, isDigit) != len(s) {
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
	case len(s) < 16 || count(s, isDigit) == len(s):
		return false
	case count(s, isHex) == len(s):
		return true
	case len(s) >= 26:
		digits, oneCase := count(s, isDigit), count(s, isUpper) == 0 || count(s, isLower) == 0
		return noise(s) >= 0.25 || digits > 0 && oneCase || len(s) >= 32 && digits >= 3
	default:
		return noise(s) >= 0.35
	}
}

// base64Token finds a token that its own punctuation cuts into runs too short for isRandom.
func base64Token(s string) (token span, ok bool) {
	if len(s) < 20 {
		return token, false
	}
	mixed := false
	for at, run := range runs(s, isAlnum) {
		if count(run, isDigit) == len(run) || noise(run) == 0 && count(run, isUpper) <= 1 {
			continue
		}
		if token.end == 0 {
			token.start = at
		}
		token.end = at + len(run)
		mixed = mixed || len(run) >= 6 && count(run, isUpper) >= 2 && count(run, isLower) >= 1 && noise(run) >= 0.35
	}
	if mixed && token.end-token.start >= 16 && noise(s[token.start:token.end]) >= 0.35 {
		return token, true
	}
	// Chance can spell short words, but it uses far more capitals than CamelCase does.
	humps := 0
	for i := 1; i < len(s); i++ {
		if isUpper(s[i]) && isLower(s[i-1]) {
			humps++
		}
	}
	capitals := float64(count(s, isUpper)) / float64(len(s))
	return span{0, len(s)}, humps >= 2 && (capitals >= 0.3 || capitals >= 0.15 && noise(s) >= 0.3)
}

// noise is the share of s that is neither a word nor a number. Words end where a capital starts one.
func noise(s string) float64 {
	noisy := 0
	for i := 0; i < len(s); {
		class, end := isLower, i+1
		switch {
		case isDigit(s[i]):
			class = isDigit
		case isUpper(s[i]) && end < len(s) && isUpper(s[end]):
			class = isUpper
		case !isAlnum(s[i]):
			i++
			continue
		}
		for end < len(s) && class(s[end]) {
			end++
		}
		if piece := s[i:end]; isDigit(s[i]) && len(piece) < 4 || !isDigit(s[i]) && !isWord(piece) {
			noisy += len(piece)
		}
		i = end
	}
	return float64(noisy) / float64(len(s))
}

func isWord(letters string) bool {
	vowels := count(letters, isVowel)
	for _, consonants := range runs(letters, func(c byte) bool { return !isVowel(c) }) {
		if len(consonants) > 5 {
			return false
		}
	}
	return len(letters) >= 3 && vowels*6 >= len(letters) && (len(letters) < 9 || vowels*4 >= len(letters))
}
