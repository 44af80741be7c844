package replay

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/internal/testenv"
)

const lastKey = "the:end"

// record starts MONITOR, and returns a function that gives its lines up to the write of lastKey.
func record(t *testing.T, addr string) (lines func() string) {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	in := bufio.NewScanner(conn)
	if _, err := fmt.Fprint(conn, "MONITOR\r\n"); err != nil || !in.Scan() {
		t.Fatal(err, in.Err())
	}
	return func() string {
		var text strings.Builder
		for !strings.Contains(in.Text(), lastKey) && in.Scan() {
			text.WriteString(in.Text()[1:] + "\n")
		}
		return text.String()
	}
}

func TestARealPrimaryAndItsReplica(t *testing.T) {
	leader := testenv.Redis(t, "--repl-diskless-sync-delay", "0")
	host, port, _ := net.SplitHostPort(leader.Addr())
	follower := testenv.Redis(t, "--replicaof", host, port)
	ctx, writes, reads := t.Context(), testenv.Client(t, leader.Addr()), testenv.Client(t, follower.Addr())
	// The first value may come with the snapshot, up to a second before the stream of writes begins.
	for _, value := range []string{"1", "2"} {
		writes.Set(ctx, "ready", value, 0)
		testenv.Eventually(t, time.Minute, "the replica to follow", func() bool { return reads.Get(ctx, "ready").Val() == value })
	}

	ofLeader, ofFollower := record(t, leader.Addr()), record(t, follower.Addr())
	const keys = 50
	for i := range keys {
		key := fmt.Sprint("item:", i)
		reads.Get(ctx, key)
		writes.Eval(ctx, "redis.call('HSET', KEYS[1], 'field', 'value')", []string{"hash:" + key})
		writes.Set(ctx, key, "value", time.Millisecond) // last, as a copy that is already overdue shows no replica
	}
	testenv.Eventually(t, time.Minute, "the keys to expire", func() bool { return writes.DBSize(ctx).Val() == keys+1 })
	writes.Set(ctx, lastKey, "value", 0)

	got := replay(t, save(t, ofFollower(), ofLeader())...)
	for op, want := range map[collector.Op]int{collector.OpRead: keys, collector.OpSet: keys + 1, collector.OpAdd: keys, collector.OpDelete: 0} {
		if got.count(op) != want {
			t.Errorf("%d events of the operation %d, want %d", got.count(op), op, want)
		}
	}
	if !strings.Contains(got.log, "a file is of a replica") {
		t.Errorf("the log is %q", got.log)
	}
}
