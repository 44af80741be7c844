package querylog

import "strings"

// mysqlQuotes follows strings, quoted names and comments from line to line.
type mysqlQuotes struct {
	// within is the open quote, '*' for a comment, or zero.
	within byte
	// odd is set by what suggests that quotes are being paired the wrong way round, so that the
	// inside of a string is read as SQL.
	odd bool
}

var mysqlMarks = [256]uint8{'\'': 1, '"': 1, '`': 1, '\\': 1, '#': 1, '-': 1, '/': 1, '*': 1}

// nextMark returns the index of the first mark from i on, or the line's length. Marks are rare, so
// it tests eight bytes at a time.
func nextMark(line []byte, i int) int {
	m := &mysqlMarks
	for ; i+8 <= len(line); i += 8 {
		if b := line[i : i+8]; m[b[0]]|m[b[1]]|m[b[2]]|m[b[3]]|m[b[4]]|m[b[5]]|m[b[6]]|m[b[7]] != 0 {
			break
		}
	}
	for i < len(line) && m[line[i]] == 0 {
		i++
	}
	return i
}

func (q *mysqlQuotes) open() bool { return q.within != 0 }

func (q *mysqlQuotes) scan(line []byte) {
	for i := nextMark(line, 0); i < len(line); i = nextMark(line, i+1) {
		c, next := line[i], byte(' ')
		if i+1 < len(line) {
			next = line[i+1]
		}
		switch {
		case q.within == '*':
			q.odd = q.odd || c == '/' && next == '*'
			if c == '*' && next == '/' {
				q.within = 0
				i++
			}
		case q.within != 0:
			if c == '\\' && q.within != '`' || c == q.within && next == c {
				i++
			} else if c == q.within {
				q.within = 0
				q.odd = q.odd || strings.IndexByte(" \t,);", next) < 0
			}
		case c == '\'' || c == '"' || c == '`':
			q.within = c
		case c == '\\':
			q.odd = true
		case c == '/' && next == '*':
			q.within = '*'
			i++
		case c == '#', c == '-' && next == '-' && (i+2 == len(line) || line[i+2] <= ' '):
			return
		}
	}
}
