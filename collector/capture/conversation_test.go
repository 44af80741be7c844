package capture

import (
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/testenv"
)

// A real server gives the replies, to all requests at once and in both protocols.
func TestPairingWithARealServer(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	long := strings.Repeat("v", 3000)
	for _, c := range []struct{ name, requests, want string }{
		{"strings", encode("GET a; SET a " + long + "; GET a; MGET a b; SET n NULL; GETDEL n"),
			"read a miss; set a; read a hit 3000B; read a hit 3000B; read b miss; set n null; read n hit 4B; delete n"},
		{"conditions", encode("SET a x NX; SET a y NX; SETNX a z; SET b x XX; SET a y NX GET; EXPIRE b 5"),
			"set a miss; set a hit refused; set a hit refused; set b refused; set a hit refused; expire b refused"},
		{"a refusal for one of several keys", encode("MSETNX a x b x; MSETNX b x c x"), "set a miss; set b miss; set b refused; set c refused"},
		{"hashes", encode("HGETALL h; HSET h f xy; HGET h f; HGET h g; HMGET h f g; HMGET h g; HGETALL h"),
			"read h miss; add h; read h hit 2B; read h miss field; read h hit 2B field; read h miss field; read h hit 3B"},
		{"facts", encode("SET a x; EXISTS a; EXISTS b; EXISTS a b; TTL a; TTL b; TYPE b; LRANGE l 0 -1; LRANGE l 5 6; HSCAN h 0"),
			"set a; probe a hit; probe b miss; probe a; probe b; inspect a hit; inspect b miss; inspect b miss; read l miss; read l; read h 1B"},
		{"a common value", encode("SET list1 []; SET list2 []; SET list3 []; SET list4 []"), "set list1; set list2; set list3; set list4 common"},
		{"errors", encode("SET a x; HGET a f; AUTH hunter2; NOSUCH a; GET b"), "set a; read a failed; read b miss"},
		{"transaction", encode("MULTI; SET a x; MGET a b; SELECT 2; GET a; EXEC; GET c"),
			"set a; read a hit 1B; read b miss; read a miss db2; read c miss db2"},
		{"dropped transactions", encode("MULTI; SELECT 3; SET a x; DISCARD; WATCH w; SET w x; MULTI; DEL w; EXEC; MULTI; DEL w; GET; EXEC; GET w"),
			"set w; read w hit 1B"},
		{"select", encode("SELECT 1; SET a x; SELECT 99; GET a; RESET; GET a"), "set a db1; read a hit db1 1B; read a miss"},
		{"replies off", encode("CLIENT REPLY OFF; SET a x; CLIENT REPLY SKIP; CLIENT REPLY ON; GET b; client reply skip; GET b; GET a"),
			"set a; read b miss; read b; read a hit 1B"},
		{"inline", "SET \"a\\x20b\" 'it\\'s'\r\n\r\nget 'a b'\nPING\r\nGET c\r\n", "set a b; read a b hit 4B; read c miss"},
		{"scripts", encode("EVAL return{1,{2,3}} 1 k secret; EVALSHA 0123 1 j; GET k"), "update k script; read k miss"},
		{"pushes", encode("HELLO 3; CLIENT TRACKING ON; SUBSCRIBE x y; GET a; SET a x; PUBLISH x m; UNSUBSCRIBE; GET a"),
			"read a miss; set a; read a hit 1B"},
		{"drover's own", encode("pTtL a; sEt a x; gEt a; GET b"), "set a; read b miss"},
	} {
		for _, hello := range []string{"", encode("HELLO 3")} {
			requests := encode("FLUSHALL") + hello + c.requests + encode("QUIT")
			replies := ask(t, server.Addr(), requests)
			for _, size := range []int{1, 7, 1448, 1 << 16} {
				talk := newTalk(true)
				talk.send(toServer, requests, size)
				talk.send(toClient, replies, size)
				if h := hear(t, talk.segments); h.String() != "flush ; "+c.want || h.unparsed+h.dropped > 0 {
					t.Fatalf("%s, after %q, in segments of %d:\n got %s\nwant flush ; %s\n%+v", c.name, hello, size, h, c.want, *h)
				}
			}
		}
	}
}

