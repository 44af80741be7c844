//go:build !linux

package redisserver

import "syscall"

// tiedToParent has nothing to ask for here: only Linux can end a child with its parent.
func tiedToParent() *syscall.SysProcAttr { return nil }
