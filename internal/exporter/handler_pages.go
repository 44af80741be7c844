package exporter

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/drover/drover/internal/mask"
	"github.com/drover/drover/internal/render"
	"github.com/drover/drover/report"
)

const (
	listPath    = "/incidents"
	patternPath = "/pattern"
	apiListPath = "/api/v1/incidents"

	cardsPerPage, maxCardsPerPage = 20, 100
	// shownHeader is how a page that updates itself names its cards.
	shownHeader = "Drover-Shown"
)

// pages serves the history, to people and to programs.
type pages struct {
	Options
	metricsPath string
	// prefix is the path of the external URL, as in a link, and publicRoot all of it. Only the latter ends in a slash.
	prefix, publicRoot string
}

func newPages(o Options, metricsPath string) *pages {
	root := pageURL(o.ExternalURL)
	external, _ := url.Parse(root) // pageURL has written it
	return &pages{Options: o, metricsPath: metricsPath, prefix: strings.TrimSuffix(external.EscapedPath(), "/"), publicRoot: root}
}

// register leaves the metrics their path, whatever it is. The lists also answer with a slash at the end.
func (p *pages) register(mux *http.ServeMux) {
	for path, serve := range map[string]http.HandlerFunc{
		"/{$}":   p.overview,
		listPath: p.list, listPath + "/{$}": p.list, listPath + "/{id}": func(w http.ResponseWriter, r *http.Request) { p.incident(w, r, r.PathValue("id")) },
		patternPath: p.pattern, patternPath + "/{$}": p.pattern,
		apiListPath: p.listJSON, apiListPath + "/{$}": p.listJSON, apiListPath + "/{id}": p.incidentJSON,
	} {
		if path != p.metricsPath {
			mux.HandleFunc("GET "+path, serve)
		}
	}
}

// underPrefix serves mux both with the prefix and without, as some proxies strip it and others do not.
func (p *pages) underPrefix(mux *http.ServeMux) http.HandlerFunc {
	serves := func(r *http.Request) bool { _, pattern := mux.Handler(r); return pattern != "" }
	return func(w http.ResponseWriter, r *http.Request) {
		rest, found := strings.CutPrefix(r.URL.EscapedPath(), p.prefix)
		if p.prefix != "" && found && (strings.HasPrefix(rest, "/") || rest == "" && !serves(r)) {
			stripped := r.Clone(r.Context())
			stripped.URL.RawPath = cmp.Or(rest, "/")
			stripped.URL.Path, _ = url.PathUnescape(stripped.URL.RawPath) // it was escaped just now
			if serves(stripped) {
				r = stripped
			}
		}
		mux.ServeHTTP(w, r)
	}
}

// live prepares the answer to a request for a page. Without a prefix links are relative, and so work under any.
func (p *pages) live(w http.ResponseWriter, r *http.Request) *render.Live {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", render.LivePolicy())
	l := &render.Live{
		Report: p.Report(), History: p.History, Now: time.Now(), Root: p.prefix + "/", PublicRoot: p.publicRoot,
		MetricsPath: p.metricsPath, ReportPath: reportPath, ListPath: listPath, PatternPath: patternPath,
	}
	if p.prefix == "" {
		l.Root = cmp.Or(strings.Repeat("../", strings.Count(r.URL.EscapedPath(), "/")-1), "./")
	}
	for _, path := range []*string{&l.ListPath, &l.PatternPath} {
		if *path == p.metricsPath {
			*path += "/"
		}
	}
	if shown := r.Header.Get(shownHeader); shown != "" {
		l.Shown = strings.SplitN(shown, ",", maxCardsPerPage)
	}
	if p.Age != nil {
		l.Age = p.Age()
	}
	return l
}

func (p *pages) overview(w http.ResponseWriter, r *http.Request) {
	if id := r.URL.Query().Get("incident"); id != "" {
		p.incident(w, r, id)
		return
	}
	_ = p.live(w, r).Overview(w)
}

func (p *pages) incident(w http.ResponseWriter, r *http.Request, id string) {
	l := p.live(w, r)
	if !l.Has(id) {
		w.WriteHeader(http.StatusNotFound)
	}
	_ = l.Incident(w, id)
}

// pattern takes the name from the query, as a path cannot hold every name: browsers and proxies tidy "..", "//" and "%2F".
func (p *pages) pattern(w http.ResponseWriter, r *http.Request) {
	l, query := p.live(w, r), r.URL.Query()
	cache, name := mask.Printable(query.Get("cache")), mask.Printable(query.Get("name"))
	if !l.HasPattern(cache, name) {
		w.WriteHeader(http.StatusNotFound)
	}
	_ = l.Pattern(w, cache, name)
}

func (p *pages) list(w http.ResponseWriter, r *http.Request) {
	l := p.live(w, r)
	query, f, err := parseFilter(r.URL.RawQuery, l.Now)
	if err != nil {
		w.WriteHeader(http.StatusBadRequest)
		_ = l.BadQuery(w, query, f, err)
		return
	}
	f.Limit = min(cmp.Or(f.Limit, cardsPerPage), maxCardsPerPage)
	_ = l.Incidents(w, query, f)
}

func (p *pages) listJSON(w http.ResponseWriter, r *http.Request) {
	_, f, err := parseFilter(r.URL.RawQuery, time.Now())
	if err != nil {
		writeJSON(w, http.StatusBadRequest, apiError{err.Error()})
		return
	}
	writeJSON(w, http.StatusOK, p.History.Incidents(f))
}

func (p *pages) incidentJSON(w http.ResponseWriter, r *http.Request) {
	i, ok := p.History.Incident(r.PathValue("id"))
	if !ok {
		writeJSON(w, http.StatusNotFound, apiError{"no incident has this id: it may have left the history, or be another drover's; " + apiListPath + " lists them all"})
		return
	}
	writeJSON(w, http.StatusOK, i)
}

type apiError struct {
	Error string `json:"error"`
}

func writeJSON[T report.IncidentPage | report.Incident | apiError](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value)
}
