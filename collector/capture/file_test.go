package capture

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/drover/drover/collector"
)

const testSecond = 1_800_000_000

var little, big = binary.LittleEndian, binary.BigEndian

func fields(order binary.ByteOrder, values ...any) (b []byte) {
	for _, v := range values {
		b, _ = binary.Append(b, order, v)
	}
	return b
}

// missOf returns the IP packets of a connection that reads an absent key.
func missOf(key string, port uint16) [][]byte {
	client, request := 40000+uint16(key[0]), encode("GET "+key)
	return [][]byte{
		overIPv4(tcpPacket(client, port, 0, 0, tcpSYN, "")),
		overIPv4(tcpPacket(port, client, 0, 1, tcpSYN|tcpACK, "")),
		overIPv4(tcpPacket(client, port, 1, 1, tcpACK, request)),
		overIPv4(tcpPacket(port, client, 1, 1+uint32(len(request)), tcpACK, "$-1\r\n")),
	}
}

func pcapFile(order binary.ByteOrder, magic uint32, t linkType, fraction uint32, packets [][]byte) []byte {
	file := fields(order, magic, []uint16{2, 4}, []uint32{0, 0, 1<<32 - 1, uint32(t)})
	for _, p := range packets {
		file = append(file, fields(order, []uint32{testSecond, fraction, uint32(len(p)), uint32(len(p))}, p)...)
	}
	return file
}

func ngBlock(order binary.ByteOrder, kind uint32, values ...any) []byte {
	body := fields(order, values...)
	body = append(body, make([]byte, -len(body)&3)...)
	return fields(order, kind, uint32(len(body)+12), body, uint32(len(body)+12))
}

// pcapngFile has the packets on the second of two interfaces.
func pcapngFile(order binary.ByteOrder, resolution byte, ticks uint64, packets [][]byte) []byte {
	file := slices.Concat(
		ngBlock(order, blockSection, uint32(sectionMagic), []uint16{1, 0}, int64(-1)),
		ngBlock(order, blockInterface, []uint16{189, 0, 0, 0}),
		ngBlock(order, blockInterface, []uint16{uint16(linkRaw), 0, 0, 0, optionResolution, 1}, []byte{resolution, 0, 0, 0},
			[]uint16{optionOffset, 8}, int64(testSecond)),
		ngBlock(order, 10, []byte("secrets")))
	for _, p := range packets {
		file = append(file, ngBlock(order, blockPacket, []uint32{1, uint32(ticks >> 32), uint32(ticks), uint32(len(p)), uint32(len(p))}, p)...)
	}
	return file
}

// halfPast returns every kind of file, with one miss each at half a second past testSecond.
func halfPast() [][]byte {
	return [][]byte{
		pcapFile(little, pcapMicro, linkRaw, 5e5, missOf("a", DefaultPort)),
		pcapngFile(big, 0x80|10, 512, missOf("b", DefaultPort)),
		pcapngFile(little, 12, 5e11, missOf("c", DefaultPort)),
		pcapFile(big, pcapNano, linkRaw, 5e8, missOf("d", DefaultPort)),
	}
}

func readCapture(r io.Reader) *heard {
	h := &heard{}
	h.err = NewReader(r, Options{}).Run(context.Background(), h.sink)
	return h
}

func TestJoinedFiles(t *testing.T) {
	joined := slices.Concat(halfPast()...)
	h := readCapture(iotest.OneByteReader(bytes.NewReader(joined)))
	if h.err != nil || h.String() != "read a miss; read b miss; read c miss; read d miss" {
		t.Errorf("%s: %v", h, h.err)
	}
	for c := newContainer(bytes.NewReader(joined), 16); c.next() == nil; {
		if c.record.time != testSecond*1e9+5e8 {
			t.Errorf("a packet is at %v", c.record.time.UTC())
		}
	}
	for i, file := range halfPast() {
		if !IsCapture(file[:12]) || IsCapture(file[1:]) {
			t.Errorf("IsCapture is wrong on file %d", i)
		}
	}
}

func TestOneOfManyCapturesTakesLittleMemoryAndStillReadsLargePackets(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	must(t, NewReader(bytes.NewReader(halfPast()[0]), Options{Among: 100}).Run(t.Context(), collector.Discard))
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 300<<10 {
		t.Errorf("a reader took %d KiB", (after.TotalAlloc-before.TotalAlloc)>>10)
	}
	large := overIPv4(tcpPacket(5000, DefaultPort, 1, 1, tcpACK, encode("SET b "+strings.Repeat("v", 60_000))))
	h, file := &heard{}, pcapFile(little, pcapMicro, linkRaw, 0, append(missOf("a", DefaultPort), large))
	if err := NewReader(bytes.NewReader(file), Options{Among: 100}).Run(t.Context(), h.sink); err != nil || h.String() != "read a miss; set b" {
		t.Errorf("%s: %v", h, err)
	}
}

