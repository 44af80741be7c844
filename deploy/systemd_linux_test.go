package deploy_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/internal/testenv"
)

func TestSystemdAcceptsTheUnit(t *testing.T) {
	t.Parallel()
	// verify wants the programs to exist, and reports a misspelt setting without failing.
	installed := strings.NewReplacer("/usr/local/bin", binDir).Replace(read(t, "systemd/drover.service"))
	unit := write(t, filepath.Join(t.TempDir(), "drover.service"), installed)
	write(t, unit+".d/capture.conf", read(t, "systemd/capture.conf"))
	out, err := exec.CommandContext(t.Context(), testenv.Tool(t, "systemd-analyze"), "verify", unit).CombinedOutput()
	if err != nil || strings.Contains(string(out), "drover.service") {
		t.Errorf("systemd-analyze verify: %v\n%s", err, out)
	}
}

func TestDroverAcceptsTheUnitsCommandsAndVariables(t *testing.T) {
	t.Parallel()
	config := write(t, filepath.Join(t.TempDir(), "drover.yml"),
		`mitigation: {rules: [{match: "price:{id}", spread: {jitter: 60s}}]}`)
	variables := strings.ReplaceAll(read(t, "systemd/drover.env"), "/etc/drover/drover.yml", config)
	for _, command := range captures(t, `(?m)^Exec\w+=/usr/local/bin/drover (.+)`, read(t, "systemd/drover.service")) {
		checkAccepted(t, strings.Fields(command), captures(t, `(?m)^(\w+=.*)`, variables))
		checkAccepted(t, strings.Fields(command), captures(t, `(?m)^#?(\w+=.*)`, variables))
	}
}
