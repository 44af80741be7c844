package findings

import "github.com/drover/drover/report"

func (c *cache) uncachedQueries() (found []report.Finding) { return nil }
