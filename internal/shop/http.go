package shop

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"
)

// Endpoint serves one Family's origin on loopback, as drover's origin loader expects it: 200 with
// the bytes to cache, 404 for an id that does not exist, and 503 for a failure.
type Endpoint struct {
	// URL has {id} in place of the id and, for a Family with time slots, {slot} in place of the slot.
	URL    string
	server *http.Server
}

// Serve opens an Endpoint for f. Its loads are counted in the ledger.
func (s *Shop) Serve(ctx context.Context, f Family) (*Endpoint, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("serve the origin of %s: %w", f.Pattern, err)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /cache/{id}", func(w http.ResponseWriter, r *http.Request) { s.answer(w, r, f) })
	e := &Endpoint{
		URL:    "http://" + listener.Addr().String() + "/cache/{id}",
		server: &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second},
	}
	if f.Slot > 0 {
		e.URL += "?slot={slot}"
	}
	go func() { _ = e.server.Serve(listener) }() // it ends with Close
	return e, nil
}

// Close stops the endpoint, and cuts off the loads under way.
func (e *Endpoint) Close() error { return e.server.Close() }

func (s *Shop) answer(w http.ResponseWriter, r *http.Request, f Family) {
	id, began := r.PathValue("id"), time.Now()
	at := began
	if slot, err := strconv.ParseInt(r.FormValue("slot"), 10, 64); err == nil {
		at = time.Unix(0, slot*int64(f.Slot))
	}
	value, err := f.Origin.Load(r.Context(), id)
	s.ledger.record(f.Pattern, f.keyAt(id, at, 0), load{began: began, err: err, overHTTP: true})
	switch {
	case errors.Is(err, ErrNotFound):
		w.WriteHeader(http.StatusNotFound)
	case err != nil:
		w.WriteHeader(http.StatusServiceUnavailable)
	default:
		w.Header().Set("Content-Type", "application/octet-stream")
		_, _ = w.Write(f.encode(value, f.TTL)) //nolint:gosec // It is no page, and a caller that has gone needs no answer.
	}
}
