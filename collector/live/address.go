package live

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// parseAddress reads host:port or a Redis URL. Its errors quote nothing of addr, nor the parsers'
// messages, which do: in a malformed address any part may be the password.
func parseAddress(addr string) (*redis.Options, error) {
	opts, err := parseURL(strings.TrimSpace(addr))
	if err != nil {
		return nil, fmt.Errorf("bad Redis address: %w; write host:port, redis://[user:password@]host:port, "+
			"rediss://... for TLS, or unix:///path", err)
	}
	return opts, nil
}

func parseURL(addr string) (*redis.Options, error) {
	switch {
	case addr == "":
		return nil, errors.New("it is empty")
	case strings.HasPrefix(addr, "/"):
		return &redis.Options{Network: "unix", Addr: addr}, nil
	case !strings.Contains(addr, "://"):
		if strings.Contains(addr, "@") {
			return nil, errors.New("a user or password needs redis:// in front")
		}
		addr = "redis://" + addr
	}

	const encode = "percent-encode any of / ? # % and space in the password"
	u, err := url.Parse(addr)
	if err != nil {
		return nil, errors.New("it is malformed (check the port, and " + encode + ")")
	}
	if u.Scheme != "redis" && u.Scheme != "rediss" && u.Scheme != "unix" {
		return nil, errors.New("the scheme is unknown")
	}
	if u.Scheme == "unix" && u.Host != "" {
		return nil, errors.New("a socket's path must be absolute (and " + encode + ")")
	}
	// A password cut short by one of these characters can pass for a host and port.
	if u.Fragment != "" || strings.Contains(u.RawQuery, "@") || u.Scheme != "unix" && strings.Contains(u.Path, "@") {
		return nil, errors.New("it is ambiguous (" + encode + ")")
	}
	opts, err := redis.ParseURL(addr)
	if err != nil {
		return nil, errors.New("its path, database number or an option after ? is not valid")
	}
	if opts.Network == "tcp" {
		host, port, _ := net.SplitHostPort(opts.Addr)
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return nil, errors.New("the port is not between 1 and 65535")
		}
		if strings.ContainsAny(host, ",;=") {
			return nil, errors.New("it must name one host")
		}
	}
	return opts, nil
}

// isPlainURL reports whether addr rules TLS out. A bare host:port leaves it open.
func isPlainURL(addr string) bool {
	return strings.HasPrefix(strings.ToLower(strings.TrimSpace(addr)), "redis://")
}
