// Package keyscan walks the keys of a server or of a whole cluster.
package keyscan

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
)

const (
	pageSize = 500
	// A page is followed by a rest of restFactor times what it took, so a server that is slow is asked less.
	restFactor, longestRest = 2, 50 * time.Millisecond
)

// Each passes on the keys of all primaries that pass a filter of SCAN's, "match" or "type", a page at a time.
func Each(ctx context.Context, client redis.UniversalClient, filter, value string, pace *rate.Limiter, page func([]string) error) error {
	var mu sync.Mutex // the nodes of a cluster are scanned side by side
	scanNode := func(ctx context.Context, node *redis.Client) error {
		for cursor := uint64(0); ; {
			if err := pace.WaitN(ctx, pageSize); err != nil {
				return err
			}
			cmd := redis.NewScanCmd(ctx, nil, command.Own("scan"), cursor, filter, value, "count", pageSize)
			asked := time.Now()
			if err := node.Process(ctx, cmd); err != nil {
				return err
			}
			time.Sleep(min(restFactor*time.Since(asked), longestRest))
			var keys []string
			keys, cursor = cmd.Val()
			mu.Lock()
			err := page(keys)
			mu.Unlock()
			if err != nil || cursor == 0 {
				return err
			}
		}
	}
	switch client := client.(type) {
	case *redis.ClusterClient:
		return client.ForEachMaster(ctx, func(ctx context.Context, node *redis.Client) error {
			if !ownsSlots(ctx, client, node) { // Redis 7.0 lists a dead primary long after its replica took over
				return nil
			}
			return scanNode(ctx, node)
		})
	case *redis.Client:
		return scanNode(ctx, client)
	}
	return fmt.Errorf("cannot scan with a %T", client)
}

// ownsSlots is false only for a node that is known to own none.
func ownsSlots(ctx context.Context, client *redis.ClusterClient, node *redis.Client) bool {
	return slices.ContainsFunc(SlotTags(), func(tag string) bool {
		owner, err := client.MasterForKey(ctx, tag)
		return err != nil || owner.Options().Addr == node.Options().Addr
	})
}

// SlotTags returns a hash tag for each cluster slot.
var SlotTags = sync.OnceValue(func() []string {
	tags := make([]string, collector.Slots)
	for n, left := int64(0), len(tags); left > 0; n++ {
		if tag := strconv.FormatInt(n, 36); tags[collector.Slot(tag)] == "" {
			tags[collector.Slot(tag)] = tag
			left--
		}
	}
	return tags
})
