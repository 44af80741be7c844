package command_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
	"github.com/drover/drover/internal/testenv"
)

// doc is a command or an argument, as COMMAND DOCS describes it.
type doc map[any]any

func (d doc) text(field string) string {
	text, _ := d[field].(string)
	return text
}

func (d doc) list(field string) []any {
	list, _ := d[field].([]any)
	return list
}

// spellings returns ways to write an argument. A key is written as "key".
func (d doc) spellings() (all []string) {
	switch d.text("type") {
	case "key":
		all = []string{"key"}
	case "pure-token":
		all = []string{""}
	case "oneof":
		for _, choice := range d.list("arguments") {
			all = append(all, doc(choice.(map[any]any)).spellings()...)
		}
	case "block", "":
		all = d.sequences()
	case "unix-time":
		all = []string{"4000000000000"}
	default:
		all = []string{"1"}
		switch name := d.text("name"); {
		case strings.Contains(name, "digest"):
			all = []string{"0123456789abcdef"}
		case name == "encoding":
			all = []string{"u8"}
		case name == "min", name == "max":
			all = append(all, "-")
		case name == "operation":
			all = []string{"OR"}
		}
	}
	for i := range all {
		all[i] = d.text("token") + " " + all[i]
	}
	return all
}

// sequences returns the arguments that are required, and then each way to change or add one.
func (d doc) sequences() []string {
	var choices [][]string
	var plain []string
	for _, item := range d.list("arguments") {
		arg := doc(item.(map[any]any))
		ways := arg.spellings()
		if slices.Contains(arg.list("flags"), "optional") {
			ways = slices.Insert(ways, 0, "")
		}
		choices, plain = append(choices, ways[1:]), append(plain, ways[0])
	}
	all := []string{strings.Join(plain, " ")}
	for i := range choices {
		for _, way := range choices[i] {
			all = append(all, strings.Join(slices.Replace(slices.Clone(plain), i, i+1, way), " "))
		}
	}
	return all
}

// callsOf returns calls of each command and subcommand that takes a key.
func callsOf(docs map[any]any) (calls [][]string) {
	for name, d := range docs {
		if subcommands, ok := d.(map[any]any)["subcommands"].(map[any]any); ok {
			calls = append(calls, callsOf(subcommands)...)
		}
		for _, args := range doc(d.(map[any]any)).sequences() {
			call := strings.Fields(strings.ReplaceAll(name.(string), "|", " ") + " " + args)
			if !slices.Contains(call, "key") {
				continue
			}
			for i := range call {
				if call[i] == "key" {
					call[i] = fmt.Sprint("key", i)
				}
			}
			calls = append(calls, call)
		}
	}
	return calls
}

func anys(args []string) (all []any) {
	for _, arg := range args {
		all = append(all, arg)
	}
	return all
}

func keysOf(b *collector.Batch, wanted func(*collector.Event) bool) []string {
	keys := map[string]bool{}
	for i := range b.Events {
		if e := &b.Events[i]; wanted(e) {
			keys[string(b.Key(e))] = true
		}
	}
	return slices.Sorted(maps.Keys(keys))
}

func within(some, all []string) bool {
	return !slices.ContainsFunc(some, func(key string) bool { return !slices.Contains(all, key) })
}

// Every command of the server is called on absent keys, in each form that its documentation gives.
func TestTheTableAgreesWithTheServer(t *testing.T) {
	ctx, client := t.Context(), testenv.Client(t, testenv.Redis(t, "--notify-keyspace-events", "Em").Addr())
	const channel, end = "__keyevent@0__:keymiss", "end"
	notifications := client.Subscribe(ctx, channel)
	defer notifications.Close()
	if _, err := notifications.Receive(ctx); err != nil {
		t.Fatal(err)
	}
	docs, err := client.Do(ctx, "COMMAND", "DOCS").Result()
	if err != nil {
		t.Fatal(err)
	}
	accepted := map[string]bool{}
	for _, call := range callsOf(docs.(map[any]any)) {
		if slices.Contains(noEvents, call[0]) || call[0] == "migrate" { // which would connect to its arguments
			continue
		}
		var reply *redis.Cmd
		_, _ = client.TxPipelined(ctx, func(tx redis.Pipeliner) error { // where nothing blocks; reply has the error
			tx.FlushAll(ctx)
			reply = tx.Do(ctx, anys(call)...)
			return nil
		})
		client.Publish(ctx, channel, end)
		var missed []string
		for {
			message, err := notifications.ReceiveMessage(ctx)
			if err != nil {
				t.Fatal(err)
			}
			if message.Payload == end {
				break
			}
			missed = append(missed, message.Payload)
		}
		slices.Sort(missed)

		b, cmd := translate(call...), command.Lookup([]byte(call[0]))
		lookups := keysOf(b, func(e *collector.Event) bool { return e.Op.IsRead() || e.Flags&collector.ReturnsOld != 0 })
		if !cmd.Known() {
			t.Errorf("%s is not in the table", call[0])
		}
		if cmd.Misses() != command.MissesExtra && (!within(missed, lookups) || len(missed) > len(lookups)) {
			t.Errorf("%v misses %v, but is taken to look up only %v", call, missed, lookups)
		}
		if err := reply.Err(); err != nil && !errors.Is(err, redis.Nil) {
			continue
		}
		accepted[call[0]] = true
		if cmd.Misses() != command.MissesSilent && !within(lookups, missed) {
			t.Errorf("%v misses only %v, so the rest of %v would count as hits", call, missed, lookups)
		}
		keys := slices.DeleteFunc(slices.Clone(call), func(arg string) bool { return !strings.HasPrefix(arg, "key") })
		slices.Sort(keys)
		if got := keysOf(b, func(*collector.Event) bool { return true }); !slices.Equal(got, keys) {
			t.Errorf("%v gave the keys %v", call, got)
		}
	}
	if len(accepted) < 140 {
		t.Errorf("only %d commands were called in a form that the server accepts", len(accepted))
	}
}
