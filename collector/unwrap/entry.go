package unwrap

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// NoOffset is the Offset of an Entry that gives none.
const NoOffset = -1

// azurePrefix is the log_line_prefix and the level that Azure may leave in a message. The server's own
// messages begin with a word in small letters, and quote what they cite.
var azurePrefix = regexp.MustCompile(`^((?:(?:[^a-z'\n]|\w+[=@])[^'\n]{0,255}?)??)(LOG|DETAIL|ERROR|STATEMENT|CONTEXT|HINT|WARNING|FATAL):  `)

// Entry is the part of a log that one JSON object holds.
type Entry struct {
	// Text has its line ends. It lacks the last only if that line goes on in the next entry.
	Text string
	// Host and File are as much as the object says of where the log is.
	Host, File string
	// Offset is where the entry begins in a shipper's file, and Length how much of that it covers,
	// as far as can be told.
	Offset, Length int64

	// exported is its time, if it comes from a cloud's log service.
	exported string
	// oneRecord is true if its further lines belong to its first, and omitted if its text was left out.
	oneRecord, omitted bool
}

// fields are those of an object that say something of a log.
type fields struct {
	Entry
	text, message          gjson.Result
	container, stream      string
	partial, partialAtSize bool
	// asDocker is true while the keys are Docker's own, in its order.
	asDocker bool
	// Of a record that has been parsed, by the server or after it:
	severity, detail, time, otherTime, pid, sql, seconds, rows string
	prefix, inner                                              string
	fromAzure                                                  bool
	// Of the journal:
	journalTime int64
}

// Entries hands each entry of a JSON text to take, and counts the objects that hold none. If the text
// is not JSON throughout, it hands over nothing.
func Entries(text []byte, take func(Entry)) (empty int, isJSON bool) {
	var objects []string
	var lines uint64
	s := scanner{limit: len(text)}
	if isJSON = hasPrefix(text, "{") || hasPrefix(text, "["); isJSON {
		s.scan(text, &lines, func(object []byte, whole bool) {
			objects, isJSON = append(objects, string(object)), isJSON && whole && gjson.ValidBytes(object)
		})
	}
	if !isJSON || len(objects) == 0 || s.depth > 0 || s.littered {
		return 0, false
	}
	for _, object := range objects {
		if e := readEntry(object); e.Text != "" {
			take(e)
		} else {
			empty++
		}
	}
	return empty, true
}

func readEntry(object string) Entry {
	f := fields{Entry: Entry{Offset: NoOffset}}
	f.read(object)
	f.Host, f.File = f.Host+f.container, f.File+"\x00"+f.stream
	for depth := 0; !f.text.Exists() && !f.message.Exists() && f.inner != "" && depth < maxDepth; depth++ {
		inner := fields{Entry: f.Entry, otherTime: cmp.Or(f.time, f.otherTime)}
		inner.read(f.inner)
		inner.Host, inner.File = f.Host, f.File
		f = inner
	}
	if f.oneRecord || f.exported != "" {
		f.exported = cmp.Or(f.otherTime, f.time)
	}
	switch {
	case f.severity != "" && f.message.Type == gjson.String && !strings.HasPrefix(f.message.Str, `{"`):
		f.Text = f.postgresRecord()
	case f.sql != "":
		f.Text = f.mysqlRecord()
	case f.text.Exists():
		f.Text = f.lines(f.text)
	case f.message.Type == gjson.String:
		f.Text = f.lines(f.message)
	}
	return f.Entry
}

func (f *fields) read(object string) {
	f.asDocker = strings.HasPrefix(object, `{"log":`)
	gjson.Parse(object).ForEach(func(key, value gjson.Result) bool {
		f.asDocker = f.asDocker && (key.Str == "log" || key.Str == "stream" || key.Str == "attrs" || key.Str == "time")
		f.readPlace(key.Str, value)
		switch key.Str {
		case "log", "textPayload", "MESSAGE":
			if !value.IsObject() {
				f.text, f.oneRecord = value, key.Str == "textPayload"
			}
		case "message":
			f.message = value
		case "logtag":
			f.partial = value.Str == "P"
		case "_p": // Fluent Bit leaves it on a line that it has joined
			f.partialAtSize = value.Str == "P"
		case "_partial", "CONTAINER_PARTIAL_MESSAGE":
			f.partial = value.Bool()
		case "partial_last": // Docker's fluentd driver
			f.partial = !value.Bool()
		case "json", "record", "log_processed", "jsonPayload", "properties":
			f.inner = value.Raw
		case "logName", "category":
			f.exported = key.Str
		case "error_severity", "errorLevel":
			f.severity, f.fromAzure = value.Str, key.Str == "errorLevel"
		case "prefix":
			f.prefix = value.Str
		case "detail":
			f.detail = value.Str
		case "timestamp", "log_time", "start_time", "event_time":
			f.time = value.Str
		case "@timestamp", "time":
			f.otherTime = value.Str
		case "pid", "process_id", "processId", "thread_id", "_PID":
			f.pid = value.String()
		case "sql_text":
			f.sql = value.Str
		case "query_time":
			f.seconds = value.String()
		case "rows_sent":
			f.rows = value.String()
		case "__REALTIME_TIMESTAMP":
			f.journalTime = value.Int()
		}
		return true
	})
}