func ask(t *testing.T, addr, requests string) string {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	_, _ = io.WriteString(conn, requests)
	replies, err := io.ReadAll(conn)
	if err != nil {
		t.Fatal(err)
	}
	return string(replies)
}

const null = "$-1\r\n"

func TestConversations(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name      string
		handshake bool
		play      func(*talk)
		want      string
	}{
		{"a redirected command counts where it runs", true, func(c *talk) {
			c.exchange(encode("GET a; GET b; GET c"), "-MOVED 15495 10.0.0.2:6379\r\n-ASK 3300 10.0.0.2:6379\r\n"+null)
		}, "read c miss"},
		{"attributes", true, func(c *talk) {
			c.exchange(encode("MGET a b"), "|1\r\n+k\r\n%1\r\n+a\r\n,0.1\r\n*2\r\n|1\r\n+ttl\r\n:5\r\n_\r\n"+bulk("x"))
		}, "read a miss; read b hit 1B"},
		{"a subscriber's messages are no replies", true, func(c *talk) {
			c.exchange(encode("SUBSCRIBE x"), "*3\r\n"+bulk("subscribe")+bulk("x")+":1\r\n")
			c.exchange(encode("PING"), encode("pong x; message x y"))
			c.exchange(encode("RESET"), encode("message x y")+"+RESET\r\n")
			c.pause(time.Second)
			c.exchange(encode("HGETALL h"), "*0\r\n")
			c.pause(time.Second)
			c.exchange(encode("GET a"), null)
		}, "read h miss; read a miss"},
		{"a blocked command keeps its place", true, func(c *talk) {
			c.exchange(encode("BLPOP q 0; GET a"), "")
			c.pause(time.Minute)
			c.exchange(encode("GET b"), "*-1\r\n"+null+bulk("x"))
		}, "update q; read a; read b hit 1B"},
		{"newer commands that can be refused", true, func(c *talk) {
			c.exchange(encode("MSETEX 2 a x b x NX EX 5; MSETEX 1 c x NX; HSETEX h FNX FIELDS 1 f x"), ":0\r\n:1\r\n:0\r\n")
			c.exchange(encode("DELEX a IFEQ y; DELEX a IFEQ x; DELEX a; DELIFEQ b y"), ":0\r\n:1\r\n:0\r\n:0\r\n")
		}, "set a refused; set b refused; set c miss; add h refused; " +
			"inspect a; delete a refused; inspect a hit; delete a; delete a miss; delete b refused"},
		{"a replica is skipped", true, func(c *talk) {
			c.exchange(encode("PSYNC ? -1"), "+FULLRESYNC 0 0\r\n$5\r\nREDIS"+encode("SET a x"))
			c.exchange(encode("REPLCONF ACK 5; GET a"), encode("DEL a"))
		}, ""},
		{"a client that is refused MONITOR is still followed", true, func(c *talk) {
			c.exchange(encode("MONITOR"), "-NOPERM no\r\n")
			c.exchange(encode("SET a x"), "+OK\r\n")
		}, "set a"},
		{"a reply from before the capture", false, func(c *talk) {
			c.exchange(encode("GET b"), null)
			c.exchange("", bulk("x"))
			c.exchange(encode("GET c"), null)
			c.pause(time.Second)
			c.exchange(encode("GET d"), bulk("x"))
		}, "read b; read c miss; read d hit 1B"},
		{"one round proves nothing", false, func(c *talk) { c.exchange(encode("GET b"), null) }, "read b"},
		{"a start within a value that looks like commands", false, func(c *talk) {
			c.exchange("xx\r\n"+encode("GET secret; GET secret")+"\r\n"+encode("GET a"), "+OK\r\n"+null)
		}, "read a"},
		{"a start within a value that looks like typing", false, func(c *talk) {
			c.exchange("get secret\r\n", "+OK\r\n")
			c.exchange("get a\r\n", null)
		}, "read a"},
		{"a silence before the first request proves nothing", false, func(c *talk) {
			c.add(toServer, "")
			c.pause(time.Second)
			c.exchange(encode("GET b"), null)
			c.exchange("", bulk("x"))
		}, "read b"},
		{"a start within a transaction", false, func(c *talk) {
			c.exchange(encode("GET b"), "+QUEUED\r\n")
			c.exchange(encode("EXEC"), "*2\r\n"+null+bulk("x"))
		}, "read b"},
		{"bytes lost within values", true, func(c *talk) {
			c.exchange(encode("SET a "+strings.Repeat("v", 5000)+"; GET a; GET b"), "+OK\r\n"+bulk(strings.Repeat("v", 5000))+null)
			c.segments = append(append(c.segments[:3], c.segments[4:7]...), c.segments[8:]...)
		}, "set a; read a hit 5000B; read b miss"},
		{"the same ports again", true, func(c *talk) {
			c.exchange(encode("SELECT 1; GET a"), "+OK\r\n"+null)
			again := newTalk(false)
			again.now, again.next = c.now, [2]uint32{1 << 30, 5}
			again.add(toServer, "").syn = true
			again.next[toServer]++
			again.segments[0].hasAck = false
			again.exchange(encode("GET a"), null)
			c.segments = append(c.segments, again.segments...)
		}, "read a miss db1; read a miss"},
		{"HTTP", true, func(c *talk) { c.exchange("GET /secret HTTP/1.1\r\nHost: x\r\n\r\n", "HTTP/1.1 200 OK\r\n") }, ""},
	} {
		talk := newTalk(c.handshake)
		c.play(talk)
		if h := hear(t, talk.segments); h.String() != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.name, h, c.want)
		}
	}
}

