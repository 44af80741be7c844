package exporter

import (
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

type stalledScraper struct{ *httptest.ResponseRecorder }

func (stalledScraper) Write([]byte) (int, error) {
	return 0, &net.OpError{Op: "write", Err: os.ErrDeadlineExceeded}
}

func (s stalledScraper) WriteString(text string) (int, error) { return s.Write([]byte(text)) }

func TestAStalledScraperIsNoError(t *testing.T) {
	var log strings.Builder
	h, err := NewForwarderHandler(ForwarderOptions{
		Status: captured, Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	})
	if err != nil {
		t.Fatal(err)
	}
	h.ServeHTTP(stalledScraper{httptest.NewRecorder()}, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	if !strings.Contains(log.String(), "level=DEBUG") || strings.Contains(log.String(), "level=ERROR") {
		t.Errorf("the log:\n%s", &log)
	}
}
