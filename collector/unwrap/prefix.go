package unwrap

import (
	"bytes"
	"regexp"
	"strings"
)

const (
	// dockerPart is the length at which Docker and containerd split a line.
	dockerPart = 16 << 10
	maxPrefix  = 256
	dateNames  = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec Mon Tue Wed Thu Fri Sat Sun"
)

var (
	// postgresTime is %m or %t of log_line_prefix up to the zone's first character, or %n.
	postgresTime = regexp.MustCompile(`^[^A-Z]*\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)? [A-Z+-]$|^\[?\d{10}\.\d{3}(\D|$)`)
	// stampedPostgres is a time with a zone before %m. Nothing is lost by cutting that, even if it is the server's own.
	stampedPostgres = regexp.MustCompile(`^\[?\d{4}-\d\d-\d\d [\d:.]+ \S+ \d{4}-\d\d-\d\d [\d:]{8}\.\d`)
	// rareStamp has a month in any language, as ts and journalctl print it, or no seconds, or no colons, or counts from boot.
	rareStamp = regexp.MustCompile(`^(( \d)?[\pL\pM\d]{1,9}\.? +\d\d? \d\d:\d\d:\d\d(\.\d+)?|\d\d:\d\d|20\d{6}[-_T]\d{6}|\[ +\d+\.\d{6}])( |\r?$)`)
	// afterClock is AM or PM, a zone, a year or a separator, but not PostgreSQL's "LOG:  ".
	afterClock = regexp.MustCompile(`^([AP]M|[A-Z]{3,5}|[+-]\d\d:?\d\d|20\d\d|[|-])]?( |: [^ ])`)
)

func startsLikePostgres(text []byte) bool {
	l := Line{Text: text}
	return cutStamp(&l, new(int), false) && postgresTime.Match(text[:min(len(text), len(l.Stamp)+len(" U"))]) && !stampedPostgres.Match(text)
}

// cutLabel cuts Compose's "db-1  | " and kubectl's "[pod/db-0/postgres] ".
func cutLabel(text []byte) (name, rest []byte, ok bool) {
	coloured := hasPrefix(text, "\x1b")
	if text = skipColours(text); hasPrefix(text, "[pod/") {
		name, rest = cutWord(text)
		return name, rest, true
	}
	n := 0
	for n < len(text) && (isLetter(text[n]) || isDigit(text[n]) || n > 0 && strings.IndexByte("_.-@", text[n]) >= 0) {
		n++
	}
	if rest, ok = cutPrefix(bytes.TrimLeft(text[n:], " "), "|"); !ok || n == 0 || text[n] != ' ' {
		return nil, nil, false
	}
	if isDigit(text[0]) && (countDigits(text) == n || bytes.IndexByte(text[:n], '.') >= 0) { // PostgreSQL's %p, %c or %h
		return nil, nil, false
	}
	if rest, _ = cutPrefix(rest, " "); coloured && hasPrefix(rest, "\x1b[0m") {
		spaced := text[len(text)-len(rest)-1] == ' '
		if rest = rest[len("\x1b[0m"):]; !spaced {
			rest, _ = cutPrefix(rest, " ")
		}
	}
	return text[:n], rest, true
}

func skipColours(text []byte) []byte {
	for hasPrefix(text, "\x1b[") {
		text = bytes.TrimLeft(text[2:], "0123456789;")
		text = text[min(len(text), 1):]
	}
	return text
}

// cutRuntime cuts the "stderr F " that follows the time in the files of containerd and CRI-O.
func cutRuntime(text []byte) (name, rest []byte, partial, ok bool) {
	if !hasPrefix(text, "stdout ") && !hasPrefix(text, "stderr ") {
		return nil, nil, false, false
	}
	name, rest = cutWord(text)
	tag, rest := cutWord(rest)
	if partial = string(tag) == "P"; partial {
		rest = bytes.TrimSuffix(rest, []byte("\r")) // of a file that was saved with CRLF
	}
	return name, rest, partial, partial || string(tag) == "F"
}

// cutStamp cuts a time. Of the words after that it cuts as many as it did when it learned them,
// since later ones may be SQL.
func cutStamp(l *Line, words *int, learn bool) bool {
	start := skipPriority(l.Text)
	rest, ok := cutTime(start)
	if !ok {
		rare := rareStamp.Find(start[:min(len(start), maxPrefix)])
		if rest = start[len(rare):]; rare == nil {
			return false
		}
	}
	if learn {
		*words = 0
		for after := rest; afterClock.Match(after[:min(len(after), maxPrefix)]); _, after = cutWord(after) {
			*words++
		}
	}
	for range *words {
		_, rest = cutWord(rest)
	}
	l.Stamp, l.Text = bytes.TrimRight(start[:len(start)-len(rest)], " "), rest
	if len(rest) > dockerPart {
		l.Text = withoutRepeats(rest, l.Stamp)
	}
	return true
}

// cutTime cuts a count of seconds, or a time of day with any date before it.
func cutTime(text []byte) (rest []byte, ok bool) {
	const dateWords = 4
	for i := range dateWords + 1 {
		word, rest := cutWord(text)
		numeric, clock := readTimeWord(word)
		if clock || i == 0 && numeric && isSeconds(word) {
			return rest, true
		}
		if !isPartOfDate(bytes.Trim(word, "[,"), numeric) {
			break
		}
		text, _ = cutPrefix(rest, " ") // before a day of one digit
	}
	return nil, false
}

