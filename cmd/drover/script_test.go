package main

import (
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/drover/drover/internal/bench/trace"
	"github.com/drover/drover/internal/testenv"
)

func TestMain(m *testing.M) { testscript.Main(awayFromHome{m}, map[string]func(){"drover": main}) }

// awayFromHome gives the commands that tests run in this process a state home of their own.
type awayFromHome struct{ *testing.M }

func (m awayFromHome) Run() int {
	state, err := os.MkdirTemp("", "drover-state")
	if err != nil || os.Setenv("STATE_DIRECTORY", state) != nil {
		panic("cannot make a state home")
	}
	defer os.RemoveAll(state)
	return m.M.Run()
}

func TestScripts(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--requirepass", "right,horse")
	realCapture, err := filepath.Abs("../../testdata/recordings/singleflight-rueidisaside/traffic.pcap.gz")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Setenv("REDIS", server.Addr())
			env.Setenv("REAL_CAPTURE", realCapture)
			env.Setenv("XDG_STATE_HOME", filepath.Join(env.WorkDir, "state"))
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"record": recordReads, "capture": writeCapture, "cut": cutOff},
	})
}

// recordReads is "record FILE SECOND KEY": a gzipped MONITOR file of 1,600 reads a second for 4 s.
func recordReads(ts *testscript.TestScript, _ bool, args []string) {
	start, err := strconv.Atoi(args[1])
	ts.Check(err)
	file, err := os.Create(ts.MkAbs(args[0]))
	ts.Check(err)
	var lines strings.Builder
	for n := range 6400 {
		fmt.Fprintf(&lines, "%d.%06d [0 10.0.0.1:5000] \"GET\" \"%s\"\n", 1778166000+start+n/1600, n%1600*625, args[2])
	}
	zipped := gzip.NewWriter(file)
	_, err = io.WriteString(zipped, lines.String())
	ts.Check(err)
	ts.Check(zipped.Close())
	ts.Check(file.Close())
}

// writeCapture is "capture FILE SNAPLENGTH": 200 commands, in whole packets if the length is 0.
func writeCapture(ts *testscript.TestScript, _ bool, args []string) {
	snapLength, err := strconv.Atoi(args[1])
	ts.Check(err)
	file, err := os.Create(ts.MkAbs(args[0]))
	ts.Check(err)
	ts.Check(trace.Packets{Commands: 200, Connections: 4, SnapLength: snapLength}.Write(file))
	ts.Check(file.Close())
}

// cutOff is "cut FILE": it takes the last byte away.
func cutOff(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.Truncate(ts.MkAbs(args[0]), int64(len(ts.ReadFile(args[0]))-1)))
}

func TestSplitAddrs(t *testing.T) {
	for list, want := range map[string][]string{
		"a:1, b:2":                         {"a:1", "b:2"},
		"redis://u:p,w d@a:1,rediss://b:2": {"redis://u:p,w d@a:1", "rediss://b:2"},
		"a:1,unix:///run/a,b.sock":         {"a:1", "unix:///run/a,b.sock"},
		" ":                                nil,
	} {
		if got := splitAddrs(list); !slices.Equal(got, want) {
			t.Errorf("%q gives %q", list, got)
		}
	}
}
