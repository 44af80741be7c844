package command

import (
	"math"
	"time"

	"github.com/drover/drover/collector"
)

// maxTTL stands for any longer TTL, so that a deadline always fits in a collector.Time.
const maxTTL = 100 * 365 * 24 * time.Hour

// ttlForm is one of the four ways to write a TTL.
type ttlForm struct {
	unit     time.Duration
	absolute bool
}

// remaining gives the time from now until the key expires. It is not ok if Redis would refuse n.
func (f ttlForm) remaining(n int64, now collector.Time) (ttl time.Duration, ok bool) {
	if f.unit == time.Second && (n > math.MaxInt64/1000 || n < math.MinInt64/1000) {
		return 0, false
	}
	switch {
	case n <= 0:
		return 0, true
	case n > math.MaxInt64/int64(f.unit):
		return maxTTL, true
	}
	ttl = time.Duration(n) * f.unit
	if f.absolute {
		ttl -= time.Duration(now)
	}
	return min(ttl, maxTTL), true
}

// positive is remaining for SET and its kin, which refuse a number below 1.
func (f ttlForm) positive(a Arg, now collector.Time) (ttl time.Duration, ok bool) {
	n, ok := a.integer()
	if !ok || n <= 0 {
		return 0, false
	}
	return f.remaining(n, now)
}

// options are the trailing arguments of SET, GETEX, MSETEX and EXPIRE.
type options struct {
	flags   collector.Flags
	ttl     time.Duration
	hasTTL  bool
	persist bool
}

// lapsed reports whether the TTL is already over, which deletes the key.
func (o options) lapsed() bool { return o.hasTTL && o.ttl <= 0 }

// parseOptions is not ok if Redis would refuse args.
func parseOptions(args []Arg, now collector.Time) (o options, ok bool) {
	for i := 0; i < len(args); i++ {
		switch a := args[i]; {
		case a.is("ex"), a.is("px"), a.is("exat"), a.is("pxat"):
			form := ttlForm{time.Second, a.Size == len("exat")}
			if a.Text[0]|0x20 == 'p' {
				form.unit = time.Millisecond
			}
			if i++; i == len(args) {
				return o, false
			}
			if o.ttl, o.hasTTL = form.positive(args[i], now); !o.hasTTL {
				return o, false
			}
		case a.is("nx"):
			o.flags |= collector.IfAbsent
		case a.is("xx"):
			o.flags |= collector.IfPresent
		case a.is("gt"):
			o.flags |= collector.IfLonger
		case a.is("lt"):
			o.flags |= collector.IfShorter
		case a.is("get"):
			o.flags |= collector.ReturnsOld
		case a.is("keepttl"):
			o.flags |= collector.KeepTTL
		case a.is("persist"):
			o.persist = true
		case a.is("ifeq"), a.is("ifdeq"):
			o.flags |= collector.IfPresent
			i++
		case a.is("ifne"), a.is("ifdne"):
			i++
		default:
			return o, false
		}
	}
	const compare = collector.IfLonger | collector.IfShorter
	conflict := o.flags&collector.IfAbsent != 0 && o.flags&(collector.IfPresent|compare) != 0 ||
		o.flags&compare == compare || o.hasTTL && (o.persist || o.flags&collector.KeepTTL != 0)
	return o, !conflict
}

// is compares a with a lower-case word, ignoring case.
func (a Arg) is(word string) bool {
	if len(a.Text) != len(word) || a.Size != len(word) {
		return false
	}
	for i, c := range a.Text {
		if c|0x20 != word[i] {
			return false
		}
	}
	return true
}

// integer reads a number as strictly as Redis does: no plus sign and no leading zero.
// Unlike strconv, it does not allocate when it fails.
func (a Arg) integer() (n int64, ok bool) {
	digits, sign := a.Text, int64(1)
	if len(digits) > 1 && digits[0] == '-' {
		digits, sign = digits[1:], -1
	}
	if len(digits) == 0 || len(digits) > 19 || digits[0] == '0' && a.Size > 1 {
		return 0, false
	}
	var u uint64
	for _, c := range digits {
		if c-'0' > 9 {
			return 0, false
		}
		u = u*10 + uint64(c-'0')
	}
	return sign * int64(u), u <= math.MaxInt64
}

// find returns the position of word in args, or -1.
func find(args []Arg, word string) int {
	for i, a := range args {
		if a.is(word) {
			return i
		}
	}
	return -1
}
