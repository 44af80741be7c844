package command_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
)

// Scripts are counted by their inner commands, and the others do nothing to a key.
var noEvents = strings.Fields("eval eval_ro evalsha evalsha_ro fcall fcall_ro watch pfdebug clusterscan spublish ssubscribe sunsubscribe")

func translate(args ...string) *collector.Batch {
	b, t := collector.NewBatch(), command.NewTranslator(nil)
	t.Time = 1000e9
	t.Begin(command.Lookup([]byte(args[0])))
	for _, arg := range args[1:] {
		if t.Push(command.Whole([]byte(arg))) {
			t.Spill(b)
		}
	}
	t.End(b)
	return b
}

func describe(b *collector.Batch) string {
	ops := strings.Fields("read probe inspect set add update expire delete expired evicted ttl flush")
	var events []string
	for i := range b.Events {
		e := &b.Events[i]
		s := strings.TrimSpace(ops[e.Op] + " " + string(b.Key(e)))
		if e.DB != 0 {
			s += fmt.Sprint("@", e.DB)
		}
		if e.Size != 0 {
			s += fmt.Sprintf(" %dB", e.Size)
		}
		if e.TTL != 0 {
			s += " " + e.TTL.String()
		}
		for bit, name := range strings.Fields("nx xx gt lt keepttl old scripted notified sampled own failover all") {
			if e.Flags&(1<<bit) != 0 {
				s += " " + name
			}
		}
		events = append(events, s+[]string{"", " null", " flag", " common"}[e.Class])
	}
	return strings.Join(events, ", ")
}

func TestEvents(t *testing.T) {
	for line, want := range map[string]string{
		"GeT k": "read k", "EXISTS a b": "probe a, probe b", "PTTL k": "inspect k", "INCR k": "update k",
		"DELEX k": "delete k", "DELEX k IFEQ v": "inspect k, delete k", "DELIFEQ k v": "delete k",
		"SET k abc":                              "set k 3B",
		"set k null nx ex 60":                    "set k 4B 1m0s nx null",
		"SET k 1 XX GET PX 1500":                 "set k 1B 1.5s xx old flag",
		"SET k v KEEPTTL":                        "set k 1B keepttl",
		"SET k v EXAT 1030":                      "set k 1B 30s",
		"SET k v PXAT 1000500":                   "set k 1B 500ms",
		"SET k v EXAT 999":                       "delete k",
		"SET k v IFEQ nx":                        "set k 1B xx",
		"SET k v EX 99999999999999":              "set k 1B 876000h0m0s",
		"SETEX k 5 v":                            "set k 1B 5s",
		"PSETEX k 5 v":                           "set k 1B 5ms",
		"SETNX k v":                              "set k 1B nx",
		"GETSET k v":                             "set k 1B old",
		"MSETNX a v b nil":                       "set a 1B nx, set b 3B nx null",
		"MSETEX 2 a v b v NX EX 5":               "set a 1B 5s nx, set b 1B 5s nx",
		"GETEX k":                                "read k",
		"GETEX k PX 9":                           "read k, expire k 9ms",
		"GETEX k PERSIST":                        "read k, expire k",
		"GETDEL k":                               "read k, delete k",
		"EXPIRE k 5 XX GT":                       "expire k 5s xx gt",
		"PEXPIREAT k 1002000 LT":                 "expire k 2s lt",
		"EXPIRE k 0":                             "delete k",
		"PEXPIRE k -5":                           "delete k",
		"EXPIREAT k 1000":                        "delete k",
		"PERSIST k":                              "expire k",
		"RENAME a b":                             "delete a, set b keepttl",
		"COPY a b DB 2 REPLACE":                  "read a, set b@2 keepttl",
		"MOVE a 3":                               "delete a, set a@3 nx keepttl",
		"RESTORE k 1005000 xyz ABSTTL":           "set k 3B 5s nx",
		"MIGRATE h 1 x 0 9 AUTH2 u keys KEYS a":  "delete a",
		"SUNIONSTORE d a b":                      "read a, read b, set d",
		"ZINTERSTORE d 2 a b WEIGHTS 1 2":        "read a, read b, set d",
		"SORT k BY store STORE d":                "read k, set d",
		"XREADGROUP GROUP streams c STREAMS s >": "update s",
		"HSET k f1 ab f2 cde":                    "add k 5B",
		"HSETEX k EX 5 FIELDS 1 f abc":           "add k 3B",
		"HGETEX k EX 5 FIELDS 1 f":               "read k",
		"RPUSH k ab cd":                          "add k 4B",
		"ZADD k NX CH 10 ab 20 c":                "add k 3B",
		"ZADD k INCR 1 m":                        "update k",
		"JSON.SET k $ {} NX":                     "set k 2B nx keepttl",
		"JSON.SET k $.a 12":                      "update k 2B",
		"JSON.MSET a . null b $.x 12":            "set a 4B keepttl null, update b 2B",
		"JSON.GET k $.a":                         "read k",
		"JSON.MGET a b $":                        "read a, read b",
		"JSON.DEL k":                             "delete k",
		"JSON.DEL k $.a":                         "update k",
		"FLUSHDB ASYNC":                          "flush",
		"FLUSHALL":                               "flush all",
	} {
		if got := describe(translate(strings.Fields(line)...)); got != want {
			t.Errorf("%s gave %q, want %q", line, got, want)
		}
	}
}

