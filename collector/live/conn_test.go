package live

import (
	"bytes"
	"runtime"
	"strings"
	"testing"
)

func TestAHugeReplyTakesBoundedMemory(t *testing.T) {
	item := "$65536\r\n" + strings.Repeat("x", 65536) + "\r\n"
	c := &conn{in: replyBuffer(strings.NewReader("*512\r\n" + strings.Repeat(item, 512) + "+next\r\n"))}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := c.receive()
	runtime.ReadMemStats(&after)
	if took := (after.TotalAlloc - before.TotalAlloc) >> 20; err != nil || took > 64 {
		t.Errorf("it took %d MiB: %v", took, err)
	}
	if r, err := c.receive(); err != nil || r.items[0] != "next" {
		t.Errorf("the next reply is %v, %v", r, err)
	}
}

// FuzzReceive checks that a reply stays within its bounds, whatever answers on the port.
func FuzzReceive(f *testing.F) {
	for _, seed := range []string{
		"+OK\r\n", "-ERR no\r\n", "$-1\r\n", "%1\r\n$1\r\nk\r\n*2\r\n:1\r\n_\r\n", "$999999999\r\nx",
		"+" + strings.Repeat("x", 9000) + "\r\n", "*999\r\n" + strings.Repeat(":1\r\n", 999), strings.Repeat("*1\r\n", 99),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		r, _ := (&conn{in: replyBuffer(bytes.NewReader(data))}).receive()
		if len(r.items) > replyLimits.Items {
			t.Errorf("%d items", len(r.items))
		}
		for _, item := range r.items {
			if len(item) > replyLimits.ItemBytes {
				t.Errorf("an item of %d bytes", len(item))
			}
		}
	})
}
