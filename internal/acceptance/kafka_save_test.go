package acceptance

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/wire"
	"github.com/drover/drover/internal/app"
	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	appendFile(t, path, content)
	return path
}

func appendFile(t *testing.T, path, content string) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if _, err := file.WriteString(content); err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// wantSameFromSaved analyzes with --save, then analyzes what was saved. It returns the report and the file.
func wantSameFromSaved(ctx context.Context, t *testing.T, o app.AnalyzeOptions) (*report.Report, string) {
	t.Helper()
	o.Save = filepath.Join(t.TempDir(), "saved.drover")
	first, err := app.Analyze(ctx, o)
	if err != nil {
		t.Fatal(err)
	}
	log := &transcript{}
	again := app.AnalyzeOptions{Settings: defaultSettings(log), Inputs: []string{o.Save}}
	again.Keys = o.Keys
	second, err := app.Analyze(t.Context(), again)
	if err != nil || log.String() != "" {
		t.Fatalf("%v; the log: %s", err, log)
	}
	want, _ := json.MarshalIndent(first, "", " ")
	got, _ := json.MarshalIndent(second, "", " ")
	if string(got) != string(want) {
		t.Errorf("%s with %s keys (-direct +saved):\n%s", o.Inputs, o.Keys, cmp.Diff(string(want), string(got)))
	}
	return first, o.Save
}

var keyModes = []mask.Mode{mask.Masked, mask.Patterns, mask.Full}

func savedServer(t *testing.T) {
	g := newGuarded(t, "")
	watching, stop := context.WithCancel(t.Context())
	defer stop()
	tests := map[string]func(*testing.T){"the shop": func(t *testing.T) {
		defer stop()
		testenv.Eventually(t, kafkaPatience, "drover to attach", func() bool {
			return strings.Count(g.redis.ClientList(t.Context()).Val(), "flags=O") == len(keyModes)
		})
		pace := shop.Pace{Rate: 100, For: 2 * time.Second}
		if err := g.Run(t.Context(), shop.Sessions{Pace: pace, Users: 20},
			shop.OneKey{Pace: pace, Family: slowFamily("cart:*", time.Minute), ID: keySecret, FirstTTL: time.Second}); err != nil {
			t.Fatal(err)
		}
	}}
	for _, keys := range keyModes {
		tests[string(keys)] = func(t *testing.T) {
			o := app.AnalyzeOptions{Settings: defaultSettings(&transcript{}), Inputs: []string{g.addr}}
			o.Keys = keys
			if report, _ := wantSameFromSaved(watching, t, o); len(report.Incidents) != 1 {
				t.Errorf("want one stampede, got %+v", report.Incidents)
			}
		}
	}
	together(t, tests)
}

func hashesIn(t *testing.T, recording string) map[uint64]bool {
	hashes := map[uint64]bool{}
	if err := wire.NewReader(strings.NewReader(readFile(t, recording))).Run(t.Context(), func(b *collector.Batch) *collector.Batch {
		for _, e := range b.Events {
			hashes[e.Hash] = true
		}
		b.Reset()
		return b
	}); err != nil || len(hashes) < 2 {
		t.Fatalf("%d keys, and %v", len(hashes), err)
	}
	delete(hashes, 0) // of what has no key
	return hashes
}

func savedRecording(t *testing.T) {
	r := recordingNamed("stampede-django-redis")
	var saved string
	hashes := map[mask.Mode]map[uint64]bool{}
	for _, keys := range keyModes {
		o := app.AnalyzeOptions{Settings: r.settings(), Inputs: []string{r.path}}
		o.Keys = keys
		_, saved = wantSameFromSaved(t.Context(), t, o)
		hashes[keys] = hashesIn(t, saved)
	}
	for plain := range hashes[mask.Full] {
		if hashes[mask.Patterns][plain] {
			t.Fatalf("with --keys patterns, the recording holds the plain hash %x", plain)
		}
	}

	// The second copy stands for the message that was being written when the disk filled up.
	whole, log := readFile(t, saved), &transcript{}
	cut := writeFile(t, "cut.drover", whole+whole[:100])
	report, err := app.Analyze(t.Context(), app.AnalyzeOptions{Settings: defaultSettings(log), Inputs: []string{cut}})
	if err != nil || len(report.Incidents) == 0 || !strings.Contains(log.String(), "cut off") {
		t.Errorf("a cut-off recording gives %v, and the log %q", err, log)
	}
}

func savingDestroysNothing(t *testing.T) {
	r := recordingNamed("singleflight-rueidisaside")
	_, earlier := wantSameFromSaved(t.Context(), t, app.AnalyzeOptions{Settings: r.settings(), Inputs: []string{r.path}})
	diary, link := writeFile(t, "diary.txt", "Dear diary,\n"), filepath.Join(t.TempDir(), "link")
	if err := os.Link(earlier, link); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct{ input, save string }{
		"a foreign file":             {r.path, diary},
		"an input":                   {earlier, earlier},
		"an input by another name":   {earlier, link},
		"a recording, for bad input": {diary, earlier},
	} {
		before := readFile(t, c.save)
		_, err := app.Analyze(t.Context(), app.AnalyzeOptions{Settings: r.settings(), Inputs: []string{c.input}, Save: c.save})
		if err == nil || readFile(t, c.save) != before {
			t.Errorf("saving over %s: want an error and no change, got %v", name, err)
		}
	}
}
