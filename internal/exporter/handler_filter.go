package exporter

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/drover/drover/report"
)

const maxLimit = 1000

var cursor = regexp.MustCompile(`^-?\d{1,19}_`)

// parseFilter reads the query of a list of incidents. Beside an error it returns what it could read.
func parseFilter(rawQuery string, now time.Time) (url.Values, report.Filter, error) {
	query, err := url.ParseQuery(rawQuery)
	var problems []error
	if err != nil {
		problems = append(problems, fmt.Errorf("the query cannot be read (%w): write %% as %%25, and ; as %%3B", err))
	}
	// read hands parse a value that is not empty, and notes the right form if it is refused.
	read := func(name, form string, parse func(string) bool) {
		if value := strings.TrimSpace(query.Get(name)); len(query[name]) > 1 {
			problems = append(problems, fmt.Errorf("%s is given %d times: give it once", name, len(query[name])))
		} else if value != "" && !parse(value) {
			problems = append(problems, fmt.Errorf("%s cannot be %q: write %s", name, value, form))
		}
	}
	const timeForm = "a time such as 2027-01-04T03:00:00Z, a date such as 2027-01-04, Unix seconds, or how long ago, such as 90m or 7d"
	f := report.Filter{Pattern: query.Get("pattern"), Cache: query.Get("cache")}
	read("q", "", func(s string) bool { f.Search = s; return true })
	read("kind", "hot_key, stampede, synchronized_expiry, penetration or avalanche", func(s string) bool {
		f.Kind = report.Kind(strings.NewReplacer(" ", "_", "-", "_").Replace(strings.ToLower(s)))
		return slices.Contains(report.Kinds(), f.Kind)
	})
	read("severity", "warning or critical", func(s string) bool {
		f.Severity = report.Severity(strings.ToLower(s))
		return f.Severity == report.Warning || f.Severity == report.Critical
	})
	read("standing", "true or false", func(s string) bool {
		standing, err := strconv.ParseBool(s)
		f.Standing = &standing
		return err == nil
	})
	read("since", timeForm, func(s string) (ok bool) { f.Since, ok = parseTime(s, now, 0); return ok })
	read("until", timeForm, func(s string) (ok bool) { f.Until, ok = parseTime(s, now, 24*time.Hour-time.Microsecond); return ok })
	read("limit", fmt.Sprint("a number from 1 to ", maxLimit), func(s string) bool {
		f.Limit, err = strconv.Atoi(s)
		return err == nil && f.Limit >= 1 && f.Limit <= maxLimit
	})
	read("after", "the `next` of the page before", func(s string) bool { f.After = s; return cursor.MatchString(s) })
	if !f.Until.IsZero() && f.Until.Before(f.Since) {
		problems = append(problems, errors.New("until is before since: swap them"))
	}
	return query, f, errors.Join(problems...)
}

// lostPlus is the zone of a time whose + was not escaped, and so came as a space.
var lostPlus = regexp.MustCompile(`(T[\d:.]+) (\d\d:\d\d)$`)

// parseTime takes a time with no zone for UTC. A date alone stands for so far into that day.
func parseTime(s string, now time.Time, intoDay time.Duration) (time.Time, bool) {
	// Smaller numbers are more likely a year or a date, and larger ones are milliseconds, as Grafana's are.
	const leastUnix, leastMillis, mostMillis = 1e8, 1e11, 1e14
	if n, err := strconv.ParseFloat(s, 64); err == nil {
		if n >= leastMillis && n < mostMillis {
			n /= 1000
		}
		return time.UnixMilli(int64(n * 1000)), n == 0 || n >= leastUnix && n < leastMillis
	}
	if strings.EqualFold(s, "now") {
		return now, true
	}
	if age, err := model.ParseDuration(strings.TrimPrefix(strings.TrimPrefix(s, "now"), "-")); err == nil {
		return now.Add(-time.Duration(age)), true
	}
	if t, err := time.Parse(time.DateOnly, s); err == nil {
		return t.Add(intoDay), true
	}
	if s = strings.TrimSuffix(strings.ToUpper(s), " UTC"); !strings.Contains(s, "T") {
		s = strings.Replace(s, " ", "T", 1)
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if t, err := time.Parse(layout, lostPlus.ReplaceAllString(s, "$1+$2")); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}
