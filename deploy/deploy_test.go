// Package deploy_test holds the deployment files to the real binary and to their own validators.
package deploy_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/drover/drover/internal/testenv"
)

const rulesFile = "../alerts/drover.rules.yml"

// binDir holds drover and the shop, built once without cgo.
var binDir string

func TestMain(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "drover-deploy"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	build := exec.Command("go", "build", "-buildvcs=false", "-o", binDir, "../cmd/drover", "../internal/demo/shop")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, out))
	}
	m.Run()
}

// output returns a command's standard output, and fails the test unless it succeeds.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

func run(t *testing.T, tool string, args ...string) string {
	t.Helper()
	return output(t, exec.CommandContext(t.Context(), testenv.Tool(t, tool), args...))
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	return value
}

// captures returns the first group of each match, of which there must be one at least.
func captures(t *testing.T, pattern, text string) (found []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	if len(found) == 0 {
		t.Fatalf("nothing matches %s in\n%s", pattern, text)
	}
	return found
}

// checkAccepted runs drover with --config.check, which connects to nothing. drover ignores a variable
// that it does not know, so the names of those are held to its flags.
func checkAccepted(t *testing.T, args, env []string) {
	t.Helper()
	if _, err := os.ReadDir("../cmd/drover"); err != nil { // makes go test's cache notice a change of flags
		t.Fatal(err)
	}
	drover := filepath.Join(binDir, "drover")
	flags := captures(t, `(?m)^\s+--([a-z.-]+)`, output(t, exec.CommandContext(t.Context(), drover, "run", "--help")))
	known := []string{"DROVER_REDIS_PASSWORD"}
	for _, flag := range flags {
		known = append(known, "DROVER_"+strings.ToUpper(strings.NewReplacer(".", "_", "-", "_").Replace(flag)))
	}
	for _, variable := range env {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "DROVER_") && !slices.Contains(known, name) {
			t.Errorf("drover does not read %s", name)
		}
	}
	check := exec.CommandContext(t.Context(), drover, slices.Concat(args, []string{"--config.check"})...)
	check.Env = append([]string{}, env...)
	if out := output(t, check); !strings.Contains(out, "is valid") {
		t.Errorf("%s printed %q", check, out)
	}
}