func TestCommandsWithoutEvents(t *testing.T) {
	for line := range strings.SplitSeq("SET k v EX x;SET k v EX 0;SET k v EX 05;SET k v EX;SET k v NX XX;SET k v EX 1 KEEPTTL;"+
		"SET k v EX 9223372036854775807;SETEX k -1 v;GETEX k EX 0;EXPIRE k 1.5;EXPIRE k 5 NX GT;EXPIRE k 0 GT;MSET a v b;"+
		"HSET k f v g;RENAME a a;ZUNION 3 a b;GET;EVAL s 1 k;FCALL f 1 k;WATCH k;MEMORY STATS;AUTH secret;NOSUCH k", ";") {
		if got := describe(translate(strings.Fields(line)...)); got != "" {
			t.Errorf("%s gave %q", line, got)
		}
	}
}

func TestPartFollowsTheFieldsInAnyOrder(t *testing.T) {
	part := func(line string) uint16 { return translate(strings.Fields(line)...).Events[0].Part }
	if part("HSET k b 1 a 1") != part("HMSET k a 2 b 3") || part("HSET k a 1") == part("HSET k b 1") || part("ZADD k 1 a") != part("ZADD k NX 2 a") {
		t.Error("Part must depend on the fields or members alone")
	}
}

func TestLongCommands(t *testing.T) {
	const n = 20_000
	keys := make([]string, n)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}
	b := translate(slices.Concat([]string{"BLPOP"}, keys, []string{"timeout"})...)
	if len(b.Events) != n || string(b.Key(&b.Events[n-1])) != keys[n-1] {
		t.Errorf("BLPOP gave %d events", len(b.Events))
	}
	b = translate(append([]string{"ZUNION", strconv.Itoa(n)}, keys...)...)
	if b.Dropped == 0 || len(b.Events)+int(b.Dropped) != n {
		t.Errorf("ZUNION gave %d events and dropped %d", len(b.Events), b.Dropped)
	}
}

// serverCommand is a command as the server's COMMAND describes it.
type serverCommand struct {
	Name              string
	Flags             []string
	First, Last, Step int
	KeySpecs          []struct {
		Begin struct {
			Spec struct {
				Index   int
				Keyword string
			}
		} `json:"begin_search"`
		Find struct {
			Type string
			Spec struct{ LastKey, KeyStep, Limit int }
		} `json:"find_keys"`
	} `json:"key_specs"`
}

// example makes a call of c from what the server says of it, and returns it with its keys.
// Other arguments are numbers, which suit as counts, TTLs and values alike.
func (c serverCommand) example(length int) (args, keys []string) {
	args = strings.Split(c.Name, "|")
	pad := func(n int) {
		for len(args) < n {
			args = append(args, "2")
		}
	}
	key := func(at int) {
		pad(at + 1)
		args[at] = fmt.Sprint("key", at)
		keys = append(keys, args[at])
	}
	if len(c.KeySpecs) == 0 {
		pad(length)
		for at := c.First; at <= (c.Last+length)%length; at += c.Step {
			key(at)
		}
	}
	for _, spec := range c.KeySpecs {
		at := spec.Begin.Spec.Index
		if word := spec.Begin.Spec.Keyword; word != "" {
			pad(6)
			args = append(args, word)
			at = len(args)
		}
		switch find := spec.Find; find.Type {
		case "keynum":
			key(at + 1)
			key(at + 1 + find.Spec.KeyStep)
			pad(at + 1 + 2*find.Spec.KeyStep)
		case "range":
			if c.Name == "migrate" && at > 3 {
				keys = nil // KEYS replaces the single key
			}
			key(at)
			pad(at + find.Spec.Limit)
		}
	}
	return args, keys
}

func TestKeyPositionsAgreeWithTheServers(t *testing.T) {
	paths, _ := filepath.Glob("../../testdata/monitor/*.command-keys.jsonl")
	if len(paths) != 3 {
		t.Fatalf("found %v", paths)
	}
	// These need a keyword that COMMAND does not describe.
	byHand := map[string]string{"hsetex": "hsetex key1 FIELDS 1 f v"}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(data)) {
			var c serverCommand
			if err := json.Unmarshal([]byte(line), &c); err != nil {
				t.Fatal(err)
			}
			if slices.Contains(noEvents, c.Name) {
				continue
			}
			valid := false
			for length := max(c.First, c.Last, 1) + 1; length <= 7; length++ {
				args, want := c.example(length)
				if call, ok := byHand[c.Name]; ok {
					args = strings.Fields(call)
				}
				b := translate(args...)
				var got []string
				for i := range b.Events {
					got = append(got, string(b.Key(&b.Events[i])))
					if slices.Contains(c.Flags, "readonly") && !b.Events[i].Op.IsRead() {
						t.Errorf("%v is read-only, but gave %s", args, describe(b))
					}
				}
				slices.Sort(got)
				slices.Sort(want)
				if valid = valid || got != nil; got != nil && !slices.Equal(slices.Compact(got), want) {
					t.Errorf("%v gave keys %v, want %v", args, got, want)
				}
			}
			if !valid {
				t.Errorf("%s gives no events", c.Name)
			}
		}
	}
}

func FuzzTranslator(f *testing.F) {
	for _, line := range []string{"SET k v EX 5", "MSETEX 1 k v NX", "XREAD STREAMS a 0", "HSETEX k FIELDS 1 f v", "ZADD k NX 1 m", "MIGRATE h p k 0 0 KEYS a", "COPY a b DB 1"} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		args := strings.Split(line, " ")
		b := translate(args...)
		for i := range b.Events {
			e := &b.Events[i]
			key := string(b.Key(e))
			if e.TTL < 0 || e.Op != collector.OpFlush && len(key) < collector.MaxKeyLen && !slices.Contains(args[1:], key) {
				t.Errorf("%q gave %s", line, describe(b))
			}
		}
	})
}
