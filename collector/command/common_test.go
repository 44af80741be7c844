package command_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
)

func TestCommonValues(t *testing.T) {
	start := time.Date(2026, 5, 7, 12, 0, 0, 0, time.UTC)
	at := func(i int) time.Time { return start.Add(time.Duration(i) * 37_123_457) }
	set := func(value func(i int) string) func(int) []string {
		return func(i int) []string { return []string{"SET", fmt.Sprint("sku:", 70000+i), value(i)} }
	}
	for name, c := range map[string]struct {
		command func(i int) []string
		common  bool
	}{
		"empty list":     {set(func(int) string { return "[]" }), true},
		"pickled":        {set(func(int) string { return "\x80\x04]\x94." }), true},
		"expiry as text": {set(func(i int) string { return fmt.Sprintf(`{"v":[],"until":%.6f}`, float64(at(i).UnixMicro())/1e6) }), true},
		"date":           {set(func(i int) string { return `{"at":"` + at(i).Format(time.RFC3339Nano) + `","rows":[]}` }), true},
		"own id":         {set(func(i int) string { return fmt.Sprintf("no sku %d", 70000+i) }), true},
		"packed expiry": {set(func(i int) string {
			return string(binary.BigEndian.AppendUint64([]byte("\x92\x90\xcb"), math.Float64bits(float64(at(i).UnixMicro())/1e6)))
		}), true},
		"field":   {func(i int) []string { return []string{"HSET", fmt.Sprint("sku:", i), "gone", "1"} }, true},
		"one key": {func(int) []string { return []string{"SET", "sku:1", "[]"} }, false},
		"records": {set(func(i int) string { return fmt.Sprintf(`{"id":%d,"stock":%d}`, 70000+i, i) }), false},
		"noise":   {set(func(i int) string { return fmt.Sprintf("\x01%016x", collector.HashKey(0, []byte{byte(i)})) }), false},
		"large":   {set(func(int) string { return strings.Repeat("x", collector.MaxCommonSize+1) }), false},
		"two fields": {func(i int) []string {
			return []string{"HSET", fmt.Sprint("sku:", i), "id", fmt.Sprint(i), "kind", "sku"}
		}, false},
	} {
		b, translator, common := collector.NewBatch(), command.NewTranslator(nil), 0
		for i := range 100 {
			args := c.command(i)
			translator.Time = collector.TimeOf(at(i))
			translator.Begin(command.Lookup([]byte(args[0])))
			for _, arg := range args[1:] {
				translator.Push(command.Whole([]byte(arg)))
			}
			if translator.End(b); b.Events[i].Class == collector.ClassCommon {
				common++
			}
		}
		if c.common && common != 97 || !c.common && common > 0 {
			t.Errorf("%s: %d of 100 values are common", name, common)
		}
	}
}

func TestACommonValueIsFoundAmongVariedOnesOfItsSize(t *testing.T) {
	b, translator, common := collector.NewBatch(), command.NewTranslator(nil), 0
	for i := range 500 {
		value := fmt.Sprintf(`{"stock":%d}`, 1000+i)
		if i >= 400 {
			value = `{"stock":null}`
		}
		translator.Begin(command.Lookup([]byte("SET")))
		translator.Push(command.Whole(fmt.Append(nil, "sku:", 70000+i)))
		translator.Push(command.Whole([]byte(value)))
		if translator.End(b); b.Events[i].Class == collector.ClassCommon {
			common++
		}
	}
	if common < 70 || common > 100 {
		t.Errorf("%d values are common, of 100", common)
	}
}
