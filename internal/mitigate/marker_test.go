package mitigate

import (
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/report"
)

func TestMarkerAtTheMissedKey(t *testing.T) { testMarker(t, Template{}, absentKey) }

func TestMarkerAtASecondKey(t *testing.T) { testMarker(t, template(secondKeyOf), "product:null:404") }

func testMarker(t *testing.T, at Template, key string) {
	t.Helper()
	const first, confirming, renewing = 1, 2, 3
	rule := func(ttl time.Duration) Rule { return Rule{Marker: &Marker{Key: at, Value: nullMarker, TTL: ttl}} }
	race := func(step int, meanwhile func(*rig, drover), want string) func(*rig) {
		return func(r *rig) {
			inLoad, ttl := r.hold("404", step), time.Minute
			if step == renewing {
				ttl = 2500 * time.Millisecond
			}
			r.show(missed(absentKey))
			d := r.start(rule(ttl))
			inLoad(func() { r.show(); meanwhile(r, d) })
			r.until("the end", func() bool { return d.running.Load() == 0 })
			r.holds(key, want)
			r.expect(want != appRow || r.left(key) > 59*time.Minute, "the application's TTL was changed")
		}
	}
	create := func(r *rig, _ drover) { r.setRow("404", appRow); r.do("del", key) }
	write := func(r *rig, _ drover) { r.setRow("404", appRow); r.set(key, appRow, time.Hour) }
	stop := func(_ *rig, d drover) { d.stop() }
	// outage makes the origin say "not found" to everything from a load of the absent id on.
	outage := func(step int) func(*rig) {
		return race(step, func(r *rig, _ drover) { r.setRow("1", "") }, "")
	}
	all := map[string]func(*rig){
		"an outage in the first load":  outage(first),
		"an outage in the second load": outage(confirming),
		"an outage in a renewal":       outage(renewing),
		"no id is known to exist": func(r *rig) {
			r.do("del", hotKey)
			r.setRow("1", "")
			r.show(missed(absentKey))
			d := r.start(rule(time.Minute))
			r.await(1, report.NullMarker, report.Skipped)
			r.holds(key, "")
			r.expectHeld(d, report.NullMarker, "no id of the rule")
			r.expect(!d.Report().Rules[0].Misrouted, "a guess that failed is taken for proof")
			r.setRow("1", newRow)
			r.await(1, report.NullMarker, report.Done)
		},
		"it was lately a hit": func(r *rig) {
			lost := missed(absentKey)
			lost.LostAt = time.Now().Add(time.Second - lately)
			r.show(lost)
			r.start(rule(time.Minute))
			r.await(1, report.NullMarker, report.Skipped)
			r.holds(key, "")
			r.await(1, report.NullMarker, report.Done)
			r.expect(time.Since(lost.LostAt) > lately, "it was marked too soon")
		},
		"row made in the first load":  race(first, create, ""),
		"row made in the second load": race(confirming, create, ""),
		"row made in a renewal":       race(renewing, create, ""),
		"write in the first load":     race(first, write, appRow),
		"write in the second load":    race(confirming, write, appRow),
		"write in a renewal":          race(renewing, write, appRow),
		"the second load fails":       race(first, func(r *rig, _ drover) { r.setRow("404", brokenRow) }, ""),
		"stopped in the first load":   race(first, stop, ""),
		"stopped in the second load":  race(confirming, stop, ""),
		"stopped in a renewal":        race(renewing, stop, ""),
		"killed before it is confirmed": race(confirming, func(r *rig, d drover) {
			d.kill()
			r.expect(r.left(key) < 10*time.Second, "an unconfirmed marker has %v to live", r.left(key))
		}, nullMarker),
		"two drovers mark once": func(r *rig) {
			r.show(missed(absentKey))
			r.start(rule(time.Minute))
			r.start(rule(time.Minute))
			r.await(1, report.NullMarker, report.Done)
			r.holds(key, nullMarker)
			left := r.left(key)
			r.expect(r.loadsOf("404") == 2 && left > 50*time.Second && left <= time.Minute, "%d loads, %v left", r.loadsOf("404"), left)
		},
		"a long one is renewed, until a row is made without a DEL": func(r *rig) {
			long := rule(2 * time.Second)
			long.Marker.Value = strings.Repeat("x", 2*headSize)
			r.show(missed(absentKey))
			r.start(long)
			r.await(2, report.NullMarker, report.Done)
			r.expect(r.loadsOf("404") == renewing, "it was set anew, not renewed")
			r.setRow("404", appRow)
			r.await(1, report.NullMarker, report.Skipped)
			r.holds(key, "")
		},
		"a failure is no absence": func(r *rig) {
			r.setRow("404", brokenRow)
			r.show(missed(absentKey))
			r.start(rule(time.Minute))
			r.await(1, report.NullMarker, report.Failed)
			r.holds(key, "")
		},
		"misrouted": func(r *rig) {
			r.setRow("1", "")
			r.show(missed(absentKey))
			d := r.start(rule(time.Minute))
			r.awaitAlarm("misrouted")
			r.until("the end", func() bool { return d.running.Load() == 0 })
			r.holds(key, "")
			r.expect(d.Report().Rules[0].Misrouted && r.loadsOf("404") == 1, "it went on")
			r.setRow("1", newRow)
			r.await(1, report.NullMarker, report.Done)
			r.expect(!d.Report().Rules[0].Misrouted, "it is still called misrouted")
		},
	}
	for name, scenario := range all {
		all[name] = func(r *rig) {
			r.set(hotKey, oldRow, time.Hour) // a witness
			scenario(r)
		}
	}
	scenarios(t, all)
}