// readPlace reads the fields that tell one log from another.
func (f *fields) readPlace(key string, value gjson.Result) {
	switch key {
	case "log": // Filebeat's account of its file
		if value.IsObject() {
			f.File = value.Get("file.path").Str
			f.readPlace("offset", value.Get("offset"))
		}
	case "offset":
		if value.Type == gjson.Number && value.Num >= 0 && value.Num < 1<<53 {
			f.Offset = int64(value.Num)
		}
	case "host", "hostname", "_HOSTNAME", "resourceId":
		if value.IsObject() {
			value = value.Get("name")
		}
		f.Host = cmp.Or(f.Host, value.Str)
	case "file", "path", "filename", "file_path", "filepath", "logName", "category":
		f.File = cmp.Or(f.File, value.Str)
	case "resource":
		value = value.Get("labels")
		fallthrough
	case "kubernetes":
		for _, path := range [...]string{"namespace_name", "pod_namespace", "pod_name", "container_name", "database_id"} {
			f.container += value.Get(path).Str + "/"
		}
	case "container_id", "CONTAINER_ID":
		f.container += value.Str
	case "stream", "logStreamName", "SYSLOG_IDENTIFIER":
		f.stream = value.Str
	}
}

func (f *fields) lines(value gjson.Result) string {
	text := value.Str
	switch {
	case value.IsArray(): // the journal's form of text that is not printable
		var raw []byte
		for _, b := range value.Array() {
			raw = append(raw, byte(b.Uint()))
		}
		text = string(raw)
	case value.Type != gjson.String:
		f.omitted = f.journalTime != 0
		return ""
	}
	f.Length = int64(len(text))
	if f.journalTime != 0 && f.container == "" {
		header := fmt.Sprintf("%s journal process[%s]: ", time.UnixMicro(f.journalTime).UTC().Format(time.RFC3339Nano), f.pid)
		return header + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n"+strings.Repeat(" ", len(header))) + "\n"
	}
	if strings.HasSuffix(text, "\n") || f.goesOn(len(text)) {
		return text
	}
	return text + "\n"
}

// goesOn reports whether text of that length, which has no line end, is only a part of a line.
func (f *fields) goesOn(length int) bool {
	if f.partialAtSize {
		return length == dockerPart || length == dockerPart/2
	}
	fromDocker := f.text.Exists() && strings.HasPrefix(f.stream, "std")
	return f.partial || fromDocker && (length >= dockerPart && length < dockerPart+maxPrefix || f.asDocker && f.otherTime != "")
}

// postgresRecord writes a parsed record as stderr has it.
func (f *fields) postgresRecord() string {
	message := f.message.Str
	if match := f.matchAzurePrefix(); match != nil {
		f.prefix, f.severity, message = match[1], match[2], message[len(match[0]):]
		if strings.Count(message, "\n") == strings.Count(message, "\n\t") {
			message = strings.ReplaceAll(message, "\n\t", "\n")
		}
	}
	// The server's own prefix comes before the envelope's time, which may be that of its delivery.
	prefix := "pid=" + f.pid + " " + f.prefix + " " + cmp.Or(f.time, f.otherTime) + " "
	text := prefix + f.severity + ":  " + strings.ReplaceAll(message, "\n", "\n\t") + "\n"
	if f.detail != "" {
		text += prefix + "DETAIL:  " + strings.ReplaceAll(f.detail, "\n", "\n\t") + "\n"
	}
	return text
}

func (f *fields) matchAzurePrefix() []string {
	if !f.fromAzure || f.prefix != "" {
		return nil
	}
	return azurePrefix.FindStringSubmatch(f.message.Str)
}

// mysqlRecord writes one of Azure's records as the slow log has it or, with no duration, the general log.
func (f *fields) mysqlRecord() string {
	start, err := time.Parse(time.RFC3339Nano, f.time)
	if err != nil {
		if start, err = time.Parse(time.RFC3339Nano, f.otherTime); err != nil {
			return ""
		}
	}
	if f.seconds == "" {
		return fmt.Sprintf("%s\t%s Query\t%s\n", start.Format(time.RFC3339Nano), cmp.Or(f.pid, "0"), f.sql)
	}
	took, _ := time.ParseDuration(strings.Replace(strings.Replace(f.seconds, ":", "h", 1), ":", "m", 1) + "s") // zero is unknown
	return fmt.Sprintf("# Time: %s\n# User@Host: Id: %s\n# Query_time: %f Rows_sent: %s\nSET timestamp=%d;\n%s\n;\n",
		start.Add(took).Format(time.RFC3339Nano), f.pid, took.Seconds(), f.rows, start.Unix(), strings.TrimRight(f.sql, "; \n"))
}
