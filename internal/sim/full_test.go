//go:build full

package sim

import "testing"

func TestVerdictsOnAThousandScenarios(t *testing.T) { requireGoal(t, 1000) }