func isPartOfDate(word []byte, numeric bool) bool {
	if numeric {
		return len(word) > 0 && len(word) <= len("2006-01-02") && bytes.IndexByte(word, ':') < 0
	}
	return len(word) == len("Jan") && strings.Contains(dateNames, string(word))
}

// withoutRepeats drops the time that "docker logs -t" prints again before each part of a long line.
func withoutRepeats(text, stamp []byte) []byte {
	const day = len("2006-01-02T")
	var whole []byte
	for n := dockerPart + len(stamp); len(stamp) > day && len(text) > n && text[n] == ' ' && text[n-1] == 'Z' && bytes.HasPrefix(text[dockerPart:], stamp[:day]); {
		whole, text = append(whole, text[:dockerPart]...), text[n+1:]
	}
	if whole == nil {
		return text
	}
	return append(whole, text...)
}

// skipPriority skips the "<134>1 " of syslog on the wire, and the length that may come before it.
func skipPriority(text []byte) []byte {
	rest := text
	if n := countDigits(text); n <= len("65535") && hasPrefix(text[n:], " <") {
		rest = text[n+1:]
	}
	if !hasPrefix(rest, "<") {
		return text
	}
	rest, _ = cutPrefix(rest[1+countDigits(rest[1:]):], ">")
	rest, _ = cutPrefix(rest, "1 ")
	return rest
}

// readTimeWord reports whether a word has only the characters of dates and times, and if it holds a time of day.
func readTimeWord(word []byte) (numeric, clock bool) {
	for i, c := range word {
		switch c {
		case ':':
			clock = clock || i > 0 && i+4 < len(word) && word[i+3] == ':' && isDigit(word[i-1]) && isDigit(word[i+4])
		case '-', '.', ',', '/', '+', 'T', 'Z', '_', '[', ']':
		default:
			if !isDigit(c) {
				return false, false
			}
		}
	}
	return true, clock
}

// isSeconds is true of a Unix time, and of seconds to the millionth.
func isSeconds(word []byte) bool {
	word, _ = cutPrefix(word, "[")
	n := countDigits(word)
	return n >= len("1798873362") || n > 0 && hasPrefix(word[n:], ".") && countDigits(word[n+1:]) >= len("000001")
}

// cutSyslog cuts what follows syslog's time: "host postgres[7]: ", Heroku's "app[postgres.7]: ",
// or "host postgres 7 - - " of RFC 5424.
func cutSyslog(l *Line) (name []byte, ok bool) {
	first, second := cutWord(l.Text)
	tag, rest := cutWord(second)
	switch {
	case len(first) == 0 || !isLetter(first[0]) && !isDigit(first[0]):
		return nil, false
	case isLetter(first[0]) && bytes.HasSuffix(first, []byte("]:")):
		name, rest = first, second
	case len(tag) == 0 || tag[0] == '[':
		return nil, false
	case bytes.HasSuffix(tag, []byte("]:")), isLetter(tag[0]) && tag[len(tag)-1] == ':':
		name = l.Text[:len(first)+1+len(tag)]
	default:
		_, rest = cutWord(rest)
		name = l.Text[:len(l.Text)-len(rest)]
		if rest, ok = cutPrefix(rest, "- "); !ok || !isLetter(tag[0]) {
			return nil, false
		}
		rest, _ = cutPrefix(rest, "- ")
	}
	process := bytes.TrimRight(name, "]: ")
	n := len(process)
	for n > 0 && isDigit(process[n-1]) {
		n--
	}
	if l.Text, l.Syslog, l.PID = rest, true, 0; n == 0 || strings.IndexByte("[. ", process[n-1]) < 0 {
		return process, true
	}
	l.PID = uint32(number(process[n:]))
	return process[:n], true
}

// cutPiece reads the numbers that PostgreSQL gives a message and its pieces, and returns the rest.
func cutPiece(l *Line) []byte {
	rest, ok := cutPrefix(l.Text, "[")
	if ok && len(rest) > 0 && isLetter(rest[0]) { // Heroku names the database first
		rest, ok = cutPrefix(rest[max(bytes.IndexByte(rest, ']'), 0):], "] [")
	}
	n, piece := countDigits(rest), -1
	if !ok || n == 0 {
		return l.Text
	}
	if rest, ok = cutPrefix(rest[n:], "-"); ok {
		n = countDigits(rest)
		piece, rest = number(rest[:n]), rest[n:]
	}
	if rest, ok = cutPrefix(rest, "]"); !ok {
		return l.Text
	}
	l.Piece = piece
	rest, _ = cutPrefix(rest, " ")
	return rest
}

// cutWord cuts at the first space. The last word of a line may have lost that, and may have a CR.
func cutWord(text []byte) (word, rest []byte) {
	if n := bytes.IndexByte(text[:min(len(text), maxPrefix)], ' '); n >= 0 {
		return text[:n], text[n+1:]
	}
	if len(text) > maxPrefix {
		return nil, text
	}
	return bytes.TrimSuffix(text, []byte("\r")), text[len(text):]
}

func number(digits []byte) (n int) {
	for _, c := range digits[:min(len(digits), len("999999999"))] {
		n = n*10 + int(c-'0')
	}
	return n
}

func countDigits(b []byte) (n int) {
	for n < len(b) && isDigit(b[n]) {
		n++
	}
	return n
}

func isDigit(c byte) bool { return c-'0' < 10 }

func isLetter(c byte) bool { return c|0x20-'a' < 26 }
