package origin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

const (
	maxHeaderBytes = 256 << 10
	// maxDrain is how much of an unwanted body is read to keep its connection.
	maxDrain = 16 << 10
)

func (h *HTTP) check(names []string) error {
	if _, err := parseURL(h.URL, names); err != nil {
		return err
	}
	for i, header := range h.Headers {
		if !httpguts.ValidHeaderFieldName(header.Name) {
			return fmt.Errorf("header %d has no valid name: write it without a colon or a space", i+1)
		}
		if err := header.check(); err != nil {
			return fmt.Errorf("header %s: %w", header.Name, err)
		}
	}
	return nil
}

var errHeaderValue = errors.New("its value must be one line without control characters")

func (h Header) check() error {
	if len(slices.DeleteFunc([]string{h.Value, h.Env, h.File}, func(s string) bool { return s == "" })) != 1 {
		return errors.New("give exactly one of a value, a variable and a file")
	}
	if !httpguts.ValidHeaderFieldValue(h.Value) {
		return errHeaderValue
	}
	return checkSecretSource(h.Env, h.File)
}

func (h Header) read() (string, error) {
	if h.Value != "" {
		return h.Value, nil
	}
	value, err := readSecret(h.Env, h.File)
	if err == nil && !httpguts.ValidHeaderFieldValue(value) {
		err = errHeaderValue
	}
	if err != nil {
		return "", fmt.Errorf("header %s: %w", h.Name, err)
	}
	return value, nil
}

type httpSource struct {
	urlTemplate
	headers  []Header
	maxBytes int64
	client   *http.Client
}

func newHTTPSource(c Config, names []string) (source, error) {
	template, err := parseURL(c.HTTP.URL, names)
	if err != nil {
		return nil, err
	}
	s := &httpSource{urlTemplate: template, headers: slices.Clone(c.HTTP.Headers), maxBytes: c.MaxBytes, client: &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		// No proxy: one set in the environment for other traffic must not see the secrets.
		Transport: &http.Transport{
			DialContext: (&net.Dialer{Timeout: c.Timeout}).DialContext, TLSHandshakeTimeout: c.Timeout,
			DisableCompression: true, MaxResponseHeaderBytes: maxHeaderBytes,
			MaxIdleConnsPerHost: maxConnections, IdleConnTimeout: idleTimeout,
		},
	}}
	if _, err := s.header(); err != nil {
		return nil, err
	}
	return s, nil
}

// header reads the secrets afresh, because tokens in files are rotated.
func (s *httpSource) header() (http.Header, error) {
	own := http.Header{}
	for _, h := range s.headers {
		value, err := h.read()
		if err != nil {
			return nil, err
		}
		own.Add(h.Name, value)
	}
	all := http.Header{"User-Agent": {"drover"}, "Accept-Encoding": {"identity"}, "Cache-Control": {"no-cache"}}
	maps.Copy(all, own)
	return all, nil
}

func (s *httpSource) fetch(ctx context.Context, captures []string) (Answer, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.expand(captures), http.NoBody)
	if err != nil {
		return Answer{}, fmt.Errorf("%w: it makes no valid URL", ErrBadID)
	}
	if req.Header, err = s.header(); err != nil {
		return Answer{}, err
	}
	req.Host = req.Header.Get("Host")
	resp, err := s.client.Do(req)
	if err != nil {
		return Answer{}, connectionError(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusOK {
		return s.value(resp)
	}
	_, _ = io.CopyN(io.Discard, resp.Body, maxDrain)
	switch code := resp.StatusCode; code {
	case http.StatusNoContent:
		return Answer{Outcome: Refilled}, nil
	case http.StatusNotFound:
		return Answer{Outcome: NotFound}, nil
	case http.StatusBadRequest, http.StatusGone, http.StatusRequestURITooLong, http.StatusUnprocessableEntity:
		return Answer{}, fmt.Errorf("%w: the origin answered %s", ErrBadID, status(code))
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return Answer{}, fmt.Errorf("the origin answered %s, and redirects are not followed: use the final URL", status(code))
	default:
		return Answer{}, fmt.Errorf("the origin answered %s", status(code))
	}
}

// status uses the standard words, not the origin's own.
func status(code int) string { return strings.TrimSpace(fmt.Sprint(code, " ", http.StatusText(code))) }

func (s *httpSource) value(resp *http.Response) (Answer, error) {
	switch encoding := resp.Header.Get("Content-Encoding"); {
	case encoding != "" && !strings.EqualFold(encoding, "identity"):
		return Answer{}, errors.New("the origin's answer has a Content-Encoding: it must send the exact bytes to store, without one")
	case httpguts.HeaderValuesContainsToken(resp.Header.Values("Cache-Control"), "no-store"):
		return Answer{}, errors.New("the origin's answer is marked no-store: if it is the value to store, send it without that Cache-Control")
	case resp.ContentLength < 0 && len(resp.TransferEncoding) == 0:
		return Answer{}, errors.New("the origin's answer could be cut off unnoticed: it must have a Content-Length or be chunked")
	case resp.ContentLength > s.maxBytes:
		return Answer{}, tooLarge(s.maxBytes)
	}
	value, err := io.ReadAll(io.LimitReader(resp.Body, s.maxBytes+1))
	if err != nil {
		return Answer{}, connectionError(err)
	}
	if int64(len(value)) > s.maxBytes {
		return Answer{}, tooLarge(s.maxBytes)
	}
	return Answer{Outcome: Found, Value: value}, nil
}

func (s *httpSource) close() { s.client.CloseIdleConnections() }
