package doctor

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/input"
	"github.com/drover/drover/collector/querylog"
	"github.com/drover/drover/collector/querylog/follow"
	"github.com/drover/drover/report/units"
)

const (
	// tailSize is how much of a log is read: its end shows the settings of today.
	tailSize = 1 << 20
	// maxFiles bounds the files of one directory or glob that are tried.
	maxFiles = 64
	// staleAfter is the age of the last statement from which a log may be off, or in another zone.
	staleAfter = 15 * time.Minute
)

// QueryLogs returns a section for each log that is being written behind the paths, directories and globs.
func QueryLogs(ctx context.Context, patterns []string, zone *time.Location) (sections []Section) {
	for _, pattern := range patterns {
		sections = append(sections, logSections(ctx, pattern, zone)...)
	}
	return sections
}

func logSections(ctx context.Context, pattern string, zone *time.Location) []Section {
	if info, err := os.Stat(pattern); pattern == "-" || err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		return []Section{{Name: pattern, Log: true, Sees: true, Checks: []Check{
			{Name: "readable", Status: Note, Finding: "A stream is not checked, as that would use it up. Give a file with some of its lines."},
		}}}
	}
	entries, err := follow.List(pattern)
	if err == nil && len(entries) == 0 {
		err = fs.ErrNotExist
	}
	if err != nil {
		return []Section{unreadable(pattern, err)}
	}
	var logs, others []Section
	for _, entry := range current(entries) {
		switch tail, err := readTail(ctx, entry, zone); {
		case errors.Is(err, querylog.ErrUnknownFormat):
			others = append(others, unreadable(entry.Path, err))
		case err != nil:
			logs = append(logs, unreadable(entry.Path, err))
		case tail.Format == "":
			others = append(others, tail.section(entry))
		default:
			logs = append(logs, tail.section(entry))
		}
	}
	if len(logs) == 0 { // otherwise they merely share a directory with the log
		return others[:min(len(others), maxNames)]
	}
	return logs
}

// current returns the newest file of each rotation, newest first, without twins in another format.
func current(entries []follow.Entry) (newest []follow.Entry) {
	slices.SortStableFunc(entries, func(a, b follow.Entry) int { return b.Info.ModTime().Compare(a.Info.ModTime()) })
	seen := map[follow.Name]bool{}
	for _, entry := range entries {
		if name := follow.NameOf(entry.Path); !seen[name] && len(newest) < maxFiles {
			newest, seen[name] = append(newest, entry), true
		}
	}
	names := slices.Collect(maps.Keys(seen))
	return slices.DeleteFunc(newest, func(e follow.Entry) bool { return slices.ContainsFunc(names, follow.NameOf(e.Path).YieldsTo) })
}

func unreadable(name string, err error) Section {
	check := Check{Name: "readable", Status: Failed, Finding: strings.ToUpper(err.Error()[:1]) + err.Error()[1:] + "."}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		check.Finding = "There is no such file; run would wait for it. To find the log, ask PostgreSQL for pg_current_logfile(), " +
			"or MySQL and MariaDB for @@datadir and @@slow_query_log_file."
	case errors.Is(err, fs.ErrPermission):
		check.Finding = "This user may not read it. Add the user to the group that owns the log. " +
			"PostgreSQL also needs log_file_mode = 0640, and a log_directory outside its data directory."
	case errors.Is(err, querylog.ErrUnknownFormat):
		check.Name = "format"
	}
	return Section{Name: name, Log: true, Checks: []Check{check}}
}

// logTail is what the end of a log holds.
type logTail struct {
	querylog.Description
	remedy                           string
	statements, withoutValues, timed uint64
	quickest                         time.Duration
	latest                           collector.Time
}

