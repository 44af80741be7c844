package exporter

import (
	"cmp"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// LocalOnly refuses a request whose Host is not loopback or one of names, unless it has logged in.
// Otherwise any site could point its own name at 127.0.0.1, and read the report through a browser.
//
// Health checks and scrapers are served under any name.
func LocalOnly(next http.Handler, names []string, telemetryPath string, loggedIn func(*http.Request) bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, fromBrowser := r.Header["Accept-Language"] // a page's script cannot take it away
		private := fromBrowser || !slices.Contains([]string{cmp.Or(telemetryPath, defaultMetricsPath), healthyPath, readyPath}, r.URL.Path)
		if private && !isOwnHost(r.Host, names) && !loggedIn(r) {
			http.Error(w, "drover listens on loopback with no login, so it answers only to localhost. "+
				"To reach it through a proxy or by another name, give that address with --web.external-url.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	}
}

// isOwnHost allows any port, as a tunnel has its own.
func isOwnHost(hostPort string, names []string) bool {
	host := plainName((&url.URL{Host: hostPort}).Hostname())
	if ip, err := netip.ParseAddr(host); err == nil && ip.IsLoopback() {
		return true
	}
	return hostPort == "" || host == "localhost" || strings.HasSuffix(host, ".localhost") ||
		slices.ContainsFunc(names, func(name string) bool { return plainName(name) == host })
}

func plainName(host string) string { return strings.TrimSuffix(strings.ToLower(host), ".") }
