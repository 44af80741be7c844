//go:build unix

package main

import (
	"errors"
	"os"
	"runtime"
	"syscall"
)

// peakRSS returns the most memory that an ended process held, in bytes.
func peakRSS(state *os.ProcessState) (int64, error) {
	usage, ok := state.SysUsage().(*syscall.Rusage)
	if !ok {
		return 0, errors.New("this system reports no resource usage")
	}
	unit := int64(1024)
	if runtime.GOOS == "darwin" {
		unit = 1
	}
	return int64(usage.Maxrss) * unit, nil //nolint:unconvert // Maxrss has 32 bits on some systems.
}
