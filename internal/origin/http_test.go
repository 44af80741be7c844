package origin

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func writeFile(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// replying returns a loader whose origin sends these bytes and hangs up.
func replying(t *testing.T, raw string) *Loader {
	t.Helper()
	c := web(serve(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, strings.Replace(raw, "\r\n", "\r\nConnection: close\r\n", 1))
	}) + "/{id}?token=" + secret)
	c.MaxBytes = 8
	return open(t, c)
}

const (
	okStatus = "HTTP/1.1 200 OK\r\n"
	chunked  = okStatus + "Transfer-Encoding: chunked\r\n\r\n"
)

func TestHTTPOutcomes(t *testing.T) {
	wantAnswer(t, replying(t, okStatus+"Content-Length: 8\r\n\r\n\x1f\x8b\x00\xff a\r\n"), "1", Found, "\x1f\x8b\x00\xff a\r\n")
	wantAnswer(t, replying(t, okStatus+"Content-Length: 0\r\n\r\n"), "1", Found, "")
	wantAnswer(t, replying(t, chunked+"2\r\nab\r\n0\r\n\r\n"), "1", Found, "ab")
	wantAnswer(t, replying(t, "HTTP/1.1 204 No Content\r\n\r\n"), "1", Refilled, "")
	wantAnswer(t, replying(t, "HTTP/1.1 404 Not Found\r\n\r\nnone"), "1", NotFound, "")
}

func TestAValueMarkedNoStoreIsAFailure(t *testing.T) {
	const header = "Cache-Control: private, No-Store\r\n"
	if _, err := replying(t, okStatus+header+"Content-Length: 2\r\n\r\n{}").Load(t.Context(), []string{"1"}); err == nil || !strings.Contains(err.Error(), "no-store") {
		t.Errorf("got %v", err)
	}
	wantAnswer(t, replying(t, "HTTP/1.1 204 No Content\r\n"+header+"\r\n"), "1", Refilled, "")
	wantAnswer(t, replying(t, okStatus+"Cache-Control: no-cache\r\nContent-Length: 2\r\n\r\n{}"), "1", Found, "{}")
}

func TestHTTPFailures(t *testing.T) {
	for _, c := range []struct {
		raw, want string
		trips     bool
	}{
		{"HTTP/1.1 500 " + secret + "\r\n\r\n" + secret, "500 Internal Server Error", true},
		{"HTTP/1.1 206 Partial Content\r\nContent-Length: 1\r\n\r\na", "206", true},
		{"HTTP/1.1 302 Found\r\nLocation: /" + secret + "\r\n\r\n", "redirects are not followed", true},
		{okStatus + "Content-Length: 8\r\n\r\nabc", "before its answer was complete", true},
		{chunked + "2\r\nab\r\n", "before its answer was complete", true},
		{okStatus + "\r\nabc", "Content-Length", true},
		{okStatus + "Content-Encoding: gzip\r\nContent-Length: 1\r\n\r\na", "Content-Encoding", true},
		{secret + "\r\n\r\n", "not understood", true},
		{okStatus + "Content-Length: 9\r\n\r\n123456789", "limit of 8 bytes", false},
		{chunked + "9\r\n123456789\r\n0\r\n\r\n", "limit of 8 bytes", false},
		{"HTTP/1.1 400 Bad Request\r\n\r\n", "400", false},
	} {
		l := replying(t, c.raw)
		for range tripFailures {
			wantFailure(t, l, secret, c.want)
		}
		if l.BreakerOpen() != c.trips {
			t.Errorf("%q: open = %v", c.raw, !c.trips)
		}
	}
}

func TestHTTPSChecksTheCertificate(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	wantFailure(t, open(t, web(server.URL+"/{id}")), secret, "not trusted")
}

func TestIDsAreEscapedOrRefused(t *testing.T) {
	l := open(t, web(serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RequestURI) })+"/p/{id}?id={id}"))
	for _, id := range []string{"", ".", "..", ".. ", "../a", "a/b", `a\b`, "..;", "a;b=1", "%2e%2e", "a%2Fb", "a%5cb", "%252f", "a\r\nb", "a\x00"} {
		wantFailure(t, l, id, "could change the URL's path")
	}
	for id, escaped := range map[string]string{"v1.2": "v1.2", "a?b=1&c#d": "a%3Fb%3D1%26c%23d", "é +%": "%C3%A9%20%2B%25"} {
		wantAnswer(t, l, id, Found, "/p/"+escaped+"?id="+escaped)
	}
}

func TestHeaders(t *testing.T) {
	t.Setenv("DROVER_TEST_TOKEN", "variable")
	file := writeFile(t, filepath.Join(t.TempDir(), "token"), "\ufefffirst\r\n")
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Host, r.Header["A"], r.Header["User-Agent"])
	})
	l := open(t, web(address+"/{id}", Header{Name: "host", Value: "shop.test"}, Header{Name: "A", Env: "DROVER_TEST_TOKEN"}, Header{Name: "user-agent", File: file}))
	wantAnswer(t, l, "1", Found, "shop.test[variable] [first]")
	writeFile(t, file, "second")
	wantAnswer(t, l, "1", Found, "shop.test[variable] [second]")
	writeFile(t, file, secret+"\n"+secret)
	wantFailure(t, l, "1", "one line")
}
