package model

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// preferHugePages spares the key table most of its TLB misses. It is only a hint, and may fail.
func preferHugePages(pairs [][2]Key) {
	_ = unix.Madvise(unsafe.Slice((*byte)(unsafe.Pointer(&pairs[0])), uintptr(len(pairs))*unsafe.Sizeof(pairs[0])), unix.MADV_HUGEPAGE)
}
