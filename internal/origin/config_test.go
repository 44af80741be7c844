package origin

import (
	"net/url"
	"path"
	"path/filepath"
	"testing"
)

func web(address string, headers ...Header) Config {
	return Config{HTTP: &HTTP{URL: address, Headers: headers}}
}

func queried(query string) Config { return Config{SQL: &SQL{DSNEnv: "DROVER_TEST_DSN", Query: query}} }

func TestCheckRefuses(t *testing.T) {
	const good = "http://shop.test/{id}"
	for _, c := range []struct {
		config Config
		want   string
	}{
		{Config{}, "exactly one"},
		{Config{HTTP: &HTTP{}, SQL: &SQL{}}, "exactly one"},
		{Config{HTTP: &HTTP{}, Timeout: -1}, "timeout"},
		{Config{HTTP: &HTTP{}, MaxBytes: 1 << 40}, "size"},
		{Config{HTTP: &HTTP{}, Rate: -1}, "rate"},
		{web("{id}://shop.test/"), "start with"},
		{web("http://{id}/"), "host"},
		{web("http://shop.test{id}"), "host"},
		{web("http://shop.test:{id}/"), "host"},
		{web("http://u:" + secret + "{id}@shop.test/"), "host"},
		{web("http:///{id}"), "host"},
		{web("http://shop.test/?a=1&{id}=1"), "must be a value"},
		{web("http://shop.test/{sku}"), "{sku}"},
		{web("http://shop.test/all"), "does not use {id}"},
		{web("http://shop.test/#{id}"), "not valid"},
		{web("http://shop.test/%2{id}"), "not valid"},
		{web("http://shop.test/?a=%{id}"), "not valid"},
		{web("http://u:" + secret + "@shop.test:port/{id}"), "not valid"},
		{web(good, Header{Name: "Token: " + secret, Value: "x"}), "no valid name"},
		{web(good, Header{Name: "A", Value: secret, Env: "B"}), "exactly one"},
		{web(good, Header{Name: "A", Value: secret + "\nB: 1"}), "one line"},
		{web(good, Header{Name: "A", Env: "Bearer " + secret}), "name of a variable"},
		{Config{SQL: &SQL{Query: "SELECT $1"}}, "dsn_env"},
		{Config{SQL: &SQL{DSNEnv: "postgres://u:" + secret + "@db.test"}}, "name of a variable"},
		{queried("DELETE FROM t WHERE id = $1"), "one SELECT"},
		{queried("SELECT $1; SELECT 2"), "one SELECT"},
		{queried("SELECT v FROM t WHERE id = '{id}'"), "0 parameters"},
		{queried("SELECT v FROM t WHERE id = '?'"), "0 parameters"},
		{queried("SELECT $1, $2"), "2 parameters"},
	} {
		wantError(t, c.config.Check(idOnly), c.want)
	}
}

func TestOnlyNewReadsSecrets(t *testing.T) {
	t.Setenv("DROVER_TEST_DSN", "")
	for want, c := range map[string]Config{
		"DROVER_TEST_DSN is empty": queried("/* a; b */ SELECT v ? 'a;' FROM t WHERE $1 IN (a, b) OR c = $1;\n"),
		"absent":                   web("HTTPS://shop.test?id={id}", Header{Name: "A", File: filepath.Join(t.TempDir(), "absent")}),
	} {
		if err := c.Check(idOnly); err != nil {
			t.Error(err)
		}
		_, err := New(c, idOnly)
		wantError(t, err, want)
	}
	for _, dsn := range []string{"postgres://u:" + secret + "@db.test:x/", "mysql://u:" + secret + "%@db.test/", "oracle://u:" + secret + "@db.test/a", secret} {
		t.Setenv("DROVER_TEST_DSN", dsn)
		_, err := New(queried("SELECT ?"), idOnly)
		wantError(t, err, "connection string is not valid")
	}
}

func FuzzCapturesStayInPlace(f *testing.F) {
	for _, id := range []string{"42", "..", "a/b", "a?b=1#c", "a&b=1", "%2e%2e", "a b+c", "@other.test", "\xff", "é", "{id}"} {
		f.Add(id, id)
	}
	template, err := parseURL("http://shop.test/a/{p}/b?q={q}&fixed=1", []string{"p", "q"})
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, p, q string) {
		if template.admit([]string{p, q}) != nil {
			p = "safe"
		}
		u, err := url.Parse(template.expand([]string{p, q}))
		if err != nil {
			t.Fatal(err)
		}
		if u.Host != "shop.test" || path.Clean(u.Path) != "/a/"+p+"/b" || path.Dir(path.Dir(u.Path)) != "/a" || len(u.Query()) != 2 || u.Query().Get("q") != q {
			t.Errorf("%q and %q give %s", p, q, u)
		}
	})
}
