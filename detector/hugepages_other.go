//go:build !linux

package detector

func preferHugePages([][2]keyState) {}
