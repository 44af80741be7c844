package main

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // a container or Windows may have no zones of its own

	"github.com/alecthomas/kong"

	"github.com/drover/drover/internal/app"
)

// queryLogFlags say where the database's logs are, and what they do not say of themselves.
type queryLogFlags struct {
	QueryLogs  []string   `name:"query-log" sep:"none" placeholder:"PATH" help:"PostgreSQL, MySQL or MariaDB log: a file, a glob, a directory, or - for standard input. Repeat it for several."`
	Zone       zone       `name:"query-log.timezone" placeholder:"ZONE" help:"Zone of the log's times where they name none, or an ambiguous one: Asia/Seoul, or +09:00."`
	SampleRate sampleRate `name:"query-log.sample-rate" default:"1" help:"Share of executions that the database logs, such as 0.1."`
}

func (f queryLogFlags) hasLogs() bool {
	return slices.ContainsFunc(f.QueryLogs, func(pattern string) bool { return pattern != "" })
}

func (f queryLogFlags) logOptions() app.LogOptions {
	return app.LogOptions{Patterns: f.QueryLogs, Zone: f.Zone.location, SampleRate: float64(f.SampleRate)}
}

type zone struct{ location *time.Location }

// Decode takes the next argument whatever it looks like, because -05:00 is no flag.
func (z *zone) Decode(ctx *kong.DecodeContext) (err error) {
	text, ok := ctx.Scan.Pop().Value.(string)
	if !ok {
		return errZone
	}
	z.location, err = parseZone(strings.TrimSpace(text))
	return err
}

var errZone = errors.New("write a zone's name, such as Asia/Seoul or UTC, or an offset, such as +09:00")

func parseZone(text string) (*time.Location, error) {
	if text == "" {
		return nil, nil //nolint:nilnil // An empty variable gives no zone.
	}
	for _, layout := range []string{"Z07:00", "Z0700", "Z07"} {
		if t, err := time.Parse(layout, text); err == nil {
			_, offset := t.Zone()
			return time.FixedZone(text, offset), nil
		}
	}
	if strings.EqualFold(text, "utc") {
		return time.UTC, nil
	}
	location, err := time.LoadLocation(text)
	if err != nil {
		return nil, errZone
	}
	return location, nil
}

// sampleRate is a share above 0 and up to 1, written as PostgreSQL's settings are or as a percentage.
type sampleRate float64

func (r *sampleRate) UnmarshalText(text []byte) error {
	digits, isPercentage := strings.CutSuffix(strings.TrimSpace(string(text)), "%")
	n, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if isPercentage {
		n /= 100
	}
	if inRange := n >= 1e-6 && n <= 1; err != nil || !inRange {
		return errors.New("write a share from 0.000001 to 1, such as 0.1 for one execution in ten")
	}
	*r = sampleRate(n)
	return nil
}
