package sqllog

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"
)

// PostgresPrefix is the log_line_prefix of the Postgres format: Debian's default.
const PostgresPrefix = "%m [%p] %q%u@%d "

const (
	postgresTime = "2006-01-02 15:04:05.000 MST"
	sessionStart = "2026-03-02 08:00:00 UTC"
)

// Postgres is PostgreSQL's stderr log with log_min_duration_statement=0, from clients that use
// the extended protocol and keep their prepared statements.
func Postgres() Format { return postgres(stderrMessage) }

// PostgresSyslog is the same log as rsyslog writes it.
func PostgresSyslog() Format { return postgres(syslogMessage) }

// PostgresCSV is the same log as csvlog.
func PostgresCSV() Format { return postgres(csvMessage) }

// PostgresJSON is the same log as jsonlog.
func PostgresJSON() Format { return postgres(jsonMessage) }

// message is one entry of a PostgreSQL log. Its detail may be empty.
type message struct {
	execution
	text, detail string
}

func (m message) stamp(layout string) string { return m.start.Add(m.duration).Format(layout) }

func postgres(write func(*bytes.Buffer, message)) Format {
	return Format{record: func(buf *bytes.Buffer, w *workload, e execution) {
		var parameters []string
		sql := w.fill(e.shape, func(value string, _ bool) string {
			name := "$" + strconv.Itoa(len(parameters)+1)
			parameters = append(parameters, name+" = '"+strings.ReplaceAll(value, "'", "''")+"'")
			return name
		})
		ms := e.duration.Seconds() * 1000
		if len(parameters) == 0 {
			write(buf, message{e, fmt.Sprintf("duration: %.3f ms  statement: %s", ms, sql), ""})
			return
		}
		name, detail := xxh3.HashString(sql), "parameters: "+strings.Join(parameters, ", ")
		const step = "duration: %.3f ms  %s stmtcache_%016x: %s"
		write(buf, message{e, fmt.Sprintf(step, ms/4, "bind", name, sql), detail})
		write(buf, message{e, fmt.Sprintf(step, ms, "execute", name, sql), detail})
	}}
}

func stderrMessage(buf *bytes.Buffer, m message) {
	prefix := fmt.Sprintf("%s [%d] app@shop ", m.stamp(postgresTime), m.conn)
	buf.WriteString(prefix + "LOG:  " + strings.ReplaceAll(m.text, "\n", "\n\t") + "\n")
	if m.detail != "" {
		buf.WriteString(prefix + "DETAIL:  " + m.detail + "\n")
	}
}

func syslogMessage(buf *bytes.Buffer, m message) {
	var text bytes.Buffer
	stderrMessage(&text, m)
	head, piece := fmt.Sprintf("%s db postgres[%d]: [7-", m.stamp("2006-01-02T15:04:05.000000-07:00"), m.conn), 0
	for line := range strings.Lines(text.String()) {
		piece++
		buf.WriteString(head + strconv.Itoa(piece) + "] " + strings.ReplaceAll(line, "\t", "#011"))
	}
}

func csvMessage(buf *bytes.Buffer, m message) {
	if m.detail != "" {
		m.detail = `"` + m.detail + `"`
	}
	fmt.Fprintf(buf, `%s,"app","shop",%d,"10.0.3.10:60282",69a54380.%[2]x,7,"SELECT",%s,42/6,0,LOG,00000,"%s",%s,,,,,,,,"web","client backend",,0`+"\n",
		m.stamp(postgresTime), m.conn, sessionStart, m.text, m.detail)
}

func jsonMessage(buf *bytes.Buffer, m message) {
	if m.detail != "" {
		m.detail = `,"detail":"` + m.detail + `"`
	}
	fmt.Fprintf(buf, `{"timestamp":"%s","user":"app","dbname":"shop","pid":%d,"remote_host":"10.0.3.10","remote_port":60282,`+
		`"session_id":"69a54380.%[2]x","line_num":7,"ps":"SELECT","session_start":"%s","vxid":"42/6","txid":0,"error_severity":"LOG",`+
		`"message":"%s"%s,"application_name":"web","backend_type":"client backend","query_id":0}`+"\n",
		m.stamp(postgresTime), m.conn, sessionStart, strings.ReplaceAll(m.text, "\n", `\n`), m.detail)
}
