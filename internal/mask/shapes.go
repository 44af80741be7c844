package mask

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// An expression takes microseconds, so only the shapes that few keys come close to have one.
var (
	phone       = regexp.MustCompile(`(?:\+|%2[Bb])[1-9](?:[-. ()]{0,2}\d){7,14}`)
	namedNumber = regexp.MustCompile(`(?i)\b(?:\w+_)?(?:` + strings.Join(numberNames[:], "|") + `)[a-z_]*[:=/_-](\d{7,})`)
	masked      = regexp.MustCompile(digestMark + `[0-9a-f]{12}`)

	numberNames = [...]string{"phone", "mobile", "tel", "sms", "card"}

	// Numbers that are written in groups, in the notation of fits. The first is a social security number.
	phoneForms = []string{"999-99-9999", "999.9999.9999", "999.999.9999"}
	areaForms  = []string{"(999) 9999.9999", "(999) 999.9999", "(999)9999.9999", "(999)999.9999"}
	cardForms  = []string{"9999~9999~9999~9999", "9999~999999~99999"}
)

func appendMatches(spans []span, s string, shape *regexp.Regexp, group int) []span {
	for _, at := range shape.FindAllStringSubmatchIndex(s, -1) {
		spans = append(spans, span{at[2*group], at[2*group+1]})
	}
	return spans
}

// appendNumbers finds the numbers that a name or their grouping gives away.
func appendNumbers(spans []span, s string) []span {
	var named, grouped bool
	for at, run := range runs(s, digit) {
		named = named || len(run) >= minNamedNumber && mayNameNumber(s, at)
		// Every form ends in such a group.
		grouped = grouped || (len(run) == 4 || len(run) == 5) && at > 0 && groupGap.has(s[at-1])
	}
	if named {
		spans = appendMatches(spans, s, namedNumber, 1)
	}
	if grouped {
		spans = appendGrouped(appendGrouped(spans, s, phoneForms, areaForms), s, cardForms, nil)
	}
	return spans
}

// mayNameNumber reports whether namedNumber could match with the run of digits that starts at i.
func mayNameNumber(s string, i int) bool {
	if i == 0 || strings.IndexByte(":=/_-", s[i-1]) < 0 {
		return false
	}
	for at := i - 2; at >= 0 && (letter | underscore | nonASCII).has(s[at]); at-- {
		if nonASCII.has(s[at]) { // some fold to ASCII letters
			return true
		}
		for _, name := range &numberNames {
			if s[at]|0x20 == name[0] && at+len(name) < i && strings.EqualFold(s[at:at+len(name)], name) {
				return true
			}
		}
	}
	return false
}

// fits reports whether s is written as form, which is as long. In a form 9 is a digit, ~ a dash or
// a space, and a point any of the three.
func fits(s, form string) bool {
	for i := range len(form) {
		var ok bool
		switch c := s[i]; form[i] {
		case '9':
			ok = digit.has(c)
		case '.':
			ok = groupGap.has(c)
		case '~':
			ok = c == '-' || c == ' '
		default:
			ok = c == form[i]
		}
		if !ok {
			return false
		}
	}
	return true
}

// appendGrouped finds numbers that stand apart from other words. plain are the forms that start
// with a digit, and bracketed the others.
func appendGrouped(spans []span, s string, plain, bracketed []string) []span {
	const word = alnum | underscore
	for i := 0; i < len(s); {
		var forms []string
		next := max(skip(s, i, word), i+1)
		if s[i] == '(' {
			forms = bracketed
		} else if length := next - i; (length == 3 || length == 4) && digit.has(s[i]) {
			forms = plain
		}
		for _, form := range forms {
			if end := i + len(form); end <= len(s) && (end == len(s) || !word.has(s[end])) && fits(s[i:end], form) {
				spans, next = append(spans, span{i, end}), end
				break
			}
		}
		i = next
	}
	return spans
}

func appendUUIDs(spans []span, s string) []span {
	const size, gap = len("01234567-0123-0123-0123-0123456789ab"), dash | underscore
	for i := 0; i+size <= len(s); i++ {
		if u := s[i : i+size]; gap.has(u[8]) && gap.has(u[13]) && gap.has(u[18]) && gap.has(u[23]) && count(u, hexDigit) == size-4 {
			spans = append(spans, span{i, i + size})
			i += size - 1
		}
	}
	return spans
}

