package main

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/drover/drover/internal/bench/trace"
)

// example is a command line that the manual or --help shows.
type example struct {
	line      string
	env, args []string
}

var shellWord = regexp.MustCompile(`'[^']*'|"[^"]*"|\S+`)

// examplesIn finds drover's command lines in a script: alone, in a pipe, or after go run or docker run.
func examplesIn(script string) (examples []example) {
	var exported []string
	for line := range strings.Lines(strings.ReplaceAll(script, "\\\n", " ")) {
		words := shellWord.FindAllString(line, -1)
		if end := slices.IndexFunc(words, func(w string) bool { return w[0] == '#' || w[0] == '>' }); end >= 0 {
			words = words[:end]
		}
		for n, word := range words {
			words[n] = strings.Trim(word, `'"`)
		}
		if len(words) > 0 && words[0] == "export" {
			exported = append(exported, words[1:]...)
		}
		at := slices.IndexFunc(words, func(w string) bool { return w == "drover" || w == "./drover" || w == "./cmd/drover" })
		if at < 0 || at == len(words)-1 {
			continue
		}
		before := strings.Join(words[:at], " ")
		if !startsDrover.MatchString(before) {
			continue
		}
		args := words[at+1:]
		if pipe := slices.Index(args, "|"); pipe >= 0 {
			args = args[:pipe]
		}
		examples = append(examples, example{strings.Join(words, " "), slices.Concat(exported, variable.FindAllString(before, -1)), args})
	}
	return examples
}

var (
	variable     = regexp.MustCompile(`DROVER_\w+=\S+`)
	startsDrover = regexp.MustCompile(`^(|sudo|go run|docker run .*|.* \||DROVER_\w+=.*)$`)
)

// The examples run in this process and on one parser, which is many times quicker than starting one for each.
func TestManualExamplesWork(t *testing.T) {
	var parsed cli
	parser := newParser(t.Context(), &parsed)
	pages, model := manual(t), parser.Model
	scripts := map[string][]string{"--help": {model.Help}}
	for _, command := range model.Children {
		scripts[command.Name+" --help"] = []string{command.Detail}
	}
	for name, p := range pages {
		scripts[name] = slices.Concat(p.blocks["sh"], p.blocks["bash"])
	}
	recording := must(os.ReadFile(root + "/collector/wire/testdata/v1.drover"))(t)
	t.Chdir(t.TempDir())
	writeFile(t, "drover.yml", []byte(pages["docs/mitigation.md"].blocks["yaml"][0]))
	writeExampleFiles(t, recording)

	for name, blocks := range scripts {
		var examples []example
		for _, script := range blocks {
			if strings.HasSuffix(name, "--help") {
				_, script, _ = strings.Cut(script, "Examples:")
			}
			examples = append(examples, examplesIn(script)...)
		}
		if len(examples) == 0 && (strings.HasSuffix(name, "--help") || name == "README.md") {
			t.Errorf("%s has no example", name)
		}
		for _, e := range examples {
			t.Run(filepath.Base(name), func(t *testing.T) { e.try(t, parser, &parsed) })
		}
	}
}

