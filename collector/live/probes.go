package live

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
	"github.com/drover/drover/collector/live/keysample"
)

const (
	maxWaitingProbes = 64
	probeACL         = "+pttl +select ~*"
	// longestTTL keeps a deadline within the range of collector.Time.
	longestTTL = 100 * 365 * 24 * time.Hour
)

// Probe asks for the TTL of a key; the answer comes in the stream as an OpTTL event. It never
// blocks, and any goroutine may call it. It reports false if the question is not taken: too many
// are waiting, or the server has refused one.
func (s *Source) Probe(key collector.KeyRef) bool {
	if s.probesRefused.Load() || key.Node != "" && key.Node != s.Name() {
		return false
	}
	select {
	case s.probes <- key:
		return true
	default:
		return false
	}
}

// answer is what the node said of a key, and when.
type answer struct {
	key           collector.KeyRef
	millis, bytes int64
	at            time.Time
}

func (c *control) probe(ctx context.Context, key collector.KeyRef, keys *keyPager) (answer, bool) {
	if c.source.probesRefused.Load() {
		return answer{}, false
	}
	wasOpen := c.conn != nil
	millis, err := c.askTTL(ctx, key)
	if wasOpen && c.conn == nil { // the server may have closed it for being idle
		millis, err = c.askTTL(ctx, key)
	}
	if refusal, ok := errors.AsType[serverError](err); ok && refused(err) && hasCode(err, "NOPERM", "ERR") {
		// Only the code is logged: the rest of a refusal may quote the key.
		code, _, _ := strings.Cut(string(refusal), " ")
		c.source.probesRefused.Store(true)
		c.source.log.Warn("Redis refused PTTL or SELECT, so a key is forecast only once drover has seen it written. "+
			"To forecast older keys too, add these ACL rules and restart drover: "+probeACL, "answer", code)
	}
	measured, at := []keysample.Key{{Name: key.Key}}, time.Now()
	if err == nil && millis != keysample.NoKey && !c.source.opts.NoKeySample {
		keys.measure(ctx, c, key.DB, measured)
	}
	return answer{key, millis, measured[0].Bytes, at}, err == nil
}

func (c *control) askTTL(ctx context.Context, key collector.KeyRef) (millis int64, _ error) {
	if err := c.selectDB(ctx, key.DB); err != nil {
		return 0, err
	}
	r, err := c.do(ctx, command.OwnPTTL, key.Key)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(strings.Join(r.items, " "), 10, 64)
}

func (a answer) batch() *collector.Batch {
	b := &collector.Batch{}
	addKey(b, collector.OpTTL, a.key.DB, keysample.Key{Name: a.key.Key, Millis: a.millis, Bytes: a.bytes}, a.at).Hash = a.key.Hash
	return b
}
