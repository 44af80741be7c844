package mitigate

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/internal/testenv"
)

func TestAScriptWhoseReplyIsLostIsNotRepeated(t *testing.T) {
	t.Parallel()
	node := testenv.Cluster(t, 1)[0]
	var proxy *testenv.Proxy
	proxy = testenv.StartProxy(t, node.Addr(), func(line string) string {
		if line == ":4242\r\n" {
			proxy.Reset(node.Addr())
			return ""
		}
		return line
	})
	client := redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: []string{node.Addr()}, Protocol: 2, DisableRoutingPolicies: true, ReadTimeout: time.Second,
		Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, proxy.Addr())
		},
	})
	defer client.Close()
	err := store{client}.run(t.Context(), newScript(`return 4242 + redis.call('INCR', KEYS[1]) * 0`), []string{"runs"}).Err()
	if runs := node.Do("GET", "runs"); err == nil || runs != "1" {
		t.Errorf("it ran %s times, and gave %v", runs, err)
	}
}
