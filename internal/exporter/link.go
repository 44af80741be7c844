package exporter

import (
	"net/url"
	"strings"
)

// pageURL returns what alerts append a path to: the external URL with a final slash, and without a login, query or fragment.
func pageURL(external string) string {
	u, err := url.Parse(external)
	if err != nil || u.Host == "" {
		return ""
	}
	return strings.TrimRight((&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}).String(), "/") + "/"
}
