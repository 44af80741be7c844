// Command dashboards writes drover's Grafana dashboards. It is a program of its own, so that the
// SDK stays out of drover.
package main

//go:generate go run . ../../dashboards

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: dashboards DIRECTORY")
	}
	files, err := generate()
	if err != nil {
		log.Fatal(err)
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(os.Args[1], name), text, 0o644); err != nil { //nolint:gosec // Grafana reads them as another user
			log.Fatal(err)
		}
	}
}

// generate returns each dashboard's JSON by its file name.
func generate() (map[string][]byte, error) {
	files := map[string][]byte{}
	for name, builder := range map[string]*boardBuilder{"overview.json": overview(), "pattern.json": drillDown()} {
		built, err := builder.Build()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		// The SDK would tuck these away in a menu.
		built.Links[0].Placement, built.Annotations.List[0].Placement = nil, nil
		for n, p := range built.Panels {
			if id := uint32(n + 1); p.Panel != nil {
				p.Panel.Id = &id
			} else {
				p.RowPanel.Id = id
			}
		}
		text, err := json.MarshalIndent(built, "", "  ")
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		files[name] = append(text, '\n')
	}
	return files, nil
}