// try runs an example on files. One that needs a server goes through --config.check, which connects to nothing.
func (e example) try(t *testing.T, parser *kong.Kong, parsed *cli) {
	for _, setting := range e.env {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	args := slices.Clone(e.args)
	for n := range args {
		args[n] = strings.TrimPrefix(args[n], "/var/log/")
	}
	if slices.Contains(args, "--version") || slices.Contains(args, "--help") { // these end the process
		if err := startProcess(t, args...).cmd.Wait(); err != nil {
			t.Errorf("%s\n%v", e.line, err)
		}
		return
	}
	if _, err := parser.Parse(args); err != nil {
		t.Fatalf("%s\n%v", e.line, err)
	}
	switch inputs := parsed.Analyze.Inputs; {
	case args[0] == "demo": // it never ends, and has tests of its own
		return
	case args[0] == "doctor":
		args = asCheck(args, parsed.Doctor.Servers)
	case args[0] != "analyze":
		args = append(args, "--config.check")
	case slices.ContainsFunc(inputs, func(input string) bool { return strings.Contains(input, "://") }):
		args = asCheck(args, inputs)
	}

	port := uint16(6379)
	if ports := parsed.Analyze.Ports.numbers; len(ports) > 0 {
		port = ports[0]
	}
	writeFile(t, "redis.pcap", packetsOn(t, port))
	piped := "monitor.log"
	if strings.Contains(e.line, "tcpdump") {
		piped = "redis.pcap"
	}
	redirect(t, &os.Stdin, must(os.Open(piped))(t))
	redirect(t, &os.Stdout, must(os.Create("stdout"))(t))
	redirect(t, &os.Stderr, must(os.Create("stderr"))(t))
	command, err := parser.Parse(args)
	if err == nil {
		err = command.Run()
	}
	if err != nil || len(must(os.ReadFile("stdout"))(t)) == 0 {
		t.Errorf("%s\nfailed or printed nothing: %v\n%s", e.line, err, must(os.ReadFile("stderr"))(t))
	}
}

// asCheck gives the servers and flags of doctor or analyze to run --config.check.
func asCheck(args, servers []string) []string {
	check := []string{"run", "--config.check"}
	for n := 1; n < len(args); n++ {
		switch {
		case slices.Contains(servers, args[n]):
			check = append(check, "--redis.addr", args[n])
		case slices.Contains([]string{"--duration", "--format", "--save", "--compare", "--fail-on"}, args[n]):
			n++
		default:
			check = append(check, args[n])
		}
	}
	return check
}

func redirect(t *testing.T, stream **os.File, to *os.File) {
	was := *stream
	*stream = to
	t.Cleanup(func() {
		*stream = was
		to.Close()
	})
}

func writeFile(t *testing.T, name string, content []byte) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, content, 0o600); err != nil {
		t.Fatal(err)
	}
}

// writeExampleFiles makes the files that examples may name.
func writeExampleFiles(t *testing.T, recording []byte) {
	const (
		monitor  = "1778166000.000000 [0 10.0.0.1:5000] \"GET\" \"product:1\"\n"
		postgres = "2026-05-07 15:00:00.000 UTC [7] LOG:  statement: SELECT * FROM t WHERE id = 1\n"
		slow     = "# Time: 2026-05-07T15:00:00.000000Z\n# User@Host: shop[shop] @ localhost []  Id: 7\n" +
			"# Query_time: 0.001  Lock_time: 0.000 Rows_sent: 1  Rows_examined: 1\nSET timestamp=1778166000;\nSELECT * FROM t WHERE id = 1;\n"
	)
	for name, content := range map[string]string{
		"monitor.log": monitor, "monitor.log.gz": monitor, "monitor.log.1.gz": monitor,
		"node1.txt": monitor, "node2.txt": monitor, "node3.txt": monitor,
		"postgresql/postgresql.log": postgres, "postgresql.log.gz": postgres, "mysql-slow.log": slow,
		"secret": "0123456789abcdef0123456789abcdef\n", "password": "horse\n",
	} {
		if filepath.Ext(name) == ".gz" {
			var packed strings.Builder
			zipper := gzip.NewWriter(&packed)
			must(zipper.Write([]byte(content)))(t)
			must(0, zipper.Close())(t)
			content = packed.String()
		}
		writeFile(t, name, []byte(content))
	}
	for _, name := range []string{"tonight", "before", "after"} {
		writeFile(t, name+".drover", recording)
	}
	server := httptest.NewTLSServer(nil) // for its certificate
	server.Close()
	writeFile(t, "ca.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

func packetsOn(t *testing.T, port uint16) []byte {
	var packets bytes.Buffer
	must(0, trace.Packets{Commands: 4, Connections: 1}.Write(&packets))(t)
	return bytes.ReplaceAll(packets.Bytes(), binary.BigEndian.AppendUint16(nil, 6379), binary.BigEndian.AppendUint16(nil, port))
}
