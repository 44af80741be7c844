package redisserver

import "syscall"

// tiedToParent makes the server die with this program, however that ends. Its own process group
// keeps Ctrl-C from stopping it before the program has shut down.
func tiedToParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