func TestAllBeforeACutOrDamageIsDelivered(t *testing.T) {
	files := halfPast()
	for i, file := range [][]byte{
		slices.Concat(files[0], files[1][:5]),
		slices.Concat(files[0], files[1][:100]),
		slices.Concat(files[0], files[3][:50]),
		slices.Concat(files[0], make([]byte, 100)),
		slices.Concat(files[0], bytes.Repeat([]byte{0xff}, 100)),
		slices.Concat(files[0], files[2][:28], fields(little, []uint32{blockPacket, 1 << 30, 0})),
		slices.Concat(files[0], files[2][:28], ngBlock(little, blockPacket, []uint32{0, 0, 0, 1 << 31, 0})),
	} {
		if h := readCapture(bytes.NewReader(file)); !errors.Is(h.err, ErrCutOff) || h.String() != "read a miss" {
			t.Errorf("file %d: %s: %v", i, h, h.err)
		}
	}
}

func TestErrorsNameTheRemedy(t *testing.T) {
	web := slices.Repeat([][]byte{overIPv4(tcpPacket(50000, 443, 0, 0, tcpACK, "x"))}, 9)
	for want, file := range map[string][]byte{
		"link type 239 (NFLOG)":    pcapFile(little, pcapMicro, 239, 0, web),
		"has no packets":           pcapFile(little, pcapMicro, linkRaw, 0, nil),
		"port 443 (9 packets)":     pcapFile(little, pcapMicro, linkRaw, 0, web),
		"pass --capture.port 6380": pcapFile(little, pcapMicro, linkRaw, 0, append(missOf("a", 6380), web...)),
		"tcpdump -s 0":             append(pcapFile(little, pcapMicro, linkRaw, 0, nil), fields(little, []uint32{0, 0, 30, 60}, missOf("a", DefaultPort)[2][:30])...),
		"also, the capture is cut": halfPast()[0][:30],
	} {
		if err := readCapture(bytes.NewReader(file)).err; err == nil || errors.Is(err, ErrCutOff) || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestEventsFlowBeforeAPipeIsWaitedFor(t *testing.T) {
	h, before := &heard{}, ""
	quiet := readFunc(func([]byte) (int, error) { before = h.String(); return 0, io.EOF })
	err := NewReader(io.MultiReader(bytes.NewReader(halfPast()[0]), quiet), Options{}).Run(t.Context(), h.sink)
	if err != nil || before != "read a miss" {
		t.Errorf("%q: %v", before, err)
	}
}

func FuzzFile(f *testing.F) {
	for _, file := range halfPast() {
		f.Add(file)
	}
	f.Add(pcapFile(little, pcapMicro, linkEthernet, 0, [][]byte{
		overEthernet(overIPv6(ipRouting, append(words(ipTCP<<8, 0, 0, 0), missOf("a", DefaultPort)[2][24:]...)), etherVLAN, 1, etherIPv6),
	}))
	f.Fuzz(func(t *testing.T, file []byte) {
		events := 0
		err := NewReader(bytes.NewReader(file), Options{}).Run(t.Context(), func(b *collector.Batch) *collector.Batch {
			events += len(b.Events)
			b.Reset()
			return b
		})
		if !IsCapture(file) && (err == nil || events > 0) {
			t.Errorf("what is no capture gave %d events and the error %v", events, err)
		}
	})
}

// BenchmarkSegments times a packet's way from a file's bytes to a segment.
func BenchmarkSegments(b *testing.B) {
	packets := slices.Repeat(missOf("a", DefaultPort), 1000)
	for name, file := range map[string][]byte{"pcap": pcapFile(little, pcapMicro, linkRaw, 0, packets), "pcapng": pcapngFile(little, 9, 1, packets)} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			d := newDecoder([]uint16{DefaultPort})
			c := newContainer(readFunc(func(p []byte) (int, error) { return copy(p, file), nil }), maxRecord)
			for b.Loop() {
				if err := c.next(); err != nil || d.frame(c.record.tap.link, c.record.data, c.record.lost) != packetOnPort {
					b.Fatal("no segment:", err)
				}
			}
		})
	}
}
