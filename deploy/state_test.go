package deploy_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/internal/testenv"
)

// The image and the unit only say where the state home is, so the history must go there with no flag.
func TestTheStateGoesToTheFolderThatIsKept(t *testing.T) {
	t.Parallel()
	image := read(t, "Dockerfile")
	state, user := captures(t, `(?m)^ENV STATE_DIRECTORY=(.+)`, image)[0], captures(t, `(?m)^USER (\d+)`, image)[0]
	captures(t, `(?m)^VOLUME (`+state+`)$`, image)
	captures(t, `(?m)^RUN install -d -o `+user+` .* /state(`+state+`)$`, image)
	captures(t, `(?m)^StateDirectory=(`+filepath.Base(state)+`)$`, read(t, "systemd/drover.service"))

	volume := t.TempDir()
	drover := exec.CommandContext(t.Context(), filepath.Join(binDir, "drover"), "run",
		"--redis.addr", testenv.Redis(t).Addr(), "--web.listen-address", "127.0.0.1:0")
	drover.Env, drover.Stderr = slices.Concat(imageEnv(t), []string{"STATE_DIRECTORY=" + volume}), t.Output()
	if err := drover.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = drover.Wait() }) // the test's end kills it
	testenv.Eventually(t, 30*time.Second, "the secret and the history", func() bool {
		secrets, _ := fs.Glob(os.DirFS(volume), "drover/secret")
		histories, _ := fs.Glob(os.DirFS(volume), "drover/history/*/*.db")
		return len(secrets) == 1 && len(histories) == 1
	})
}
