package resp_test

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/drover/drover/collector/resp"
)

func TestReadFrame(t *testing.T) {
	const after = "+next\r\n"
	for input, want := range map[string]string{
		"+OK\r\n":                              `+["OK"][2]`,
		"$-1\r\n":                              `$[""][0]`,
		"*-1\r\n":                              `*[][]`,
		"$4\r\na\r\nb\r\n":                     `$["a\r\nb"][4]`,
		"%1\r\n$1\r\nk\r\n*2\r\n:1\r\n_\r\n":   `%["k" "1" ""][1 1 0]`,
		"*4\r\n:1\r\n:2\r\n:3\r\n:4\r\n":       `*["1" "2" "3"][1 1 1]`,
		"*2\r\n$6\r\nabcdef\r\n+ghijkl\r\n":    `*["abcd" "gh"][6 6]`,
		"+" + strings.Repeat("x", 40) + "\r\n": `+["xxxx"][15]`,
		"*2\r\n:1\r\n+1.2 [0 a] \"GET\"\n":     `broken at "+1.2 [0 a] \"GET\""`,
		"*1\r\n$x\r\n":                         `broken at "$x\r"`,
		"$1\r\nab\r\n":                         `broken at ""`,
		fmt.Sprintf("$%d\r\n", resp.MaxBulk+1): `broken at "$536870913\r"`,
	} {
		for _, src := range []io.Reader{strings.NewReader(input + after), iotest.OneByteReader(strings.NewReader(input + after))} {
			in, frame := resp.NewBuffer(src, 16), resp.Frame{Limits: resp.Limits{Items: 3, ItemBytes: 4, Bytes: 6}}
			line, _ := in.Next()
			rest, ok := frame.Read(&in, line)
			got := fmt.Sprintf("%c%q%d", frame.Type, frame.Items, frame.Sizes)
			if !ok {
				got = fmt.Sprintf("broken at %q", rest)
			}
			first, _ := in.Peek()
			if left, _ := io.ReadAll(&in); got != want || first != after[0] || string(left) != after {
				t.Errorf("%q: got %s and then %q, want %s", input, got, left, want)
			}
		}
	}
}
