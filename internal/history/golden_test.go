package history

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/drover/drover/detector"
	"github.com/drover/drover/report"
)

var addGolden = flag.Bool("add-golden", false, "write the golden files of a new format")

// Each format has a file as its first release wrote it, and a JSON file of what that holds. Neither is ever written again.
func TestEveryFormatOpens(t *testing.T) {
	t.Parallel()
	for version := 1; version <= formatVersion; version++ {
		name := fmt.Sprint("testdata/format-", version)
		if _, err := os.Stat(name + ".json"); err != nil && *addGolden {
			writeGolden(t, name)
		}
		o := optionsFor(t.TempDir())
		data, err := expand(contents(t, name+".db.zst"))
		must(t, err)
		must(t, os.WriteFile(filepath.Join(o.Folder, "history-04a1b2c3d4e5.db"), data, 0o600))
		h := stepped(t, o)
		requireWell(t, h)
		requireWithin(t, name, parsed(t, contents(t, name+".json")), parsed(t, allOf(t, h)))
		requireGoingOn(t, h.Recall(shopKeyspace))
	}
}

// allOf returns all that h shows. The memory has been read by the detector and written again, so a field that it no longer knows is missing.
func allOf(t *testing.T, h *History) []byte {
	t.Helper()
	always := func(string) bool { return true }
	learned := map[string]json.RawMessage{}
	for name, part := range h.Recall(shopKeyspace).Parts(detector.Names{Key: always, Pattern: always}) {
		var err error
		learned[name], err = part.Encode()
		must(t, err)
	}
	text, err := json.Marshal(map[string]any{
		"incidents": h.Incidents(report.Filter{}), "found": h.ids(report.Filter{Search: "ALSOKEYS", Cache: "Cache", Standing: new(true)}), "totals": h.Totals(report.Filter{}),
		"mitigations": h.Mitigations(noon, time.Time{}, 0), "loads": h.Loads("", noon, noon.Add(2*time.Minute), time.Minute), "learned": learned,
	})
	must(t, err)
	return append(text, '\n')
}

func parsed(t *testing.T, text []byte) (value any) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	must(t, decoder.Decode(&value))
	return value
}

// requireWithin lets later releases add fields, and nothing else.
func requireWithin(t *testing.T, path string, want, got any) {
	t.Helper()
	wantList, isList := want.([]any)
	gotList, _ := got.([]any)
	switch wantFields, hasFields := want.(map[string]any); {
	case hasFields:
		gotFields, _ := got.(map[string]any)
		for name, value := range wantFields {
			requireWithin(t, path+"."+name, value, gotFields[name])
		}
	case isList && len(wantList) == len(gotList):
		for i := range wantList {
			requireWithin(t, fmt.Sprintf("%s[%d]", path, i), wantList[i], gotList[i])
		}
	case !reflect.DeepEqual(want, got):
		t.Errorf("%s is %.200v, want %.200v", path, got, want)
	}
}

func writeGolden(t *testing.T, name string) {
	t.Helper()
	o, s := optionsFor(t.TempDir()), newShop(nil).play(0, 30)
	h, r := stepped(t, o), o.Masker.Report(s.Report())
	var full report.Incident
	var action report.Mitigation
	fill(reflect.ValueOf(&full).Elem(), "")
	fill(reflect.ValueOf(&action).Elem(), "")
	r.Incidents = append(r.Incidents, full)
	h.Mitigation(action)
	h.Report(r, r.End)
	h.Remember(shopKeyspace, s.Memory())
	h.sync()
	h = restarted(t, h, o)
	must(t, os.WriteFile(name+".db.zst", compress(contents(t, h.disk.path)), 0o600))
	must(t, os.WriteFile(name+".json", allOf(t, h), 0o600))
}

// fill gives every field a value that comes from its name.
func fill(v reflect.Value, name string) {
	switch {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(noon.Add(time.Duration(len(name)) * time.Hour)))
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i), v.Type().Field(i).Name)
		}
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), name)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), name)
	case v.Kind() == reflect.String:
		v.SetString(name)
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(len(name)).Convert(v.Type()))
	}
}
