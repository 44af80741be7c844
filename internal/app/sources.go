package app

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/collector"
)

const notYetConnected = "not connected yet"

// announcements returns a batch for each node that the sources know of, which shows it as down.
func announcements(sources []collector.Source) (batches []*collector.Batch) {
	for _, source := range sources {
		var names []string
		switch named := source.(type) {
		case interface{ Names() []string }:
			names = named.Names()
		case interface{ Name() string }:
			names = []string{named.Name()}
		}
		for _, name := range names {
			b := &collector.Batch{Node: name, Keyspace: name, State: &collector.SourceState{Live: true, Problem: notYetConnected}}
			if fixed, ok := source.(interface{ keyspace() string }); ok {
				_, isCapture := source.(*liveCapture)
				b.Keyspace, b.State.Capture, b.State.BesideCapture = fixed.keyspace(), isCapture, !isCapture
			}
			batches = append(batches, b)
		}
	}
	return batches
}

// startSources runs live sources into a queue, which is closed when all have ended, one has failed
// or ctx is cancelled. wait then says why.
func startSources(ctx context.Context, sources []collector.Source) (q *queue, wait func() error) {
	q = newQueue(queueBatches)
	group, ctx := errgroup.WithContext(ctx)
	for _, source := range sources {
		sink := q.put
		if s, ok := source.(interface{ canWait() bool }); ok && s.canWait() {
			sink = q.putWhenRoomy
		}
		group.Go(func() error {
			if err := source.Run(ctx, sink); ctx.Err() == nil || !errors.Is(err, ctx.Err()) {
				return err
			}
			return nil
		})
	}
	go func() {
		_ = group.Wait() // wait returns it
		close(q.filled)
	}()
	return q, group.Wait
}
