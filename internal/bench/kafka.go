package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/drover/drover/internal/bench/strain"
	"github.com/drover/drover/internal/bench/trace"
	"github.com/drover/drover/report"
)

const (
	leastEventsPerCPUSecond = 1e6
	sessionLines            = 1_000_000
)

func benchKafka(ctx context.Context, ws *workspace) (targets []target, _ error) {
	sessions := ws.standard + ".sessions"
	if err := cmp.Or(strain.Build(ctx, ws.drover), writeStandard(ws.standard), writeSessions(sessions)); err != nil {
		return nil, err
	}
	for _, input := range []struct {
		name, path string
		events     int
	}{{"the standard file", ws.standard, trace.Standard().Lines}, {"a new UUID in every key", sessions, sessionLines}} {
		var forward, run samples
		var topic report.Topic
		for range ws.runs {
			var err error
			if topic, err = throughBroker(ctx, ws.drover, input.path, input.events, &forward, &run); err != nil {
				return nil, err
			}
		}
		fmt.Printf("  %s: %.1f bytes an event, in %d messages\n", input.name, float64(topic.Bytes)/float64(input.events), topic.Messages)
		for side, s := range [...]*samples{&forward, &run} {
			rate := float64(input.events) / s.medianCPU().Seconds()
			text := fmt.Sprintf("%s, %s: %.2f million events a CPU-second (at least 1)", input.name, [...]string{"forward", "run"}[side], rate/1e6)
			targets = append(targets, target{text, rate >= leastEventsPerCPUSecond})
		}
	}
	return targets, nil
}

// throughBroker sends a file from one process to another, and notes all the CPU time of each.
func throughBroker(ctx context.Context, binary, path string, events int, forward, run *samples) (topic report.Topic, _ error) {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(3, "events"))
	if err != nil {
		return topic, err
	}
	defer broker.Close()
	flags := []string{"--kafka.brokers", broker.ListenAddrs()[0], "--kafka.events-topic", "events"}
	consumer, err := strain.Run(ctx, binary, flags...)
	if err != nil {
		return topic, err
	}
	defer func() {
		consumer.Stop()
		run.cpu = append(run.cpu, consumer.CPU())
	}()
	if _, err := forward.measure(ctx, binary, append([]string{"forward", path, "--web.listen-address=127.0.0.1:0", "--log.level=warn"}, flags...)...); err != nil {
		return topic, err
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		r, err := consumer.Report(ctx)
		if err != nil {
			return topic, err
		}
		if r.Events == uint64(events) {
			return r.Kafka.Topics[0], nil
		}
	}
	return topic, errors.New("not every event came through the broker")
}

// writeSessions writes the dearest traffic to forward: no key repeats, and each has a part to mask.
func writeSessions(path string) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	w, r := bufio.NewWriter(f), rand.New(rand.NewPCG(1, 1))
	for i := range sessionLines {
		fmt.Fprintf(w, "%d.%06d [0 10.0.0.%d:5000] \"GET\" \"cart:%08x-%04x-4%03x-a%03x-%012x\"\n",
			1778166000+i/100_000, i%100_000*10, r.IntN(50), r.Uint32(), r.IntN(1<<16), r.IntN(1<<12), r.IntN(1<<12), r.Int64N(1<<48))
	}
	return errors.Join(w.Flush(), f.Close())
}
