// Package sqllog writes synthetic database logs of one shop's workload, for benchmarks.
package sqllog

import (
	"bytes"
	"fmt"
	"io"
	"strings"
)

const (
	mysqlBanner = "/usr/sbin/mysqld, Version: 8.4.3 (MySQL Community Server - GPL). started with:\n" +
		"Tcp port: 3306  Unix socket: /var/run/mysqld/mysqld.sock\n" +
		"Time                 Id Command    Argument\n"
	mysqlTime = "2006-01-02T15:04:05.000000Z"
	chunk     = 64 << 10
)

// Format is a kind of log.
type Format struct {
	banner string
	record func(*bytes.Buffer, *workload, execution)
}

// MySQLGeneral is MySQL's general log.
func MySQLGeneral() Format { return Format{mysqlBanner, generalRecord} }

// MySQLSlow is MySQL's slow log with long_query_time=0.
func MySQLSlow() Format { return Format{mysqlBanner, slowRecord} }

// Write writes whole records until there are size bytes, and returns the number of statements.
func (f Format) Write(out io.Writer, size int64) (statements int, err error) {
	w := newWorkload()
	buf := bytes.NewBufferString(f.banner)
	for size > 0 {
		for int64(buf.Len()) < min(chunk, size) {
			f.record(buf, w, w.next())
			statements++
		}
		n, err := buf.WriteTo(out)
		if err != nil {
			return 0, err
		}
		size -= n
	}
	return statements, nil
}

func mysqlLiteral(value string, text bool) string {
	if !text {
		return value
	}
	return "'" + strings.ReplaceAll(value, "'", `\'`) + "'"
}

func generalRecord(buf *bytes.Buffer, w *workload, e execution) {
	command := "Query"
	if e.conn%2 == 0 && strings.Contains(e.shape, "%") {
		command = "Execute"
	}
	fmt.Fprintf(buf, "%s\t%5d %s\t%s\n", e.start.Format(mysqlTime), e.conn, command, w.fill(e.shape, mysqlLiteral))
}

func slowRecord(buf *bytes.Buffer, w *workload, e execution) {
	fmt.Fprintf(buf, "# Time: %s\n# User@Host: app[app] @  [10.0.3.%d]  Id: %5d\n"+
		"# Query_time: %.6f  Lock_time: 0.000002 Rows_sent: %d  Rows_examined: %[5]d\nSET timestamp=%d;\n%s;\n",
		e.start.Add(e.duration).Format(mysqlTime), 10+e.conn%8, e.conn,
		e.duration.Seconds(), e.rows, e.start.Unix(), w.fill(e.shape, mysqlLiteral))
}
