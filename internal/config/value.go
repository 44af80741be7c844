package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

const (
	maxNumber   = 1_000_000_000
	maxDuration = 30 * time.Second // the detector remembers a minute
)

// value is a YAML node that knows where it stands. The library's own decoding names Go types in
// its errors, and cannot give the line of a value that is out of range.
type value struct {
	node       *yaml.Node
	file, path string
}

// reader stores a value, or says what is wrong with it.
type reader func(value) error

type field struct {
	name string
	read reader
}

func (v value) child(path string, node *yaml.Node) value {
	return value{node: cmp.Or(node.Alias, node), file: v.file, path: path}
}

func (v value) isNull() bool { return v.node.ShortTag() == "!!null" }

func (v value) errorf(format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", v.file, v.node.Line, fmt.Sprintf(format, args...))
}

func (v value) where() string { return cmp.Or(v.path, "the file") }

func (v value) mustBe(what string) error { return v.errorf("%s must be %s", v.where(), what) }

// mapping reads the fields in the order given, whatever their order in the file.
func (v value) mapping(fields ...field) error {
	if v.isNull() {
		return nil
	}
	var names []string
	for _, f := range fields {
		names = append(names, f.name)
	}
	valid := strings.Join(names, ", ")
	if v.node.Kind != yaml.MappingNode {
		return v.mustBe("a mapping with the fields " + valid)
	}
	keys := map[string]bool{}
	for pair := range slices.Chunk(v.node.Content, 2) {
		key := v.child(v.path, pair[0])
		switch name := key.node.Value; {
		case keys[name]:
			return key.errorf("%q appears twice in %s; keep one", name, v.where())
		case !slices.Contains(names, name) && key.node.ShortTag() != "!!merge":
			return key.errorf("unknown field %q in %s; the valid fields are %s", name, v.where(), valid)
		}
		keys[key.node.Value] = true
	}
	var nodes map[string]yaml.Node // decoding applies merge keys
	if err := v.node.Decode(&nodes); err != nil {
		return v.errorf("%v", err)
	}
	for name, node := range nodes {
		if !slices.Contains(names, name) {
			return v.child(v.path, &node).errorf("unknown field %q merged into %s; the valid fields are %s", name, v.where(), valid)
		}
	}
	for _, f := range fields {
		if node, ok := nodes[f.name]; ok {
			if err := f.read(v.child(strings.TrimPrefix(v.path+"."+f.name, "."), &node)); err != nil {
				return err
			}
		}
	}
	return nil
}

func mapping(fields ...field) reader { return func(v value) error { return v.mapping(fields...) } }

func list(item reader) reader {
	return func(v value) error {
		if !v.isNull() && v.node.Kind != yaml.SequenceNode {
			return v.mustBe(`a list, with "- " before each item`)
		}
		for n, node := range v.node.Content {
			if err := item(v.child(fmt.Sprintf("%s[%d]", v.path, n), node)); err != nil {
				return err
			}
		}
		return nil
	}
}

// text takes a scalar as it is written, so that null, 0 and false are markers like any other.
func text(to *string) reader {
	return func(v value) error {
		if v.node.Kind != yaml.ScalarNode {
			return v.mustBe("text; put it in quotes")
		}
		if v.node.ShortTag() == "!!binary" {
			if v.node.Decode(to) != nil {
				return v.mustBe("base64 after !!binary")
			}
			return nil
		}
		*to = v.node.Value
		return nil
	}
}

func (v value) number() (float64, bool) {
	f, err := strconv.ParseFloat(strings.ReplaceAll(v.node.Value, "_", ""), 64)
	return f, err == nil && f <= maxNumber
}

func rate(to *float64) reader { return amount(to, "a number a second") }

func amount(to *float64, what string) reader {
	return func(v value) error {
		f, ok := v.number()
		if !ok || f < 1 {
			return v.mustBe(what + " from 1 to 1000000000, with no unit")
		}
		*to = f
		return nil
	}
}

func count(to *int, least int) reader {
	return func(v value) error {
		f, ok := v.number()
		if !ok || f < float64(least) || f != float64(int(f)) {
			return v.mustBe(fmt.Sprintf("a whole number from %d to %d", least, maxNumber))
		}
		*to = int(f)
		return nil
	}
}

func duration(to *time.Duration) reader {
	return func(v value) error {
		d, err := time.ParseDuration(v.node.Value)
		if err != nil || d <= 0 || d > maxDuration {
			return v.mustBe("a duration with a unit, such as 2s, above 0 and at most 30s")
		}
		*to = d
		return nil
	}
}
