package app

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/detector"
	"github.com/drover/drover/internal/config"
	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/report"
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

func TestAnIncidentThatGoesOnWhenItsCacheComesBackIsListedOnce(t *testing.T) {
	p := newPipeline(detector.Config{Cache: "shop", Window: time.Minute}, mask.Masked, "")
	hot := func(from, to time.Duration) {
		for at := from; at < to; at += 100 * time.Millisecond {
			p.observe(reads("a", at, slices.Repeat([]string{"page:home"}, 200)...))
		}
	}
	p.observe(reads("a", 0, "page:other"))
	hot(15*time.Second, 25*time.Second)
	c := p.findCache("shop")
	memory := c.detectors.all[0].Memory()
	p.remote = &remote{logger: slog.New(slog.DiscardHandler)}
	p.release(c)
	p.remote = nil
	c = p.cacheNamed("shop")
	c.detectors.recall = func(string) *detector.Memory { return memory }
	hot(26*time.Second, 35*time.Second)
	r := c.snapshot(func() {}).merge(new(merger))
	counted := slices.ContainsFunc(r.Totals, func(k report.KindTotal) bool { return k.Kind == report.HotKey && k.Incidents == 1 })
	if len(r.Incidents) != 1 || !r.Incidents[0].Open() || !counted {
		t.Errorf("the incidents are %+v, and count as %+v", r.Incidents, r.Totals)
	}
}
