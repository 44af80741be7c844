package exporter

import (
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// declared gathers the labels of each metric that a collector holds. A scrape would show only those that have a series.
func declared(v reflect.Value, labels map[string]string) {
	if v.Type() == reflect.TypeFor[metric]() {
		m := metric(v.UnsafePointer())
		var names []string
		for _, l := range m.labels {
			if l.place < len(m.labels)-1 { // the manual names the label cache once for all
				names = append(names, l.name)
			}
		}
		labels[m.name] = strings.Join(names, " ")
	} else if v.Kind() == reflect.Struct {
		for n := range v.NumField() {
			declared(v.Field(n), labels)
		}
	}
}

func sortedLabels(list string) string {
	return strings.Join(slices.Sorted(strings.FieldsSeq(strings.ReplaceAll(list, ",", " "))), " ")
}

func TestTheManualHoldsExactlyTheMetrics(t *testing.T) {
	exported := map[string]string{"drover_build_info": sortedLabels("branch goarch goos goversion revision tags version")}
	declared(reflect.ValueOf(newMetrics(nil, nil)).Elem(), exported)
	declared(reflect.ValueOf(newForwarderMetrics(nil)).Elem(), exported)

	manual, err := os.ReadFile("../../docs/metrics.md")
	if err != nil {
		t.Fatal(err)
	}
	documented := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `(drover_\\w+)` \\|([^|]*)\\|").FindAllStringSubmatch(string(manual), -1) {
		documented[row[1]] = sortedLabels(row[2])
	}
	if diff := cmp.Diff(exported, documented); diff != "" {
		t.Errorf("metrics and their labels (-drover +docs/metrics.md):\n%s", diff)
	}
}
