package live

import (
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/internal/testenv"
)

const clusterNodesText = `a1 10.0.0.1:6379@16379,one.example master - 0 0 1 connected 0-99 200
b2 fd00::2:6379@16379,,shard-id=x slave,fail a1 0 0 1 disconnected
c3 :6379@16379 myself,master - 0 0 2 connected [5-<-a1]
d4 :0@0 master,noaddr - 0 0 3 disconnected
e5 10.0.0.5:6379@16379 handshake - 0 0 0 connected
`

func TestParseClusterNodes(t *testing.T) {
	want := []listed{
		{name: "10.0.0.1:6379", id: "a1", slots: "0-99", allSlots: "0-99 200"},
		{name: "[fd00::2]:6379", id: "b2", primary: "10.0.0.1:6379"},
		{name: "seed:6379", id: "c3", myself: true},
	}
	if got := parseClusterNodes(clusterNodesText, "seed:6379", false); !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
	if got := parseClusterNodes(clusterNodesText, "seed:6379", true); got[0].primary != "one.example:6379" {
		t.Errorf("by hostname, got %+v", got)
	}
}

func FuzzParseClusterNodes(f *testing.F) {
	f.Add(clusterNodesText)
	f.Fuzz(func(t *testing.T, text string) {
		for _, n := range parseClusterNodes(text, "seed:6379", true) {
			if n.name == "" {
				t.Errorf("a node without a name: %+v", n)
			}
		}
	})
}

func TestFoundNodesInheritTheLogin(t *testing.T) {
	tlsByFlag := func(o *redis.Options) error {
		o.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12}
		return nil
	}
	for _, c := range []struct {
		seed, mode string
		login      func(*redis.Options) error
		want       string
	}{
		{"redis://u:p%2F@cache:1", "cluster", tlsByFlag, "u p/ plain"},
		{"rediss://u:p@cache:1", "cluster", nil, "u p cache"},
		{"rediss://10.0.0.1:1", "cluster", nil, "  10.0.0.2"},
		{"cache:1", "cluster", tlsByFlag, "  cache"},
		{"unix://u:p@/run/redis.sock", "cluster", nil, "u p plain"},
		{"redis://:p@cache:1?master_name=m", "sentinel", nil, " p plain"},
		{"redis://:p@cache:1?username=n&password=q", "sentinel", nil, "n q plain"},
		{"redis://cache:1?username=n", "sentinel", Credentials{Password: "q"}.Login, "n q plain"},
	} {
		opts := Options{Login: c.login}
		s, err := parseSeed(c.seed, opts)
		if err != nil {
			t.Fatal(err)
		}
		s.mode = c.mode
		source, err := s.sourceFor("10.0.0.2:2", opts)
		if err != nil {
			t.Fatal(err)
		}
		server, _ := source.connectOptions()
		checked := "plain"
		if server.TLSConfig != nil {
			checked = server.TLSConfig.ServerName
		}
		if got := fmt.Sprint(server.Username, " ", server.Password, " ", checked); got != c.want || server.Addr != "10.0.0.2:2" {
			t.Errorf("%s: got %q at %s, want %q", c.seed, got, server.Addr, c.want)
		}
	}
}

func TestDiscover(t *testing.T) {
	t.Parallel()
	first, second := testenv.ClusterNode(t), testenv.ClusterNode(t)
	first.Meet(second)
	// Resharding can scatter the slots, which makes for a long list of nodes.
	scattered := []any{"CLUSTER", "ADDSLOTS"}
	for slot := 0; slot < 16384; slot += 2 {
		scattered = append(scattered, slot)
	}
	first.Do(scattered...)
	alone, dead, sentinel := testenv.Standalone(t), testenv.Standalone(t), testenv.Sentinel(t)
	sentinel.Monitor("cache", alone)
	dead.Stop()

	sources, err := Discover(t.Context(), []string{
		first.Addr(), alone.Addr(), strings.Replace(alone.Addr(), "127.0.0.1", "localhost", 1), sentinel.Addr(), dead.Addr(),
	}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, source := range sources {
		got = append(got, source.Name())
	}
	want := []string{first.Addr(), second.Addr(), alone.Addr(), dead.Addr()}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("got %v, want %v", got, want)
	}

	_, err = Discover(t.Context(), []string{"redis://" + sentinel.Addr() + "?master_name=cash"}, Options{})
	if err == nil || !strings.Contains(err.Error(), `"cache"`) {
		t.Errorf("the error should name the masters: %v", err)
	}
}
