package live

import (
	"strings"
	"testing"
)

func TestName(t *testing.T) {
	for addr, want := range map[string]string{
		"cache:6380":                       "cache:6380",
		"cache":                            "cache:6379",
		"[::1]:6380":                       "[::1]:6380",
		"REDIS://u:hunter2@cache/3":        "cache:6379",
		"rediss://:p%2F%23@cache:1":        "cache:1",
		"redis://:p@ss@cache:1":            "cache:1",
		"unix://u:hunter2@/run/redis.sock": "/run/redis.sock",
		"/run/redis.sock":                  "/run/redis.sock",
	} {
		if source, err := New(Options{Addr: addr + "\r\n"}); err != nil {
			t.Errorf("%q: %v", addr, err)
		} else if source.Name() != want {
			t.Errorf("%q is named %q, want %q", addr, source.Name(), want)
		}
	}
}

func TestBadAddressesNeverShowThePassword(t *testing.T) {
	for _, addr := range []string{
		"", "u:hunter2@cache:6379", "cache:6379,password=hunter2", "cache:70000", "a:1,b:2",
		"http://:hunter2@cache", "redis://:hunter2%@cache", "redis://:hunter2/x@cache", "redis://:hunter2",
		"redis://u:1234#hunter2@cache", "redis://u:1234?hunter2@cache", "redis://u:1234/hunter2@cache",
		"redis://cache?password=hunter2", "unix://u:1234/hunter2@/run/redis.sock",
	} {
		if _, err := New(Options{Addr: addr}); err == nil || strings.Contains(err.Error(), password) {
			t.Errorf("%q: error %v", addr, err)
		}
	}
}
