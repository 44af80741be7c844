package unwrap_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
)

const nanoStamp = "2001-02-03T04:05:06.123456789Z"

// A form wraps the lines of the program with that name.
type form func(name string, lines []string) []string

func quoted(s string) string {
	text, _ := json.Marshal(s) //nolint:errchkjson // A string always encodes.
	return string(text)
}

func each(wrap func(name, line string) []string) form {
	return func(name string, lines []string) (out []string) {
		for _, line := range lines {
			out = append(out, wrap(name, line)...)
		}
		return out
	}
}

func prefixed(prefix string) form {
	return each(func(name, line string) []string { return []string{strings.ReplaceAll(prefix, "NAME", name) + line} })
}

func inJSON(object string) form {
	return each(func(name, line string) []string {
		return []string{fmt.Sprintf(strings.ReplaceAll(object, "NAME", name), quoted(line))}
	})
}

func nested(inner, outer form) form {
	return func(name string, lines []string) []string { return outer(name, inner(name, lines)) }
}

// inParts splits each line after its first word.
func inParts(part, last func(string) string) form {
	return each(func(_, line string) []string {
		if n := strings.IndexByte(line, ' '); n > 0 {
			return []string{part(line[:n]), last(line[n:])}
		}
		return []string{last(line)}
	})
}

var (
	asCRI = inParts(func(s string) string { return nanoStamp + " stderr P " + s }, func(s string) string { return nanoStamp + " stderr F " + s })

	asDocker = inParts(dockerObject, func(s string) string { return dockerObject(s + "\n") })
)

func dockerObject(s string) string {
	return `{"log":` + quoted(s) + `,"stream":"stderr","time":"` + nanoStamp + `"}`
}

func fluentdPart(last string) func(string) string {
	return func(s string) string {
		return `{"source":"stderr","log":` + quoted(s) + `,"partial_message":"true","partial_last":"` + last + `"}`
	}
}

// asExport gives each line an entry of Cloud Logging.
func asExport(name string, lines []string) (entries []string) {
	for i, line := range lines {
		at := time.Unix(1e9, int64(i/2)*1e6).UTC().Format(time.RFC3339Nano)
		entries = append(entries, fmt.Sprintf(`{"logName":"db.log","resource":{"labels":{"database_id":%q}},"textPayload":%s,"timestamp":%q}`, name, quoted(line), at))
	}
	return entries
}

func reversed(_ string, lines []string) []string {
	slices.Reverse(lines)
	return lines
}

func listed(open, end, indent string) form {
	return func(_ string, entries []string) []string {
		text := open + strings.Join(entries, ",") + end
		if indent != "" {
			pretty, _ := json.MarshalIndent(json.RawMessage(text), "", indent) //nolint:errchkjson // Bad JSON gives no lines, which fails the test.
			text = string(pretty)
		}
		return strings.Split(text, "\n")
	}
}

// named are the forms that tell programs apart.
var named = map[string]form{
	"compose":              prefixed("NAME-1  | "),
	"compose in colour":    prefixed("\x1b[36mNAME-1  | \x1b[0m"),
	"old compose":          prefixed("\x1b[33;1mNAME_1     |\x1b[0m "),
	"compose, digit first": prefixed("3NAME-1  | "),
	"short-monotonic":      prefixed("[  812.123456] host NAME[812]: "),
	"compose -t":           prefixed("NAME-1  | " + nanoStamp + " "),
	"compose through ts":   prefixed("Feb  3 04:05:06 NAME-1  | "),
	"kubectl":              prefixed("[pod/NAME-0/main] " + nanoStamp + " "),
	"journalctl":           prefixed("Feb 03 04:05:06 host NAME[812]: "),
	"short-iso":            prefixed("2001-02-03T04:05:06+0000 host NAME[812]: "),
	"short-precise":        prefixed("Feb 03 04:05:06.123456 10.0.0.1 NAME[812]: "),
	"short-full":           prefixed("Sat 2001-02-03 04:05:06 UTC host NAME[812]: "),
	"RFC 5424":             prefixed("<134>1 " + nanoStamp + " host NAME 812 - - "),
	"journalctl -o json":   inJSON(`{"__REALTIME_TIMESTAMP":"981173106123456","_PID":"812","SYSLOG_IDENTIFIER":"NAME","MESSAGE":%s}`),
	"Cloud SQL":            asExport,
	"shipper around CRI":   nested(asCRI, inJSON(`{"host":"NAME","message":%s}`)),
	"joined by FluentBit":  inJSON(`{"stream":"stderr","_p":"P","log":%s,"kubernetes":{"pod_name":"NAME"}}`),
}

var unnamed = map[string]form{
	"ts":                  prefixed("Feb 03 04:05:06 "),
	"ts %.s":              prefixed("981173106.123456 "),
	"ts %s":               prefixed("1798873362 "),
	"ts -s":               prefixed("00:00:01 "),
	"ts in brackets":      prefixed("[2001-02-03 04:05:06] "),
	"ts %F %.T":           prefixed("2001-02-03 04:05:06.123456 "),
	"ts in German":        prefixed("Okt 03 04:05:06 "),
	"ts in Korean":        prefixed(" 2월 03 04:05:06 "),
	"ts %c":               prefixed("Sat 03 Feb 2001 04:05:06 AM UTC "),
	"ts %H:%M":            prefixed("04:05 "),
	"fluentd driver":      inParts(fluentdPart("false"), fluentdPart("true")),
	"trimmed json-file":   inJSON(`{"time":"` + nanoStamp + `","stream":"stderr","log":%s}`),
	"date":                prefixed("Sat Feb  3 04:05:06 UTC 2001 "),
	"docker logs -t":      prefixed(nanoStamp + " "),
	"CRI":                 asCRI,
	"json-file":           asDocker,
	"gcloud":              nested(asExport, listed("[", "]", "  ")),
	"gcloud newest first": nested(nested(asExport, reversed), listed("[", "]", "  ")),
	"NDJSON newest first": nested(asExport, reversed),
	"array on one line":   nested(asExport, listed("[", "]", "")),
	"records":             nested(asExport, listed(`{"records":[`, "]}", "")),
	"indented records":    nested(asExport, listed(`{"records":[`, "]}", "\t")),
}
