//go:build full

package acceptance

import (
	"testing"
	"time"

	"github.com/drover/drover/internal/testenv"
	"github.com/drover/drover/report"
)

// Only a part of so many keys is sampled. The report must get right, and stay so as the sample rolls on.
func TestAMillionOldKeysAreKnownFromASample(t *testing.T) {
	server := testenv.Redis(t, "--notify-keyspace-events", withNotifications)
	all := writeOldKeys(t, testenv.Client(t, server.Addr()).WithTimeout(patience), 10_000)
	r := watchAt(t, server, server.Addr())
	awaitOldKeys(t, all, func() *report.Report { return fetchReport(t, r.Addr()) })
	const firstRound = 30 * time.Second
	for began := time.Now(); time.Since(began) < 2*firstRound; time.Sleep(time.Second) {
		if err := faultOf(fetchReport(t, r.Addr()), all); err != nil && time.Since(began) > firstRound {
			t.Fatal(err)
		}
	}
}