func readTail(ctx context.Context, entry follow.Entry, zone *time.Location) (*logTail, error) {
	var content io.Reader
	if size := entry.Info.Size(); size > tailSize && !input.IsPacked(entry.Path) {
		file, err := os.Open(entry.Path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		lines := bufio.NewReader(io.NewSectionReader(file, size-tailSize, tailSize))
		_, _ = lines.ReadBytes('\n') // a torn line would hide its wrapper; an error comes again
		content = lines
	} else {
		file, err := input.Open(entry.Path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		content = file
	}
	tail, reader := &logTail{}, querylog.NewReader(content, querylog.Options{Zone: zone})
	err := reader.Run(ctx, tail.take)
	tail.Description = reader.Describe()
	return tail, err
}

func (t *logTail) take(batch *collector.Batch) *collector.Batch {
	if batch.State != nil {
		t.remedy = batch.State.Remedy
	}
	for _, s := range batch.Statements {
		t.statements, t.latest = t.statements+1, max(t.latest, s.Time)
		if s.Args == 0 {
			t.withoutValues++
		}
		if s.Duration > 0 {
			if t.timed++; t.timed == 1 || s.Duration < t.quickest {
				t.quickest = s.Duration
			}
		}
	}
	return batch
}

func (t *logTail) section(entry follow.Entry) Section {
	s := Section{Name: entry.Path, Description: t.Format, Log: true, Sees: t.statements > 0, CountsRows: t.CountsRows}
	s.Checks = []Check{{Name: "readable", Finding: humanize.IBytes(uint64(entry.Info.Size())) + ", last written " + humanize.Time(entry.Info.ModTime()) + "."}, t.coverage()}
	if s.Sees {
		s.Checks = append(s.Checks, t.parameters(), t.durations(), t.rowCounts(), t.times(entry.Info.ModTime()))
	}
	return s
}

// logEverything returns the settings that log each statement, with all that the database can tell of it.
func (t *logTail) logEverything() []string {
	if t.PostgreSQL {
		return []string{"ALTER SYSTEM SET log_min_duration_statement = 0;", reload}
	}
	return []string{"SET GLOBAL log_output = 'FILE', slow_query_log = ON, long_query_time = 0, min_examined_row_limit = 0;"}
}

const reload = "SELECT pg_reload_conf();"

func (t *logTail) coverage() Check {
	// Among all of an application's statements, some always take less than this.
	const slow = 5 * time.Millisecond
	c := Check{Name: "statements", Finding: units.Counted(t.statements, "statement") + " at its end."}
	switch {
	case t.Format == "":
		c.Status, c.Finding = Gap, t.remedy
	case t.statements == 0:
		c.Status, c.Finding, c.Commands = Gap, "None at its end: statement logging is off, or the database is idle.", t.logEverything()
	case t.timed == t.statements && t.quickest >= slow:
		c.Status, c.Commands = Gap, t.logEverything()
		c.Finding += fmt.Sprintf(" None took under %s, so it seems to hold only slow ones. Such a log adds evidence, but misses most loads.", units.Seconds(t.quickest.Seconds()))
	}
	if len(c.Commands) > 0 && !t.PostgreSQL {
		c.Finding += " Only new connections take the setting."
	}
	return c
}

func (t *logTail) parameters() Check {
	c := Check{Name: "parameters", Finding: "Logged. drover only hashes them."}
	if t.withoutValues > 0 {
		c.Status, c.Finding = Note, fmt.Sprintf("Missing or cut in %s, whose ids may not be matched with keys.", units.Counted(t.withoutValues, "statement"))
	}
	if t.PostgreSQL && 10*t.withoutValues > t.statements {
		c.Status, c.Commands = Gap, []string{"ALTER SYSTEM SET log_parameter_max_length = -1;", "ALTER SYSTEM SET log_error_verbosity = 'default';", reload}
	}
	return c
}

func (t *logTail) durations() Check {
	if t.timed > 0 {
		return Check{Name: "durations", Finding: "Logged."}
	}
	finding := "Not logged, so the database's time is not shown."
	if !t.PostgreSQL {
		finding += " The slow log has them; give it in place of this one."
	}
	return Check{Name: "durations", Status: Note, Finding: finding, Commands: t.logEverything()}
}

func (t *logTail) rowCounts() Check {
	const unseen = "so a scan shows only together with the cache's misses."
	switch {
	case t.CountsRows:
		return Check{Name: "row counts", Finding: "Logged."}
	case t.PostgreSQL:
		return Check{Name: "row counts", Status: Note, Finding: "PostgreSQL logs none, " + unseen}
	}
	return Check{Name: "row counts", Status: Note, Finding: "Only the slow log has them, " + unseen}
}

// times holds the last statement's time against the file's, which a wrong zone does not move.
func (t *logTail) times(written time.Time) Check {
	c := Check{Name: "zone"}
	if t.latest == 0 {
		c.Status, c.Finding = Gap, "The statements have no time, so they cannot be tied to incidents."
		if t.PostgreSQL {
			c.Commands = []string{"ALTER SYSTEM SET log_line_prefix = '%m [%p] ';", reload}
		}
		return c
	}
	c.Finding = "The last statement ran at " + t.latest.UTC().Format(time.DateTime) + " UTC."
	switch off := t.latest.UTC().Sub(written); {
	case off.Abs() >= staleAfter:
		c.Status = Gap
		c.Finding += fmt.Sprintf(" That is %s from the file's last change. Unless it is a copy or logging was turned off, check --query-log.timezone and the database's clock.",
			units.Seconds(off.Abs().Seconds()))
	case t.ZoneAssumed != "":
		c.Status = Note
	}
	c.Finding = strings.TrimSpace(c.Finding + " " + t.ZoneAssumed)
	return c
}
