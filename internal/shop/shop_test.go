package shop_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/drover/drover/internal/shop"
	"github.com/drover/drover/internal/testenv"
)

type originFunc func(ctx context.Context, id string) ([]byte, error)

func (f originFunc) Load(ctx context.Context, id string) ([]byte, error) { return f(ctx, id) }

func open(t *testing.T, opts shop.Options) *shop.Shop {
	t.Helper()
	opts.Addr = testenv.Redis(t, "--protected-mode", "no").Addr()
	s, err := shop.Open(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestRequestsKeepArrivingWhileTheOriginHangs(t *testing.T) {
	t.Parallel()
	s := open(t, shop.Options{MaxInFlight: 5})
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	family := shop.Family{Pattern: "item:*", Origin: shop.Memory{Latency: time.Hour}}
	done := make(chan error, 1)
	go func() { done <- s.Run(ctx, shop.Scan{Pace: shop.Pace{Rate: 1000, For: time.Hour}, Family: family}) }()
	testenv.Eventually(t, time.Minute, "requests to be shed", func() bool { return s.Stats().Shed >= 50 })
	// The two counts are not read at one instant, and the end of the run frees places.
	testenv.Eventually(t, time.Minute, "just 5 requests to be admitted", func() bool {
		stats := s.Stats()
		return stats.Requests-stats.Shed == 5
	})
	stop()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Errorf("Run returned %v", err)
	}
}

func TestLedgerTellsResultsApart(t *testing.T) {
	t.Parallel()
	s := open(t, shop.Options{Hosts: 3})
	origin := originFunc(func(_ context.Context, id string) ([]byte, error) {
		switch id {
		case "1", "2":
			return []byte("value"), nil
		case "3":
			return nil, errors.New("the database is down")
		}
		return nil, shop.ErrNotFound
	})
	scan := shop.Scan{
		Pace:   shop.Pace{Rate: 1000, For: 50 * time.Millisecond},
		Family: shop.Family{Pattern: "item:*", Origin: origin, TTL: time.Hour}, From: 1,
	}
	for range 2 { // the second time, what was found is cached
		if err := s.Run(t.Context(), scan); err != nil {
			t.Fatal(err)
		}
	}
	loads, stats := s.Ledger().Pattern("item:*"), s.Stats()
	if loads.Found != 2 || loads.Failed != 2 || stats.Failed != 2 || loads.Total() != stats.Requests-2 {
		t.Errorf("got %+v for %+v", loads, stats)
	}
	if got := s.Ledger().Key("item:4"); got.NotFound != 2 || !got.First.Before(got.Last) {
		t.Errorf("item:4 has %+v", got)
	}
}

func BenchmarkEightThousandReadsASecond(b *testing.B) {
	s, err := shop.Open(b.Context(), shop.Options{Addr: testenv.Redis(b).Addr()})
	if err != nil {
		b.Fatal(err)
	}
	defer s.Close()
	hot := shop.OneKey{
		Pace:   shop.Pace{Rate: 8000, For: 2 * time.Second},
		Family: shop.Family{Pattern: "item:*", Origin: shop.Memory{}, TTL: time.Hour}, ID: "1",
	}
	for b.Loop() {
		if err := s.Run(b.Context(), hot); err != nil {
			b.Fatal(err)
		}
	}
	stats := s.Stats()
	b.ReportMetric(float64(stats.Requests-stats.Shed-stats.Failed)/b.Elapsed().Seconds(), "reads/s")
}
