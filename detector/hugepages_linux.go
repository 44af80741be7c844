package detector

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// preferHugePages spares the key table most of its TLB misses. It is only a hint, and may fail.
func preferHugePages(pairs *keyPairArray) {
	_ = unix.Madvise(unsafe.Slice((*byte)(unsafe.Pointer(pairs)), unsafe.Sizeof(*pairs)), unix.MADV_HUGEPAGE)
}
