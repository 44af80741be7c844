package testenv

import (
	"os"
	"syscall"
)

// nobody runs the databases when the tests run as root, which both refuse.
const nobody = 65534

// unprivileged also makes the server end with this program, however that ends.
func unprivileged() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT}
	if os.Geteuid() == 0 {
		attr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return attr
}

// handOver gives a directory to the user that runs the databases.
func handOver(dir string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Chown(dir, nobody, nobody)
}
