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

var mysqlMarks = [256]bool{'\'': true, '"': true, '`': true, '\\': true, '#': true, '-': true, '/': true, '*': true}

func (q *mysqlQuotes) open() bool { return q.within != 0 }

func (q *mysqlQuotes) scan(line []byte) {
	for i := 0; i < len(line); i++ {
		c := line[i]
		if !mysqlMarks[c] {
			continue
		}
		next := byte(' ')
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
