package shop_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/drover/drover/internal/shop"
)

func TestEndpointTellsResultsApart(t *testing.T) {
	t.Parallel()
	s := open(t, shop.Options{})
	f := shop.Family{Pattern: "item:*", Origin: originFunc(func(_ context.Context, id string) ([]byte, error) {
		return []byte("row"), map[string]error{"gone": shop.ErrNotFound, "broken": errors.New("the database is down")}[id]
	})}
	endpoint, err := s.Serve(t.Context(), f)
	if err != nil {
		t.Fatal(err)
	}
	defer endpoint.Close()
	for id, want := range map[string]string{"1": "200 OK row", "gone": "404 Not Found ", "broken": "503 Service Unavailable "} {
		response, err := http.Get(strings.Replace(endpoint.URL, "{id}", id, 1))
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if got := response.Status + " " + string(body); err != nil || got != want || s.Ledger().Key(f.Key(id)).OverHTTP != 1 {
			t.Errorf("%s: got %q (%v) and %+v, want %q and one load", id, got, err, s.Ledger().Key(f.Key(id)), want)
		}
	}
	if loads := s.Ledger().Pattern(f.Pattern); loads.Found != 1 || loads.NotFound != 1 || loads.Failed != 1 {
		t.Errorf("got %+v", loads)
	}
}
