package origin

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var (
	placeholder = regexp.MustCompile(`\{[^{}]*\}`)
	pastHost    = regexp.MustCompile(`^[^/?#]+://[^/?#]+[/?]`)
	// leavesSegment matches what some server or proxy takes for path syntax even when it is
	// escaped, including those that decode twice.
	leavesSegment = regexp.MustCompile(`(?i)^[. ]*$|[/\\;\x00-\x1f\x7f]|%(2[35ef]|3[bf]|5c|[01][0-9a-f]|u[0-9a-f]{4})`)
)

// urlTemplate is a URL with a hole for each use of a capture.
type urlTemplate struct {
	holes []hole
	tail  string
}

type hole struct {
	before  string
	capture int
	inPath  bool
}

// parseURL never quotes the URL, which may hold a password or a token.
func parseURL(raw string, names []string) (urlTemplate, error) {
	var t urlTemplate
	sample := placeholder.ReplaceAllString(raw, "x")
	if !strings.HasPrefix(strings.ToLower(raw), "http://") && !strings.HasPrefix(strings.ToLower(raw), "https://") {
		return t, errors.New("the origin's URL must start with http:// or https://")
	}
	end := 0
	for _, at := range placeholder.FindAllStringIndex(raw, -1) {
		prefix, name := raw[:at[0]], raw[at[0]+1:at[1]-1]
		_, query, inQuery := strings.Cut(prefix, "?")
		capture := slices.Index(names, name)
		switch {
		case !pastHost.MatchString(prefix):
			return t, errors.New("a capture may not be part of the origin's host: put it in the URL's path or query")
		case capture < 0:
			return t, fmt.Errorf("the origin's URL uses {%s}, which match does not capture", name)
		case inQuery && !strings.Contains(query[strings.LastIndex(query, "&")+1:], "="):
			return t, fmt.Errorf("in the origin's query a capture must be a value, as in ?%s={%[1]s}", name)
		}
		t.holes = append(t.holes, hole{before: raw[end:at[0]], capture: capture, inPath: !inQuery})
		end = at[1]
	}
	t.tail = raw[end:]
	parsed, err := url.Parse(sample)
	if err == nil {
		_, err = url.QueryUnescape(parsed.RawQuery)
	}
	if err != nil || parsed.Hostname() == "" || strings.ContainsAny(sample, "{}# \\") {
		return t, errors.New("the origin's URL is not valid: check its host and port, and percent-encode any space, #, %, \\ or lone brace")
	}
	for i, name := range names {
		if !slices.ContainsFunc(t.holes, func(h hole) bool { return h.capture == i }) {
			return t, fmt.Errorf("the origin's URL does not use {%s}, so different keys would get the same value: add it, as in ?%[1]s={%[1]s}", name)
		}
	}
	return t, nil
}

func (t urlTemplate) admit(captures []string) error {
	for _, h := range t.holes {
		if h.inPath && leavesSegment.MatchString(captures[h.capture]) {
			return fmt.Errorf("%w: it could change the URL's path", ErrBadID)
		}
	}
	return nil
}

func (t urlTemplate) expand(captures []string) string {
	var b strings.Builder
	for _, h := range t.holes {
		b.WriteString(h.before)
		// This leaves only letters, digits and -_.~, and so means the same in a path and a query.
		b.WriteString(strings.ReplaceAll(url.QueryEscape(captures[h.capture]), "+", "%20"))
	}
	return b.String() + t.tail
}
