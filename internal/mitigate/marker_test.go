package mitigate

import (
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/detector"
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
	scenarios(t, map[string]func(*rig){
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
			r.await(1, detector.NullMarker, detector.Done)
			r.holds(key, nullMarker)
			left := r.left(key)
			r.expect(r.loadsOf("404") == 2 && left > 50*time.Second && left <= time.Minute, "%d loads, %v left", r.loadsOf("404"), left)
		},
		"a long one is renewed, until a row is made without a DEL": func(r *rig) {
			long := rule(2 * time.Second)
			long.Marker.Value = strings.Repeat("x", 2*headSize)
			r.show(missed(absentKey))
			r.start(long)
			r.await(2, detector.NullMarker, detector.Done)
			r.expect(r.loadsOf("404") == renewing, "it was set anew, not renewed")
			r.setRow("404", appRow)
			r.await(1, detector.NullMarker, detector.Skipped)
			r.holds(key, "")
		},
		"a failure is no absence": func(r *rig) {
			r.setRow("404", brokenRow)
			r.show(missed(absentKey))
			r.start(rule(time.Minute))
			r.await(1, detector.NullMarker, detector.Failed)
			r.holds(key, "")
		},
		"misrouted": func(r *rig) {
			r.set("product:7", oldRow, time.Hour)
			r.show(missed(absentKey))
			d := r.start(rule(time.Minute))
			r.awaitAlarm("misrouted")
			r.until("the end", func() bool { return d.running.Load() == 0 })
			r.holds(key, "")
			r.expect(d.Report().Rules[0].Misrouted && r.loadsOf("404") == 0, "it went on")
		},
	})
}
