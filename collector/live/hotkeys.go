package live

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/drover/drover/collector"
)

// HOTKEYS allows one run at a time on a server. drover's runs last a second and end by themselves, so
// it never sends STOP or RESET, which could hit someone else's, and leaves nothing running if it dies.
const (
	rankedKeys = "16"
	rankRun    = time.Second
	rankTick   = 50 * time.Millisecond
	// rankStale is how long a run's rates stand for the traffic after it.
	rankStale = 2 * rankRun
	// keyFraming is the least that RESP adds to a key and its reply.
	keyFraming = 11
)

var errNoInfo = errors.New("INFO is refused")

// hotKeysRun is a reply to HOTKEYS GET. Its start, in the server's Unix milliseconds, tells runs apart,
// and is zero if there is none.
type hotKeysRun struct {
	active     bool
	start      int64
	lasted     time.Duration
	micros     float64
	cpu, bytes map[string]float64
}

func parseHotKeys(items []string) hotKeysRun {
	ranks := slices.Index(items, "by-cpu-time-us")
	if ranks < 0 {
		ranks = len(items)
	}
	field := func(name string) float64 {
		if i := slices.Index(items[:ranks], name); i >= 0 && i+1 < ranks {
			return number(items[i+1])
		}
		return 0
	}
	run := hotKeysRun{
		active: field("tracking-active") != 0, start: int64(field("collection-start-time-unix-ms")),
		lasted: time.Duration(field("collection-duration-ms")) * time.Millisecond, micros: field("all-commands-all-slots-us"),
	}
	// A key may be named like the next heading. The heading is the last such item in a key's place,
	// since the pairs after it are shifted by one.
	cpu, bytes := items[min(ranks+1, len(items)):], []string(nil)
	for i := (len(cpu) - 1) &^ 1; i >= 0; i -= 2 {
		if cpu[i] == "by-net-bytes" {
			cpu, bytes = cpu[:i], cpu[i+1:]
			break
		}
	}
	run.cpu, run.bytes = numbersByKey(cpu), numbersByKey(bytes)
	return run
}

func numbersByKey(pairs []string) map[string]float64 {
	numbers := map[string]float64{}
	for i := 0; i+1 < len(pairs); i += 2 {
		numbers[pairs[i]] = number(pairs[i+1])
	}
	return numbers
}

// rates shares out the node's commands a second by CPU time, as HOTKEYS counts no requests. One slow
// command would then pass for many, so a key gets no more than its bytes could have carried.
func (r hotKeysRun) rates(commandRate float64) map[string]float64 {
	if r.micros <= 0 || r.lasted <= 0 {
		return nil
	}
	unranked := math.Inf(1)
	for _, bytes := range r.bytes {
		unranked = min(unranked, bytes)
	}
	rates := map[string]float64{}
	for key, micros := range r.cpu {
		most := max(r.bytes[key], unranked) / float64(len(key)+keyFraming) / r.lasted.Seconds()
		rates[key] = min(commandRate*min(micros/r.micros, 1), most)
	}
	return rates
}

// isFullLength reports whether the run lasted as long as one of drover's that nobody stopped.
func (r hotKeysRun) isFullLength() bool { return r.lasted >= rankRun && r.lasted < rankRun*3/2 }

// ranker takes turns at HOTKEYS on a connection of its own.
type ranker struct {
	*session
	control *control
	// ours is the start of drover's latest run, and before what INFO said then.
	ours   int64
	before Info
	// theirs is the start of the latest run that drover has given way to.
	theirs         int64
	askAt, startAt time.Time

	rates   map[string]float64
	ratesAt time.Time
	sent    int64
}

// rankKeys stands in for MONITOR's reads until ctx ends or the server refuses.
func (s *session) rankKeys(ctx context.Context) {
	r := &ranker{session: s, control: &control{source: s.source}}
	defer r.control.close()
	defer s.source.ranking.Store(false)
	for pause(ctx, rankTick) {
		if !time.Now().Before(r.askAt) {
			r.askAt = time.Now().Add(rankRun)
			err := r.step(ctx)
			if errors.Is(err, errNoInfo) || hasCode(err, "ERR", "NOPERM") && refused(err) && !isAccessError(err) {
				s.source.noHotKeys.Do(func() {
					s.source.log.Warn("--redis.hotkeys has no effect here. It needs Redis 8.6 or later, and the ACL rules +hotkeys +info.", "answer", err)
				})
				return
			}
		}
		r.publish()
	}
}

func (r *ranker) get(ctx context.Context) (hotKeysRun, error) {
	answer, err := r.control.do(ctx, "HOTKEYS", "GET")
	return parseHotKeys(answer.items), err
}

// step takes the result of drover's run, and starts the next if nobody else wants a turn.
func (r *ranker) step(ctx context.Context) error {
	r.mu.Lock()
	needed := !r.mayMonitor()
	r.mu.Unlock()
	if !needed {
		return nil
	}
	run, err := r.get(ctx)
	if err != nil {
		return err
	}
	now, isOurs := time.Now(), r.ours != 0 && run.start == r.ours
	switch {
	case isOurs && run.active:
		r.askAt = now
		return nil
	case isOurs && run.lasted >= rankRun:
	case r.ours != 0, run.active, run.start != r.theirs && !run.isFullLength() && r.endedLately(run):
		// A START would wipe their results, or take the turn that they stopped drover's run for.
		r.ours, r.theirs, r.startAt = 0, run.start, now.Add(r.source.timing.courtesy)
	}
	if now.Before(r.startAt) || run.active {
		return nil
	}
	info, err := r.control.readInfo(ctx, r.before)
	if err != nil {
		return err
	}
	if !info.Known {
		return errNoInfo
	}
	if isOurs {
		r.rates, r.ratesAt = run.rates(info.CommandRate), now
	}
	r.ours, r.before = 0, info
	return r.start(ctx)
}

func (r *ranker) endedLately(run hotKeysRun) bool {
	return time.Since(time.UnixMilli(run.start).Add(run.lasted)) < r.source.timing.courtesy
}

func (r *ranker) start(ctx context.Context) error {
	_, refusal := r.control.do(ctx, "HOTKEYS", "START", "METRICS", "2", "CPU", "NET", "COUNT", rankedKeys, "DURATION", "1")
	run, err := r.get(ctx)
	switch {
	case err != nil:
		return err
	case refusal == nil:
		r.ours, r.askAt = run.start, time.Now().Add(rankRun)
	case !run.active: // otherwise someone else was quicker
		return refusal
	}
	return nil
}

// publish sends the latest rates once in each second of the clock. Runs end on the server's timer and
// take a little longer, so a batch for each would leave some seconds empty.
func (r *ranker) publish() {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	fresh := now.Sub(r.ratesAt) < rankStale && !r.mayMonitor()
	if r.source.ranking.Swap(fresh) != fresh && r.state.Up {
		r.report()
	}
	if !fresh || now.Unix() == r.sent {
		return
	}
	r.sent = now.Unix()
	b := &collector.Batch{}
	for key, rate := range r.rates {
		if rate >= 1 {
			e := b.Add([]byte(key), nil)
			e.Op, e.Hash, e.Weight = collector.OpInspect, collector.HashKey(0, []byte(key)), uint32(min(math.Round(rate), math.MaxInt32))
			e.Time = collector.TimeOf(now).Add(-idleLag) // it may have overtaken events
		}
	}
	r.send(b)
}
