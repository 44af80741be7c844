//go:build full

package acceptance

import (
	"testing"
	"time"

	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/report"
)

func TestMoreFixesAndForecasts(t *testing.T) {
	// Each key is still reloaded once, but no request misses or waits.
	logicalExpiryOfAll := logicalExpiry()
	logicalExpiryOfAll.leaves = batchSize
	tests := offAndOn(3, wave(logicalExpiryOfAll))
	tests["pre-warming also prevents an expiry"] = func(t *testing.T) {
		checkFixed(watchAttached(t), []trouble{stampede(prewarm()), wave(prewarm())})
	}
	tests["a slot turn is forecast"] = func(t *testing.T) { checkForecasts(t, slotTurn()) }
	together(t, tests)
}

func TestDefencesThatFallShort(t *testing.T) {
	processLock := stampede(tokenLock())
	processLock.family.SingleFlight, processLock.defence, processLock.severe = true, report.ProcessLock, 10
	processLock.family.Origin = shop.Memory{Latency: time.Second}

	shortLock := stampede(tokenLock())
	shortLock.name, shortLock.family.Lock, shortLock.defence, shortLock.severe = "menu", 50*time.Millisecond, report.ShortLock, 10
	shortLock.family.Origin = shop.Memory{Latency: time.Second}

	narrowJitter := wave(jitter())
	narrowJitter.family.Jitter, narrowJitter.defence = time.Second, report.NarrowJitter

	unusedMarkers := scan(bloomFilter())
	unusedMarkers.family.NullTTL, unusedMarkers.defence = time.Minute, report.UnusedMarkers

	together(t, offAndOn(16, processLock, shortLock, narrowJitter, unusedMarkers))
}
