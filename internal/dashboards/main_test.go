package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func generated(t *testing.T) map[string][]byte {
	t.Helper()
	files, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestTheFilesHaveNotDrifted(t *testing.T) {
	files := generated(t)
	paths, err := filepath.Glob("../../dashboards/*.json")
	if err != nil || len(paths) != len(files) {
		t.Fatalf("want %d dashboards, found %v (%v)", len(files), paths, err)
	}
	for _, path := range paths {
		saved, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(string(files[filepath.Base(path)]), string(saved)); diff != "" {
			t.Errorf("%s is not what the generator writes; run `make dashboards`:\n%s", path, diff)
		}
	}
}

func TestTheSDKStaysOutOfDrover(t *testing.T) {
	deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../../cmd/drover").Output()
	if err != nil || !strings.Contains(string(deps), "/internal/exporter") {
		t.Fatalf("go list: %v\n%s", err, deps)
	}
	if strings.Contains(string(deps), "grafana-foundation-sdk") {
		t.Error("cmd/drover depends on the Grafana SDK")
	}
}

func TestPanelsAreCoreDescribedAndTiled(t *testing.T) {
	for name, text := range generated(t) {
		var board struct {
			Panels []struct {
				Type, Title, Description string
				Datasource               struct{ UID string }
				GridPos                  struct{ X, Y, W, H int }
				FieldConfig              struct{ Defaults struct{ Unit string } }
			}
		}
		if err := json.Unmarshal(text, &board); err != nil {
			t.Fatal(err)
		}
		x, y := 0, 0
		for _, p := range board.Panels {
			if at := p.GridPos; at.X != x || at.Y != y || x+at.W > 24 {
				t.Fatalf("%s: %q is at %+v, want it at %d,%d and within the grid", name, p.Title, at, x, y)
			}
			if x = (x + p.GridPos.W) % 24; x == 0 {
				y += p.GridPos.H
			}
			switch {
			case p.Type == "row":
			case !slices.Contains([]string{"stat", "table", "timeseries"}, p.Type):
				t.Errorf("%s: %q is a %s", name, p.Title, p.Type)
			case p.Description == "" || p.Datasource.UID != "${datasource}":
				t.Errorf("%s: %q lacks a description or the chosen data source", name, p.Title)
			case p.Type != "table" && p.FieldConfig.Defaults.Unit == "": // a table has one for each column
				t.Errorf("%s: %q lacks a unit", name, p.Title)
			}
		}
	}
}
