//go:build deploy

package deploy_test

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/internal/testenv"
)

func TestComposeAcceptsTheFile(t *testing.T) {
	t.Parallel()
	got := strings.Fields(run(t, "docker-compose", "--file", "compose/compose.yml", "config", "--services"))
	slices.Sort(got)
	if diff := cmp.Diff([]string{"alertmanager", "drover", "grafana", "prometheus", "redis", "shop"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestGoreleaserAcceptsTheFile(t *testing.T) {
	t.Parallel()
	// A repository of its own, so that the result does not depend on this checkout's remotes.
	dir := t.TempDir()
	run(t, "git", "init", dir)
	run(t, "git", "-C", dir, "remote", "add", "origin", "https://github.com/drover/drover.git")
	write(t, filepath.Join(dir, ".goreleaser.yml"), read(t, "goreleaser.yml"))
	check := exec.CommandContext(t.Context(), testenv.Tool(t, "goreleaser"), "check")
	check.Dir = dir
	output(t, check)
}

func TestReleaseMatchesTheRepository(t *testing.T) {
	t.Parallel()
	text := read(t, "goreleaser.yml")
	makefile := read(t, "../Makefile")
	stamp := captures(t, `(?m)^stamp\s+:= (\S+)`, makefile)[0]
	want := captures(t, `-X (\S+)=`, strings.ReplaceAll(makefile, "$(stamp)", stamp))
	if diff := cmp.Diff(want, captures(t, `-X (\S+)=`, text)); diff != "" {
		t.Errorf("version stamps (-Makefile +goreleaser):\n%s", diff)
	}
	release := decode[struct{ Archives []struct{ Files []string } }](t, text)
	for _, glob := range release.Archives[0].Files {
		if found, err := filepath.Glob("../" + glob); len(found) == 0 {
			t.Errorf("the archives' %s matches nothing (error: %v)", glob, err)
		}
	}
}
