package config

import (
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/drover/drover/internal/origin"
)

// readOrigin reads no secret: variables and files are only named here.
func (r *ruleReader) readOrigin(v value) error {
	o, maxBytes := &origin.Config{}, 0
	at := v // where a fault that Check finds is reported
	err := v.mapping(
		field{"http", func(v value) error {
			o.HTTP, at = &origin.HTTP{}, v
			if v.node.Kind == yaml.ScalarNode {
				return text(&o.HTTP.URL)(v)
			}
			return v.mapping(field{"url", text(&o.HTTP.URL)}, field{"headers", headers(&o.HTTP.Headers)})
		}},
		field{"sql", func(v value) error {
			o.SQL, at = &origin.SQL{}, v
			return v.mapping(field{"dsn_env", text(&o.SQL.DSNEnv)}, field{"dsn_file", text(&o.SQL.DSNFile)},
				field{"query", text(&o.SQL.Query)}, field{"allow_replica", boolean(&o.SQL.AllowReplica)})
		}},
		field{"timeout", span(&o.Timeout, time.Millisecond)}, field{"max_bytes", count(&maxBytes, 1)}, field{"rate", rate(&o.Rate)},
	)
	if err != nil {
		return err
	}
	o.MaxBytes = int64(maxBytes)
	if err := o.Check(r.Match.Names()); err != nil {
		return at.errorf("%s: %v", v.path, err)
	}
	r.Origin = o
	return nil
}

func headers(to *[]origin.Header) reader {
	return func(v value) error {
		var nodes map[string]yaml.Node // decoding applies merge keys
		if v.node.Decode(&nodes) != nil {
			return v.mustBe("a mapping of names, each once, to values, such as {Authorization: {env: SHOP_TOKEN}}")
		}
		for name, node := range nodes {
			*to = append(*to, origin.Header{Name: name})
			if err := header(&(*to)[len(*to)-1], v.child(v.path+"."+name, &node)); err != nil {
				return err
			}
		}
		slices.SortFunc(*to, func(a, b origin.Header) int { return strings.Compare(a.Name, b.Name) })
		return nil
	}
}

func header(h *origin.Header, v value) error {
	read := mapping(field{"env", text(&h.Env)}, field{"file", text(&h.File)})
	if v.node.Kind == yaml.ScalarNode {
		read = text(&h.Value)
	}
	if err := read(v); err != nil {
		return err
	}
	if h.Value == "" && (h.Env == "") == (h.File == "") {
		return v.mustBe("text, {env: VARIABLE} or {file: PATH}")
	}
	return nil
}

func boolean(to *bool) reader {
	return func(v value) error {
		if v.isNull() || v.node.Decode(to) != nil {
			return v.mustBe("true or false")
		}
		return nil
	}
}
