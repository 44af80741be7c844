package main

import (
	"context"
	"fmt"

	"github.com/drover/drover/internal/sim"
	"github.com/drover/drover/report"
)

func benchVerdicts(_ context.Context, ws *workspace) ([]target, error) {
	score, failed := sim.RunMany(ws.seed, ws.scenarios, sim.Views()...)
	for _, result := range failed {
		fmt.Println(result)
	}
	fmt.Printf("%d of %d scenarios have a fault\n%s", len(failed), ws.scenarios, score)
	var targets []target
	for _, kind := range report.Kinds() {
		text := fmt.Sprintf("%s: precision, recall, details and forecasts of at least %v", kind, sim.Goal)
		targets = append(targets, target{text, score.Sum(kind, sim.Stream, sim.Monitor).Met()})
	}
	return targets, nil
}