// appendJWTs finds JSON in base64, with the parts that follow it after points.
func appendJWTs(spans []span, s string) []span {
	const opening, shortest, part = "eyJ", 9, alnum | dash | underscore
	for end := 0; ; {
		at := strings.Index(s[end:], opening)
		if at < 0 {
			return spans
		}
		start := end + at
		if end = skip(s, start, part); end-start < shortest {
			continue
		}
		for end+1 < len(s) && s[end] == '.' && part.has(s[end+1]) {
			end = skip(s, end+1, part)
		}
		end = len(s) - len(strings.TrimLeft(s[end:], "="))
		spans = append(spans, span{start, end})
	}
}

// appendURLPasswords finds what stands between the user and the host. It may hold an @ or a / unescaped.
func appendURLPasswords(spans []span, s string) []span {
	for at := 0; ; {
		_, rest, found := strings.Cut(s[at:], "://")
		if at = len(s) - len(rest); !found {
			return spans
		}
		rest, _, _ = strings.Cut(rest, "://")
		user, password, _ := strings.Cut(rest, ":")
		port, _, _ := strings.Cut(password, "/")
		end := strings.IndexByte(password, '@')
		if end < 0 || strings.ContainsAny(user, "/[") || port != "" && all(port, digit) {
			continue
		}
		host, _, _ := strings.Cut(password[end:], "/")
		start := at + len(user) + 1
		spans = append(spans, span{start, start + end + strings.LastIndexByte(host, '@')})
	}
}

// appendEmails finds addresses, also where a URL has escaped the @ once or twice.
func appendEmails(spans []span, s string) []span {
	for start := 0; start < len(s); {
		local, end := skipText(s, start, "._%+'-"), 0
		for at := min(local, len(s)-1); at > start && end == 0; at-- {
			if !(atSign | percent).has(s[at]) {
				continue
			}
			for _, sign := range [...]string{"@", "%40", "%2540"} {
				if strings.HasPrefix(s[at:], sign) {
					end = domainEnd(s, at+len(sign))
				}
			}
		}
		if end != 0 {
			spans, start = append(spans, span{start, end}), end
		} else {
			_, size := utf8.DecodeRuneInString(s[local:])
			start = local + size
		}
	}
	return spans
}

// domainEnd returns where the domain name at i ends, or 0 if there is none, as in logo@2x.png.
// One with no dot counts too, unless the @ only separates segments, as in product@detail@42.
func domainEnd(s string, i int) (end int) {
	first, size := utf8.DecodeRuneInString(s[i:])
	if host := skipText(s, i, "-"); unicode.IsLetter(first) && host > i+size && !strings.HasPrefix(s[host:], "@") {
		end = host
	}
	if i += size; '0' <= first && first <= '9' {
		if host := s[i-size : len(s)-len(strings.TrimLeft(s[i:], "0123456789."))]; strings.Count(host, ".") == 3 {
			end = i - size + len(host) // an IP address
		}
		if strings.HasPrefix(s[i:], "x.") {
			return 0
		}
		rest := strings.TrimPrefix(s[i:], "x")
		_, size = utf8.DecodeRuneInString(rest)
		i = len(s) - len(rest) + size
	} else if !unicode.IsLetter(first) {
		return 0
	}
	for i = skipText(s, i, "-"); i < len(s) && s[i] == '.'; {
		label := s[i+1 : skipText(s, i+1, "-")]
		if label == "" {
			break
		}
		if top := label[:len(label)-len(strings.TrimLeftFunc(label, unicode.IsLetter))]; utf8.RuneCountInString(top) >= 2 {
			end = i + 1 + len(top)
		}
		i += 1 + len(label)
	}
	return end
}

// skipText is skip for the letters and numbers of any script, and some punctuation.
func skipText(s string, i int, punctuation string) int {
	for {
		i = skip(s, i, alnum)
		r, size := utf8.DecodeRuneInString(s[i:])
		if r < utf8.RuneSelf && strings.IndexByte(punctuation, byte(r)) < 0 || size == 0 ||
			r >= utf8.RuneSelf && !unicode.IsLetter(r) && !unicode.IsNumber(r) {
			return i
		}
		i += size
	}
}