func TestAClientThatIsAlwaysARequestAheadGetsNoOutcomes(t *testing.T) {
	t.Parallel()
	const rounds = 3*provenAfter + provenAtEnd
	for name, c := range map[string]struct {
		wait, rest time.Duration
		want       string
	}{
		"never resting": {2 * time.Millisecond, 0, "read a"},
		"resting":       {2 * time.Millisecond, time.Millisecond, "read a miss"},
	} {
		talk := newTalk(false)
		for range rounds {
			talk.exchange(encode("GET a"), "")
			talk.pause(c.wait)
			talk.exchange("", null)
			talk.pause(c.rest)
		}
		if h := hear(t, talk.segments); !slices.Equal(h.events, slices.Repeat([]string{c.want}, rounds)) {
			t.Errorf("%s: %s", name, h)
		}
	}
}

func TestWhatACaptureLacksIsNamed(t *testing.T) {
	t.Parallel()
	talk := newTalk(true)
	talk.exchange("\x16\x03\x01\x00\x02ab", "\x16\x03\x03\x00\x02cd")
	if h := hear(t, talk.segments); h.err != nil || !h.state.Encrypted || h.commands+h.unparsed > 0 {
		t.Errorf("TLS: %+v", *h)
	}

	talk = newTalk(true)
	for range 3 {
		talk.exchange(encode("EVAL x 1 a"), null)
	}
	only := func(d direction, snap int) (kept []segment) {
		for _, s := range talk.segments {
			if s.direction == d || snap > 0 {
				if snap > 0 && len(s.payload) > snap {
					s.payload, s.cut = s.payload[:snap], len(s.payload)-snap
				}
				kept = append(kept, s)
			}
		}
		return kept
	}
	if h := hear(t, only(toServer, 0)); h.commands != 3 || !h.state.Scripts || h.state.Misses || h.state.Remedy != directionRemedy {
		t.Errorf("requests alone: %+v", *h)
	}
	if h := hear(t, only(toClient, 0)); !errors.Is(h.err, ErrNoTraffic) || !strings.Contains(h.err.Error(), directionRemedy) {
		t.Errorf("replies alone: %+v", *h)
	}
	if h := hear(t, only(toServer, 12)); !errors.Is(h.err, ErrNoTraffic) || !strings.Contains(h.err.Error(), snapRemedy) {
		t.Errorf("a short snap length: %+v", *h)
	}
}
