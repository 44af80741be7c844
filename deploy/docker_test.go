package deploy_test

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/testenv"
)

type composeFile struct {
	Services map[string]struct {
		Command, Ports, Volumes []string
		Build                   struct{ Context, Dockerfile, Target string }
	}
}

func imageEnv(t *testing.T) []string {
	t.Helper()
	return captures(t, `(?m)^ENV (.+)`, read(t, "Dockerfile"))
}

func TestDroverAcceptsTheImagesDefaults(t *testing.T) {
	t.Parallel()
	checkAccepted(t, decode[[]string](t, captures(t, `(?m)^CMD (.+)`, read(t, "Dockerfile"))[0]), imageEnv(t))
}

func TestImagesDoNotRunAsRoot(t *testing.T) {
	t.Parallel()
	for _, stage := range strings.Split(read(t, "Dockerfile"), "\nFROM ") {
		if strings.Contains(stage, "\nENTRYPOINT ") {
			captures(t, `(?m)^USER ([1-9]\d*):`, stage) // Kubernetes can verify only a number
		}
	}
}

func TestBuildContextHoldsEveryPackage(t *testing.T) {
	t.Parallel()
	allowed := captures(t, `(?m)^!(.+)`, read(t, "../.dockerignore"))
	packages := run(t, "go", "list", "-deps", "../cmd/drover", "../internal/demo/shop")
	for _, dir := range captures(t, `(?m)^github.com/drover/drover/([^/\n]+)`, packages) {
		if !slices.Contains(allowed, dir) {
			t.Errorf(".dockerignore leaves out %s", dir)
		}
	}
	goVersion := captures(t, `(?m)^go (\d+\.\d+)`, read(t, "../go.mod"))[0]
	if image := captures(t, `golang:(\S+)`, read(t, "Dockerfile"))[0]; image != goVersion {
		t.Errorf("the image has Go %s, and go.mod asks for %s", image, goVersion)
	}
}

func TestComposeServices(t *testing.T) {
	t.Parallel()
	services := decode[composeFile](t, read(t, "compose/compose.yml")).Services
	checkAccepted(t, services["drover"].Command, imageEnv(t))
	state := captures(t, `(?m)^ENV STATE_DIRECTORY=(.+)`, read(t, "Dockerfile"))[0]
	if !slices.Contains(services["drover"].Volumes, "state:"+state) {
		t.Errorf("no volume keeps %s", state)
	}
	for name, service := range services {
		for _, port := range service.Ports {
			if !strings.HasPrefix(port, "127.0.0.1:") {
				t.Errorf("%s publishes %s beyond loopback", name, port)
			}
		}
		for _, volume := range service.Volumes {
			source, _, _ := strings.Cut(volume, ":")
			if source != "state" {
				read(t, filepath.Join("compose", source))
			}
		}
		if build := service.Build; build.Target != "" {
			captures(t, `(?m)^FROM .+ AS (`+build.Target+`)$`, read(t, filepath.Join("compose", build.Context, build.Dockerfile)))
		}
	}
}

func TestComposeMonitoringConfigs(t *testing.T) {
	t.Parallel()
	services := decode[composeFile](t, read(t, "compose/compose.yml")).Services
	root := t.TempDir()
	for _, volume := range slices.Concat(services["prometheus"].Volumes, services["alertmanager"].Volumes) {
		parts := strings.Split(volume, ":")
		write(t, filepath.Join(root, parts[1]), read(t, path.Join("compose", parts[0])))
	}
	out := run(t, "promtool", "check", "config", filepath.Join(root, "etc/prometheus/prometheus.yml"))
	if !strings.Contains(out, filepath.Base(rulesFile)) {
		t.Errorf("Prometheus does not load the rules:\n%s", out)
	}
	run(t, "amtool", "check-config", filepath.Join(root, "etc/alertmanager/alertmanager.yml"))
}

func TestShopPlaysOnTheRedisItIsGivenUntilInterrupted(t *testing.T) {
	t.Parallel()
	redis := decode[composeFile](t, read(t, "compose/compose.yml")).Services["redis"]
	server := testenv.Redis(t, redis.Command[1:]...)
	shop := exec.CommandContext(t.Context(), filepath.Join(binDir, "shop"), server.Addr())
	shop.Stderr = t.Output()
	if err := shop.Start(); err != nil {
		t.Fatal(err)
	}
	client := testenv.Client(t, server.Addr())
	testenv.Eventually(t, 30*time.Second, "the first act", func() bool {
		return client.Exists(t.Context(), "display:home-best-sellers").Val() == 1
	})
	if err := shop.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	if err := shop.Wait(); err != nil {
		t.Error(err)
	}
}

func TestShopHasNoDefaultRedis(t *testing.T) {
	t.Parallel()
	out, err := exec.CommandContext(t.Context(), filepath.Join(binDir, "shop")).CombinedOutput()
	if err == nil || !strings.HasPrefix(string(out), "usage:") {
		t.Errorf("got %q and %v, want the usage and a failure", out, err)
	}
}
