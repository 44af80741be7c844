package main

import (
	"strconv"
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/table"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
	"github.com/grafana/grafana-foundation-sdk/go/units"
)

// The grid is 24 wide, and each line of panels fills it.
const (
	figureHeight = 4
	chartHeight  = 8
)

type panel interface {
	builder(scope) cog.Builder[dashboard.Panel]
}

func refID(n int) string { return string(rune('A' + n)) }

func (s scope) target(n int, expr string) *prometheus.DataqueryBuilder {
	return prometheus.NewDataqueryBuilder().RefId(refID(n)).Datasource(datasource()).Expr(s.expand(expr))
}

// figure is one number, or the word that it stands for.
type figure struct {
	title, about, expr, unit string
	// empty shows when there is no data.
	empty string
	width uint32
	// warnFrom, if set, is the value from which the figure turns orange.
	warnFrom float64
	// words stand for the values 0, 1, 2 and so on.
	words []word
}

type word struct{ text, color string }

func (f figure) builder(s scope) cog.Builder[dashboard.Panel] {
	steps := []dashboard.Threshold{{Color: "text"}}
	if f.warnFrom > 0 {
		steps = append(steps, dashboard.Threshold{Value: &f.warnFrom, Color: "orange"})
	}
	b := stat.NewPanelBuilder().Title(f.title).Description(f.about).Span(f.width).Height(figureHeight).
		Datasource(datasource()).WithTarget(s.target(0, f.expr).Instant()).Unit(f.unit).NoValue(f.empty).
		GraphMode(common.BigValueGraphModeNone).Orientation(common.VizOrientationAuto).
		ReduceOptions(common.NewReduceDataOptionsBuilder().Calcs([]string{"lastNotNull"})).
		Thresholds(dashboard.NewThresholdsConfigBuilder().Mode(dashboard.ThresholdsModeAbsolute).Steps(steps))
	if f.words != nil {
		meanings := dashboard.ValueMap{Type: dashboard.MappingTypeValueToText, Options: map[string]dashboard.ValueMappingResult{}}
		for value, w := range f.words {
			meanings.Options[strconv.Itoa(value)] = dashboard.ValueMappingResult{Text: &w.text, Color: &w.color}
		}
		b.Mappings([]dashboard.ValueMapping{{ValueMap: &meanings}})
	}
	return b
}

// chart is a graph over time.
type chart struct {
	title, about, unit, empty string
	width                     uint32
	lines                     []series
	// linked lines lead to the drill-down of their pattern.
	linked bool
}

// series is a query, and its name in a legend or over a column.
type series struct{ name, expr string }

func (c chart) builder(s scope) cog.Builder[dashboard.Panel] {
	b := timeseries.NewPanelBuilder().Title(c.title).Description(c.about).Span(c.width).Height(chartHeight).
		Datasource(datasource()).Unit(c.unit).Min(0).FillOpacity(10).ShowPoints(common.VisibilityModeAuto).
		Legend(common.NewVizLegendOptionsBuilder().ShowLegend(true).DisplayMode(common.LegendDisplayModeList).Placement(common.LegendPlacementBottom)).
		Tooltip(common.NewVizTooltipOptionsBuilder().Mode(common.TooltipDisplayModeMulti).Sort(common.SortOrderDescending))
	for n, line := range c.lines {
		b.WithTarget(s.target(n, line.expr).Range().LegendFormat(line.name))
	}
	if c.empty != "" {
		b.NoValue(c.empty)
	}
	if c.linked {
		b.DataLinks([]cog.Builder[dashboard.DashboardLink]{toDrillDown("__field.labels.pattern")})
	}
	return b
}

// list is a table of the present: some labels, then a column for each query, sorted by the first.
type list struct {
	title, about, empty string
	width               uint32
	labels              []string
	columns             []column
	ascending           bool
}

type column struct{ name, unit, expr string }

// organize holds the options of Grafana's transformation of that name, which the SDK has no type for.
type organize struct {
	Exclude map[string]bool   `json:"excludeByName"`
	Index   map[string]int    `json:"indexByName"`
	Rename  map[string]string `json:"renameByName"`
}

func (l list) builder(s scope) cog.Builder[dashboard.Panel] {
	b := table.NewPanelBuilder().Title(l.title).Description(l.about).Span(l.width).Height(chartHeight).
		Datasource(datasource()).NoValue(l.empty).Inspect(true).MinWidth(90).
		SortBy([]cog.Builder[common.TableSortByFieldState]{
			common.NewTableSortByFieldStateBuilder().DisplayName(l.columns[0].name).Desc(!l.ascending),
		})
	fields := organize{Exclude: map[string]bool{"Time": true}, Index: map[string]int{}, Rename: map[string]string{}}
	for n, label := range l.labels {
		fields.Index[label], fields.Rename[label] = n, strings.ToUpper(label[:1])+label[1:]
	}
	for n, c := range l.columns {
		field := "Value"
		if len(l.columns) > 1 {
			field += " #" + refID(n)
		}
		fields.Index[field], fields.Rename[field] = len(l.labels)+n, c.name
		b.WithTarget(s.target(n, c.expr).Instant().Format(prometheus.PromQueryFormatTable)).
			OverrideByName(c.name, []dashboard.DynamicConfigValue{{Id: "unit", Value: c.unit}})
	}
	// An empty cell is not an empty table. And a key that looks like a number is still text.
	b.OverrideByRegexp(".*", []dashboard.DynamicConfigValue{{Id: "noValue", Value: "–"}}).
		OverrideByFieldType("string", []dashboard.DynamicConfigValue{{Id: "unit", Value: units.String}})
	if name, ok := fields.Rename["pattern"]; ok && s == everything {
		link, err := toDrillDown("__data.fields." + name).Build()
		if err != nil {
			b.RecordError("links", err)
		}
		b.OverrideByName(name, []dashboard.DynamicConfigValue{{Id: "links", Value: []dashboard.DashboardLink{link}}})
	}
	return b.WithTransformation(dashboard.DataTransformerConfig{Id: "merge", Options: struct{}{}}).
		WithTransformation(dashboard.DataTransformerConfig{Id: "organize", Options: fields})
}
