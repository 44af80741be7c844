//go:build !unix

package main

import (
	"errors"
	"os"
)

func peakRSS(*os.ProcessState) (int64, error) {
	return 0, errors.New("peak memory can be measured only on Linux, macOS and other Unix systems")
}
