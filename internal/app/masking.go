package app

import (
	"github.com/drover/drover/detector"
	"github.com/drover/drover/internal/mask"
)

func patternsToMask(patterns []detector.NamedPattern) []mask.NamedPattern {
	named := make([]mask.NamedPattern, len(patterns))
	for i, p := range patterns {
		named[i] = mask.NamedPattern{Match: p.Match, Name: p.Name, WholeKeys: p.WholeKeys}
	}
	return named
}
