//go:build !linux

package model

func preferHugePages([][2]Key) {}
