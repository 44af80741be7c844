package kafka

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	noOffset = -1
	// dockerPart is the length at which Docker splits a line.
	dockerPart = 16 << 10
)

// criPrefix is what containerd and CRI-O put before a line. P marks one that goes on in the next.
var criPrefix = regexp.MustCompile(`^\d{4}-\S+ std(?:out|err) ([FP])(?: |$)`)

// piece is a part of one log, as the database wrote it.
type piece struct {
	// text has its line ends. It lacks the last only if that line goes on in the next piece.
	text string
	// host and file are as much as the shipper says of where the log is.
	host, file string
	// offset is where the piece begins in the shipper's file, and length how much of that it covers,
	// as far as can be told.
	offset, length int64
	// size is the memory that it keeps alive.
	size int
}

// unwrap hands the pieces of a message to take, and counts the JSON objects that hold none.
func unwrap(message []byte, take func(piece)) (empty int) {
	object := func(text string) {
		if p, ok := readEnvelope(text).piece(); ok {
			p.size = len(text) + len(p.text)
			take(p)
		} else {
			empty++
		}
	}
	plain := func(text string) { take(piece{text: withoutRuntime(text), offset: noOffset, size: len(text)}) }
	switch text := strings.TrimPrefix(string(message), "\ufeff"); {
	case !strings.HasPrefix(text, "{"):
		plain(text)
	case json.Valid([]byte(text)):
		object(text)
	default:
		for line := range strings.Lines(text) {
			if isObject(line) {
				object(line)
			} else {
				plain(line) // perhaps a line within a literal
			}
		}
	}
	return empty
}

func isObject(text string) bool { return strings.HasPrefix(text, "{") && json.Valid([]byte(text)) }

// envelope holds the fields of an object that say something of a log.
type envelope struct {
	message, log           gjson.Result
	host, file, container  string
	stream, criTag         string
	offset                 int64
	severity, detail       gjson.Result
	time, shipperTime, pid gjson.Result
	// parsed is a field into which the shipper has parsed a line of jsonlog.
	parsed string
}

func readEnvelope(object string) *envelope {
	e := &envelope{offset: noOffset}
	gjson.Parse(object).ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "message":
			e.message = value
		case "log": // Fluent Bit's and Docker's line, or Filebeat's account of its file
			if e.log = value; value.IsObject() {
				e.file = value.Get("file.path").Str
				e.setOffset(value.Get("offset"))
			}
		case "host", "hostname":
			if value.IsObject() {
				value = value.Get("name")
			}
			e.host = cmp.Or(e.host, value.Str)
		case "file", "path", "filename", "file_path", "filepath":
			e.file = cmp.Or(e.file, value.Str)
		case "offset":
			e.setOffset(value)
		case "kubernetes":
			for _, path := range [...]string{"namespace_name", "pod_namespace", "pod_name", "container_name"} {
				e.container += value.Get(path).Str + "/"
			}
		case "container_id":
			e.container += value.Str
		case "stream":
			e.stream = value.Str
		case "_p", "logtag":
			e.criTag = value.Str
		case "error_severity":
			e.severity = value
		case "detail":
			e.detail = value
		case "timestamp", "log_time":
			e.time = value
		case "@timestamp":
			e.shipperTime = value
		case "pid", "process_id":
			e.pid = value
		case "json", "record", "log_processed":
			e.parsed = value.Raw
		}
		return true
	})
	return e
}

func (e *envelope) setOffset(value gjson.Result) {
	if value.Type == gjson.Number && value.Num >= 0 && value.Num < 1<<53 {
		e.offset = int64(value.Num)
	}
}

func (e *envelope) piece() (piece, bool) {
	p := piece{host: e.host + e.container, file: e.file + "\x00" + e.stream, offset: e.offset}
	switch {
	case e.isRecord():
		p.text = e.record()
	case e.log.Type == gjson.String:
		p.text, p.length = e.line(e.log.Str), int64(len(e.log.Str))
	case e.message.Type == gjson.String:
		p.text, p.length = e.line(e.message.Str), int64(len(e.message.Str))
	default:
		inner := readEnvelope(e.parsed)
		if !inner.isRecord() {
			return p, false
		}
		p.text = inner.record()
	}
	return p, true
}

// isRecord reports whether the object is itself a line of jsonlog, whatever a shipper has added.
func (e *envelope) isRecord() bool {
	return e.severity.Type == gjson.String && e.message.Type == gjson.String && !strings.HasPrefix(e.message.Str, `{"`)
}

// record writes the line anew, as the shipper's fields could be taken for the server's.
func (e *envelope) record() string {
	scalar := func(value gjson.Result) string {
		if value.Type == gjson.String || value.Type == gjson.Number {
			return value.Raw
		}
		return `""`
	}
	at := e.time
	if at.Type != gjson.String {
		at = e.shipperTime
	}
	return `{"timestamp":` + scalar(at) + `,"pid":` + scalar(e.pid) + `,"error_severity":` + e.severity.Raw +
		`,"message":` + e.message.Raw + `,"detail":` + scalar(e.detail) + "}\n"
}

func (e *envelope) line(text string) string {
	if e.criTag == "P" || e.criTag == "" && e.isDocker() && len(text) >= dockerPart && !strings.HasSuffix(text, "\n") {
		return text
	}
	if e.stream != "" {
		return ended(text)
	}
	return withoutRuntime(text)
}

func (e *envelope) isDocker() bool { return e.log.Type == gjson.String && e.stream != "" }

// withoutRuntime takes off what a container runtime has put around each line, if the shipper has not.
func withoutRuntime(text string) string {
	const head = len("2006-01-02T15:04:05.999999999+07:00 stdout F")
	if !strings.HasPrefix(text, `{"log":"`) && !strings.Contains(text[:min(len(text), head)], " std") {
		return ended(text)
	}
	var out strings.Builder
	for line := range strings.Lines(text) {
		line = strings.TrimSuffix(line, "\n")
		if match := criPrefix.FindStringSubmatch(line); match != nil {
			if out.WriteString(line[len(match[0]):]); match[1] == "F" {
				out.WriteByte('\n')
			}
		} else if e := readEnvelope(line); isObject(line) && e.isDocker() {
			out.WriteString(e.line(e.log.Str))
		} else {
			out.WriteString(line + "\n")
		}
	}
	return out.String()
}

func ended(text string) string {
	if strings.HasSuffix(text, "\n") {
		return text
	}
	return text + "\n"
}
