package app

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/drover/drover/internal/config"
)

func TestIdentityTellsCachesApartAndHoldsNoPassword(t *testing.T) {
	for _, c := range []struct {
		options RunOptions
		want    []string
	}{
		{RunOptions{Addrs: []string{"redis://drover:horse@a:6379", "b:6379"}, Settings: Settings{Logs: LogOptions{Patterns: []string{"-"}}}}, []string{"a:6379", "b:6379"}},
		{RunOptions{Addrs: []string{"redis://s:26379?master_name=shop&password=horse"}}, []string{"s:26379 shop"}},
		{RunOptions{Addrs: []string{"a:6379"}, Settings: Settings{CaptureInterface: "eth0"}}, []string{"a:6379"}},
		{RunOptions{Settings: Settings{CaptureInterface: "eth0", CapturePorts: []uint16{7000}}}, []string{"capture eth0 7000"}},
		{RunOptions{Settings: Settings{Logs: LogOptions{Patterns: []string{"-"}}}}, []string{"log -"}},
		{RunOptions{Addrs: []string{"a:6379"}, Kafka: KafkaOptions{Brokers: []string{"k:9092"}, EventsTopic: "events"}}, []string{"kafka k:9092 events"}},
	} {
		o := c.options
		sources, _, err := o.redisSources(t.Context(), o.Addrs, new(config.Config), true)
		if got := o.identity(sources); err != nil || got.Name != DefaultCache || !slices.Equal(got.Sources, c.want) {
			t.Errorf("got %+v and %v, want %q", got, err, c.want)
		}
	}
}

func TestTheSecretFollowsTheFolder(t *testing.T) {
	logger, folder := slog.New(slog.DiscardHandler), t.TempDir()
	t.Setenv("STATE_DIRECTORY", t.TempDir())
	first := folderSecret(folder, logger)
	if first != KeptSecret(logger) {
		t.Error("a new folder does not have the state home's secret")
	}
	if t.Setenv("STATE_DIRECTORY", t.TempDir()); folderSecret(folder, logger) != first {
		t.Error("the secret has changed with the state home")
	}
}

func TestACheckStoresNothing(t *testing.T) {
	home := t.TempDir()
	t.Setenv("STATE_DIRECTORY", home)
	err := Run(t.Context(), RunOptions{
		Settings: Settings{Logger: slog.New(slog.DiscardHandler)}, Addrs: []string{"127.0.0.1:6379"}, CheckOnly: true,
		Storage: StorageOptions{Enabled: true, Path: filepath.Join(home, "history")},
	})
	if left, _ := os.ReadDir(home); err != nil || len(left) > 0 {
		t.Errorf("it has left %v, with %v", left, err)
	}
}
