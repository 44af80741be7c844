package app

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/detector"
	"github.com/drover/drover/internal/config"
	"github.com/drover/drover/internal/history"
	"github.com/drover/drover/report"
)

// rememberEvery is how often what was learned is taken from detectors that have seen traffic. It is a little less than the history's
// own pace, so that one write serves both.
const rememberEvery = 2700 * time.Millisecond

// StorageOptions are the --storage.* flags. The zero value stores nothing.
type StorageOptions struct {
	Enabled bool
	// Path defaults to a folder for the listen address under the state home.
	Path      string
	Retention time.Duration
	MaxBytes  int64
}

var notInNames = regexp.MustCompile(`[^\w.-]`)

func (o *RunOptions) storageFolder() string {
	if o.Storage.Path != "" {
		return o.Storage.Path
	}
	home, err := stateHome()
	if err != nil {
		return ""
	}
	return filepath.Join(home, "drover", "history", notInNames.ReplaceAllString(o.Web.ListenAddress, "_"))
}

// openHistory also sets the secret, if none was given. A folder that was named has its own copy, so that it needs no state home.
func (o *RunOptions) openHistory(file *config.Config, redis []collector.Source) (*history.History, error) {
	if !o.Storage.Enabled || o.CheckOnly {
		return history.NewMemory(), nil
	}
	options := history.Options{
		Folder: o.storageFolder(), Exclusive: o.Storage.Path != "", Identity: o.identity(redis),
		Retention: o.Storage.Retention, MaxBytes: o.Storage.MaxBytes, Logger: o.Logger,
	}
	if o.Secret == "" {
		folder, logger := o.Storage.Path, o.Logger
		secret, inTime := history.Within(history.StartPatience, func() string { return folderSecret(folder, logger) })
		if !inTime {
			secret, options.Hung = rand.Text(), true
			logger.Warn("the disk is too slow to read the secret from, so masked keys get other digests in this run")
		}
		if o.Secret = secret; folder != "" {
			options.Writable = func() { _, _ = keepSecret(filepath.Join(folder, secretName), secret) } // folderSecret has said why not
		}
	}
	options.Masker, options.Secret = o.masker(file), o.Secret
	past, err := history.Open(options)
	if err != nil {
		return nil, fmt.Errorf("--storage.path: %w; stop that one, or give each its own folder", err)
	}
	return past, nil
}

// identity rests on the main source alone: a log that is added changes nothing, and one that two caches share does not make them one.
func (o *RunOptions) identity(redis []collector.Source) history.Identity {
	var sources []string
	onBrokers := func(topic string) {
		for _, broker := range o.Kafka.Brokers {
			sources = append(sources, "kafka "+broker+" "+topic)
		}
	}
	switch {
	case o.Kafka.EventsTopic != "":
		onBrokers(o.Kafka.EventsTopic)
	case len(o.Addrs) > 0:
		sources = redis[0].Describe().Addresses
	case o.CaptureInterface != "":
		for _, port := range o.CapturePorts {
			sources = append(sources, fmt.Sprint("capture ", o.CaptureInterface, " ", port))
		}
		if sources == nil {
			sources = []string{fmt.Sprint("capture ", o.CaptureInterface, " 6379")}
		}
	default:
		for _, pattern := range o.Logs.Distinct() {
			if whole, err := filepath.Abs(pattern); err == nil && pattern != "-" {
				pattern = whole
			}
			sources = append(sources, "log "+pattern)
		}
		if o.Kafka.LogsTopic != "" {
			onBrokers(o.Kafka.LogsTopic)
		}
	}
	return history.Identity{Name: cmp.Or(o.Cache, DefaultCache), Sources: sources}
}

type historySink struct{ history *history.History }

func (s historySink) Incident(i report.Incident) { s.history.Announce(i) }

func (s historySink) Report(r *report.Report, takenAt time.Time, _ bool) {
	s.history.Report(r, takenAt)
}

// keyspace describes one of a cache's keyspaces to the history. A cache keeps its memory when Kafka gives it the default name.
func (c *cache) keyspace(name string) history.Keyspace {
	nodes := slices.Sorted(maps.Keys(c.logs.nodes[c.detectors.byKeyspace[name]]))
	return history.Keyspace{Cache: cmp.Or(c.name, DefaultCache), Name: name, Nodes: nodes}
}

// recallIn lets a cache's detectors go on from what was learned before.
func (p *pipeline) recallIn(c *cache) {
	if p.history != nil {
		c.detectors.recall = func(keyspace string) *detector.Memory { return p.history.Recall(c.keyspace(keyspace)) }
	}
}

// remember hands the history what a cache's detectors have learned. One that has lost all its nodes has nothing to pass on.
func (p *pipeline) remember(c *cache) {
	if p.history == nil {
		return
	}
	c.learning, c.rememberedAt = false, time.Now()
	for name, d := range c.detectors.byKeyspace {
		if k := c.keyspace(name); len(k.Nodes) > 0 || name == "" {
			p.history.Remember(k, d.Memory())
		}
	}
}
