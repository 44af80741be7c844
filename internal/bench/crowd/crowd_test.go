package crowd

import "testing"

func TestTheReportsAreAsLargeAsTheBenchmarkSays(t *testing.T) {
	for _, c := range []struct{ stampedes, shapes, want int }{{1, 1, 1}, {200, 100, 200}, {Stampedes, Shapes, 2000}} {
		d, err := Watch(t.Context(), c.stampedes, c.shapes)
		if err != nil {
			t.Fatal(err)
		}
		if got := len(d.Report().Incidents); got != c.want {
			t.Errorf("%d stampedes give %d incidents, want %d", c.stampedes, got, c.want)
		}
	}
}
