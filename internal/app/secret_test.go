package app

import (
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"
)

func TestTheSecretIsKeptUnderTheStateHome(t *testing.T) {
	home, quiet := t.TempDir(), slog.New(slog.DiscardHandler)
	t.Setenv("STATE_DIRECTORY", "")
	t.Setenv("XDG_STATE_HOME", "")
	t.Setenv("USERPROFILE", home)
	var seen []string
	for _, c := range []struct{ variable, value, folder string }{
		{"HOME", "", ".local/state"}, {"XDG_STATE_HOME", "xdg", "xdg"}, {"STATE_DIRECTORY", "unit", "unit"},
	} {
		t.Setenv(c.variable, filepath.Join(home, c.value))
		secrets := make([]string, 8)
		var starting sync.WaitGroup
		for i := range secrets {
			starting.Go(func() { secrets[i] = KeptSecret(quiet) })
		}
		if starting.Wait(); len(slices.Compact(secrets)) != 1 || slices.Contains(seen, secrets[0]) {
			t.Errorf("with %s, drovers that start together get %q after %q", c.variable, secrets, seen)
		}
		seen = append(seen, secrets[0])
		files, _ := filepath.Glob(filepath.Join(home, c.folder, "drover", "*"))
		info, err := os.Stat(filepath.Join(home, c.folder, "drover", "secret"))
		if err != nil || len(files) != 1 || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
			t.Fatalf("with %s there are %q: %v, %v", c.variable, files, info, err)
		}
	}

	damaged := filepath.Join(home, "unit", "drover", "secret")
	if err := os.WriteFile(damaged, []byte("short\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, state := range []string{filepath.Join(home, "unit"), damaged} {
		t.Setenv("STATE_DIRECTORY", state)
		if one, other := KeptSecret(quiet), KeptSecret(quiet); one == other || len(one) < shortestSecret {
			t.Errorf("under %s, want random secrets, got %q and %q", state, one, other)
		}
	}
}
