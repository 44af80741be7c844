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
	var names []string
	for _, source := range sources {
		switch named := source.(type) {
		case interface{ Names() []string }:
			names = append(names, named.Names()...)
		case interface{ Name() string }:
			names = append(names, named.Name())
		}
	}
	for _, name := range names {
		batches = append(batches, &collector.Batch{Node: name, Keyspace: name, State: &collector.SourceState{Live: true, Problem: notYetConnected}})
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
