package command

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/drover/drover/collector"
)

const (
	// HeadLen is how much of a value NeedsWhole wants to see.
	HeadLen = 16

	maxEnvelope = 256 // no library's null marker is longer
	maxWord     = 24
)

// Classifier tells null markers and flags from data.
type Classifier struct {
	markers []string
	longest int
	// shapes is shared with the copies of c.
	shapes *shapes
}

// NewClassifier returns a classifier that also takes the given values for null markers.
func NewClassifier(nullMarkers []string) Classifier {
	c := Classifier{markers: slices.Clone(nullMarkers), longest: maxEnvelope, shapes: new(shapes)}
	for _, m := range nullMarkers {
		c.longest = max(c.longest, len(m))
	}
	return c
}

// NeedsWhole reports whether a value of about size bytes that starts with head may be anything
// but data. Head holds at least HeadLen bytes.
func (c *Classifier) NeedsWhole(head []byte, size int) bool {
	if size > 2*c.longest {
		return false
	}
	for _, m := range c.markers {
		if len(m) >= HeadLen && m[:HeadLen] == string(head[:HeadLen]) {
			return true
		}
	}
	return c.shapes.looksAt(size) || head[0] != '{' && head[0] != '[' || isJSONEnvelope(head)
}

// Classify returns the class of a value. One that is cut short is data.
func (c *Classifier) Classify(value Arg) collector.Class {
	v := value.Text
	if len(v) != value.Size || len(v) > c.longest {
		return collector.ClassData
	}
	for _, m := range c.markers {
		if m == string(v) {
			return collector.ClassNull
		}
	}
	if len(v) == 0 || isSerializedNull(v) {
		return collector.ClassNull
	}
	return classOfWord(v)
}

// classOfWord knows what people write by hand, in any case and with any decoration: __NULL__,
// <nil>, "not found".
func classOfWord(v []byte) collector.Class {
	if len(v) > maxWord {
		return collector.ClassData
	}
	var buf [maxWord]byte
	word := buf[:0]
	for _, c := range v {
		switch c {
		case '_', '-', ' ', '"', '\'', '<', '>', '(', ')', '$', '@', '#', '*', '!', '~', ':', '%':
		default:
			if c-'A' < 26 {
				c |= 0x20
			}
			word = append(word, c)
		}
	}
	switch string(word) {
	case "null", "nil", "none", "undefined", "empty", "missing", "absent", "tombstone", "notfound",
		"notexist", "notexists", "doesnotexist", "nonexistent", "nodata", "novalue", "noresult",
		"nullvalue", "nullobject", "nullmarker", "nullplaceholder", "cachenull", "cachednull", "cachemiss":
		return collector.ClassNull
	case "1", "0", "true", "false", "yes", "no":
		if len(word) == len(v) {
			return collector.ClassFlag
		}
	}
	return collector.ClassData
}

func isJSONEnvelope(v []byte) bool {
	return hasPrefix(v, `{"value":null`) || hasPrefix(v, `{"ct":`) ||
		hasPrefix(v, `{"@class":"org.`) || hasPrefix(v, `["org.`)
}

const (
	marshalNil = "\x04\x080"
	railsEntry = "\x04\x08o: ActiveSupport::Cache::Entry"
	igbinary   = "\x00\x00\x00\x02"
)

// isSerializedNull knows how cache libraries and their serializers write "nothing".
func isSerializedNull(v []byte) bool {
	switch string(v) {
	case "*", "N;", "\xc0", "\xc0\x00", marshalNil, igbinary + "\x00": // go-zero, PHP, msgpack
		return true
	}
	switch v[0] {
	case '!': // Flask-Caching
		return isPickledNone(v[1:])
	case 0x80, 'N':
		return isPickledNone(v)
	case '{', '[':
		return isJSONEnvelope(v) && (isKeyvNull(v) || isDogpileNull(v) || isJavaNull(v))
	case 0x04:
		return hasPrefix(v, railsEntry) && len(v) > len(railsEntry) && hasPrefix(v[len(railsEntry)+1:], ":\x0b@value0")
	case 0x00:
		return isRails7Null(v) || isSymfonyNull(v) || isJavaNull(v)
	case 'a', 'O':
		return isSymfonyNull(v)
	}
	return (v[0] < ' ' || v[0] > '~') && isJavaNull(v)
}

func isPickledNone(v []byte) bool {
	if len(v) == 4 && v[0] == 0x80 {
		v = v[2:] // the protocol number
	}
	return string(v) == "N."
}

func isKeyvNull(v []byte) bool {
	return string(v) == `{"value":null}` || hasPrefix(v, `{"value":null,"expires":`)
}

func isDogpileNull(v []byte) bool {
	_, payload, _ := bytes.Cut(v, []byte("}|"))
	return hasPrefix(v, `{"ct":`) && (isPickledNone(payload) || string(payload) == "null")
}

// isJavaNull finds Spring's or Redisson's NullValue as the outermost class, whatever the codec.
// Kryo alters the last letter of a name.
func isJavaNull(v []byte) bool {
	at := bytes.Index(v[:min(len(v), HeadLen)], []byte("org."))
	return at >= 0 && (hasPrefix(v[at:], "org.springframework.cache.support.NullValu") ||
		hasPrefix(v[at:], "org.redisson.spring.cache.NullValu"))
}

func isRails7Null(v []byte) bool {
	// 7.0 marshals [value, expiry, version] without its trailing nils.
	if hasPrefix(v, "\x00\x04\x08[") {
		return len(v) == 5 && v[4] == 0 || len(v) > 5 && v[5] == '0'
	}
	// 7.1 writes a signature, a type, an expiry, the version's length (-1 for none), the version and the value.
	const header = 15
	if !hasPrefix(v, "\x00\x11\x01") || len(v) < header {
		return false
	}
	version := max(0, int(int32(binary.LittleEndian.Uint32(v[header-4:]))))
	value := v[header+min(version, len(v)-header):]
	return string(value) == marshalNil || string(value) == "\xcc\x80\xc0"
}

// isSymfonyNull finds an array of one null, whose key is the packed expiry.
func isSymfonyNull(v []byte) bool {
	const packed, text, expiry = igbinary + "\x14\x01\x11\x0a\x9d", "a:1:{s:10:\"\x9d", 8
	return hasPrefix(v, packed) && string(v[min(len(packed)+expiry, len(v)):]) == "_\x00" ||
		hasPrefix(v, text) && string(v[min(len(text)+expiry, len(v)):]) == `_";N;}` ||
		hasPrefix(v, "O:1:\"\xa9\":1:{") && bytes.HasSuffix(v, []byte(";N;}"))
}

func hasPrefix(v []byte, prefix string) bool {
	return len(v) >= len(prefix) && string(v[:len(prefix)]) == prefix
}
