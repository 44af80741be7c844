//go:build !linux

package testenv

import "syscall"

// Only on Linux, in containers, do the tests run as root.

func unprivileged() *syscall.SysProcAttr { return nil }

func handOver(string) error { return nil }
