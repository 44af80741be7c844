//go:build !linux

package detector

func preferHugePages(*keyPairArray) {}
