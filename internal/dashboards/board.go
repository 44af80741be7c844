package main

import (
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

// Links and bookmarks depend on these.
const (
	overviewUID = "drover-overview"
	patternUID  = "drover-pattern"
)

const (
	chosenInstances = `job=~"$job", instance=~"$instance"`
	chosenTargets   = chosenInstances + ", cache=~`${cache:regex}`"
	// What is about a whole process has no cache, and shows whichever is chosen.
	chosenProcesses = chosenInstances + ", cache=~`(${cache:regex})?`"
	// Patterns hold *, quotes and backslashes, and not every Grafana escapes a quote. A raw string
	// needs only the escaping of a regular expression.
	chosenPatterns = "pattern=~`${pattern:regex}`"
)

// scope narrows the queries of a dashboard. In a query, PROCESSES stands for the chosen drovers, TARGETS
// for their chosen caches, and SCOPE for those and the chosen patterns, if the dashboard has any.
type scope string

const (
	everything scope = chosenTargets
	onePattern scope = chosenTargets + ", " + chosenPatterns
)

func (s scope) expand(expr string) string {
	return strings.NewReplacer("PROCESSES", chosenProcesses, "TARGETS", chosenTargets, "SCOPE", string(s)).Replace(expr)
}

func datasource() common.DataSourceRef {
	return common.DataSourceRef{Type: new("prometheus"), Uid: new("${datasource}")}
}

type boardBuilder = dashboard.DashboardBuilder //nolint:staticcheck // only the newest Grafanas import its successor

type row struct {
	title  string
	panels []panel
}

func (s scope) board(uid, title, description string, rows ...row) *boardBuilder {
	b := dashboard.NewDashboardBuilder(title) //nolint:staticcheck // as for boardBuilder
	b.Uid(uid).Description(description).Tags([]string{"drover"}).
		Time("now-1h", "now").Refresh("30s").Tooltip(dashboard.DashboardCursorSyncCrosshair).
		WithVariable(dashboard.NewDatasourceVariableBuilder("datasource").Label("Data source").Type("prometheus")).
		WithVariable(allOf(variable("job", "Job", "drover_build_info"))).
		WithVariable(allOf(variable("instance", "Instance", `drover_build_info{job=~"$job"}`))).
		WithVariable(cacheVariable()).
		Link(dashboard.NewDashboardLinkBuilder("drover").Type(dashboard.DashboardLinkTypeDashboards).
			Tags([]string{"drover"}).IncludeVars(true).KeepTime(true)).
		Annotation(s.incidentMarks())
	for _, r := range rows {
		b.WithRow(dashboard.NewRowBuilder(r.title))
		for _, p := range r.panels {
			b.WithPanel(p.builder(s))
		}
	}
	return b
}

func variable(label, title, series string) *dashboard.QueryVariableBuilder {
	query := "label_values(" + series + ", " + label + ")"
	return dashboard.NewQueryVariableBuilder(label).Label(title).Datasource(datasource()).
		Query(dashboard.StringOrMap{String: &query}).Definition(query).Multi(true).
		Refresh(dashboard.VariableRefreshOnTimeRangeChanged).Sort(dashboard.VariableSortAlphabeticalAsc)
}

// cacheVariable has a wildcard for All, which also matches the series of a drover that names no cache.
// A backtick would end the raw string that holds the choice.
func cacheVariable() *dashboard.QueryVariableBuilder {
	return allOf(variable("cache", "Cache", "drover_source_up{"+chosenInstances+`, cache!~".*\\x60.*"}`)).AllValue(".*")
}

// allOf sets no wildcard for All, which would also match the `up` of other programs.
func allOf(v *dashboard.QueryVariableBuilder) *dashboard.QueryVariableBuilder {
	return v.IncludeAll(true).Current(dashboard.VariableOption{
		Text:  dashboard.StringOrArrayOfString{String: new("All")},
		Value: dashboard.StringOrArrayOfString{String: new("$__all")},
	})
}

// describedIncidents gives a gauge of the latest incidents the labels that describe them.
func describedIncidents(gauge string) string {
	return "max by (cache, kind, pattern, key, severity, cause, query) (drover_last_incident_info{SCOPE}" +
		" * on (job, instance, cache, kind, pattern, node) group_left () " + gauge + ")"
}

// incidentMarks marks the moment at which an incident began, rather than the scrape that saw it.
// Keys go in the tags, as Grafana reads an annotation's text as HTML.
func (s scope) incidentMarks() cog.Builder[dashboard.AnnotationQuery] {
	return dashboard.NewAnnotationQueryBuilder().Name("Incidents").Datasource(datasource()).Enable(true).IconColor("red").
		Expr(s.expand("1000 * " + describedIncidents("drover_last_incident_start_timestamp_seconds{SCOPE}"))).
		UseValueForTime(true).Step("15s").TitleFormat("{{kind}}").TextFormat("{{severity}} {{cause}}").TagKeys("cache,pattern,key")
}

// toDrillDown links to the pattern that a field of a panel names.
func toDrillDown(field string) cog.Builder[dashboard.DashboardLink] {
	return dashboard.NewDashboardLinkBuilder("Drill down into this pattern").Type(dashboard.DashboardLinkTypeLink).
		Url("/d/" + patternUID + "?var-pattern=${" + field + ":percentencode}" +
			"&${datasource:queryparam}&${job:queryparam}&${instance:queryparam}&${cache:queryparam}&${__url_time_range}")
}
