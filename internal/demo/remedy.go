package demo

import (
	"context"
	"fmt"
	"time"

	"github.com/drover/drover/internal/mitigate"
	"github.com/drover/drover/internal/origin"
	"github.com/drover/drover/internal/shop"
)

// The twin is as popular and as slow to load as the key that stampedes, but is under a rule.
const twinAt, twinTTL, twinFor = 26 * time.Second, 6 * time.Second, 8 * time.Second

func twin() shop.Family {
	f := display()
	f.Pattern, f.TTL = "guarded:*", twinTTL
	return f
}

// Rules returns the rule that protects the twin.
func (s *Stage) Rules() (mitigate.Config, error) {
	match, err := mitigate.ParseTemplate("guarded:{id}")
	return mitigate.Config{Rules: []mitigate.Rule{{
		Match:   match,
		Origin:  &origin.Config{HTTP: &origin.HTTP{URL: s.endpoint.URL}},
		Refresh: &mitigate.Refresh{TTL: 5 * time.Minute},
	}}}, err
}

// Remedy plays the twin beside a round that starts now, and says what one expiry cost each key.
func (s *Stage) Remedy(ctx context.Context, say func(text string)) error {
	loads := func(f shop.Family) shop.Loads { return s.shop.Ledger().Pattern(f.Pattern) }
	bareBefore, twinBefore := loads(display()), loads(twin())
	if err := shop.Sleep(ctx, twinAt); err != nil {
		return err
	}
	say(fmt.Sprintf("The best sellers again, as %s, which expires in %.0f s. This time drover has a refresh rule.",
		twin().Key(bestSellers), twinTTL.Seconds()))
	if err := s.shop.Run(ctx, shop.OneKey{Pace: shop.Pace{Rate: bestSellerRate, For: twinFor}, Family: twin(), ID: bestSellers}); err != nil {
		return err
	}
	after := loads(twin())
	say(fmt.Sprintf("Database loads for one expiry, by the shop's own count: %d without the rule, %d with it (%d by drover).",
		loads(display()).Total()-bareBefore.Total(), after.Total()-twinBefore.Total(), after.OverHTTP-twinBefore.OverHTTP))
	return nil
}

// Remedy says why a recording has none to show.
func (*Replay) Remedy(ctx context.Context, say func(text string)) error {
	if err := shop.Sleep(ctx, twinAt); err != nil {
		return err
	}
	say("drover can also prevent that stampede, but mitigation needs a real Redis. Install redis-server to see it.")
	return nil
}
