package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/collector/command"
	"github.com/drover/drover/collector/resp"
)

const bufferSize = 4 << 10

// A frame takes up to five times its Bytes while it grows.
var replyLimits = resp.Limits{Items: 512, ItemBytes: 64 << 10, Bytes: 6 << 20}

var errNotRedis = errors.New("the answer is not in the Redis protocol")

// conn is a bare connection. go-redis cannot hand over a socket that it has set up, and its own
// set-up commands would show in MONITOR as traffic.
type conn struct {
	net.Conn
	in      resp.Buffer
	timeout time.Duration
	release func() bool
	// sent counts the commands of all the source's connections.
	sent *sentCounts
	// user and password are those that it logged in with.
	user, password        string
	isTLS, hasCertificate bool
}

func replyBuffer(socket io.Reader) resp.Buffer {
	in := resp.NewBuffer(socket, bufferSize)
	in.NeedsNewline = true
	return in
}

// reply is one frame: every scalar in it, cut to a bound.
type reply struct {
	items []string
	// bytes is their length before any cut.
	bytes int
}

// serverError is an error reply.
type serverError string

func (e serverError) Error() string { return string(e) }

// newServerError drops the arguments that Redis quotes back when it does not know a command.
func newServerError(text string) serverError {
	text, _, _ = strings.Cut(text, ", with args")
	return serverError(text)
}

// refused reports whether err is the server's lasting answer, not a passing state such as LOADING.
func refused(err error) bool {
	answer, ok := errors.AsType[serverError](err)
	if !ok {
		return false
	}
	for _, passing := range []string{"LOADING", "BUSY", "MASTERDOWN", "TRYAGAIN", "ERR max number of clients"} {
		if strings.HasPrefix(string(answer), passing) {
			return false
		}
	}
	return true
}

// hasCode reports whether err is an error reply that begins with one of the codes.
func hasCode(err error, codes ...string) bool {
	answer, ok := errors.AsType[serverError](err)
	code, _, _ := strings.Cut(string(answer), " ")
	return ok && slices.Contains(codes, code)
}

// dial connects and logs in. The connection closes when ctx ends.
func (s *Source) dial(ctx context.Context) (*conn, error) {
	server, err := s.connectOptions()
	if err != nil {
		return nil, err
	}
	dialCtx, cancel := context.WithTimeout(ctx, s.timing.answer)
	defer cancel()
	socket, err := redis.NewDialer(server)(dialCtx, server.Network, server.Addr)
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: socket, in: replyBuffer(socket), timeout: s.timing.answer, sent: &s.sent, user: server.Username, password: server.Password}
	if config := server.TLSConfig; config != nil {
		c.isTLS, c.hasCertificate = true, len(config.Certificates) > 0 || config.GetClientCertificate != nil
	}
	c.release = context.AfterFunc(ctx, func() { _ = socket.Close() })
	if err := c.login(); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *conn) close() {
	c.release()
	_ = c.Close()
}

// loginCommand is nil for a connection that needs none.
func (c *conn) loginCommand() []string {
	switch {
	case c.user != "":
		return []string{command.OwnAuth, c.user, c.password}
	case c.password != "":
		return []string{command.OwnAuth, c.password}
	}
	return nil
}

func (c *conn) login() error {
	args := c.loginCommand()
	if args == nil {
		return nil
	}
	_, err := c.do(args...)
	if err != nil && c.user == "" && strings.Contains(err.Error(), "without any password configured") {
		c.password = ""
		return nil
	}
	if refused(err) {
		return &accessError{"the login", err, "check the user and password in the address, " + urlWithPassword + otherPasswords}
	}
	return err
}

// do sends one command and reads its reply.
func (c *conn) do(args ...string) (reply, error) {
	if err := c.send(args); err != nil {
		return reply{}, err
	}
	return c.receive()
}

// send writes commands in one piece, and starts the clock for their replies.
func (c *conn) send(commands ...[]string) error {
	if err := c.SetDeadline(time.Now().Add(c.timeout)); err != nil {
		return err
	}
	text := encode(commands...)
	c.sent.add(commands, len(text))
	_, err := c.Write(text)
	return err
}

var plainArgument = regexp.MustCompile(`^[\w.:@-]+$`)

// QuoteArgument quotes a name for redis-cli, if it needs that.
func QuoteArgument(name string) string {
	if plainArgument.MatchString(name) {
		return name
	}
	return strconv.Quote(name)
}

func encode(commands ...[]string) []byte {
	var out []byte
	for _, args := range commands {
		out = fmt.Appendf(out, "*%d\r\n", len(args))
		for _, arg := range args {
			out = fmt.Appendf(out, "$%d\r\n%s\r\n", len(arg), arg)
		}
	}
	return out
}

// receive reads one frame. An error reply comes back as a serverError.
func (c *conn) receive() (reply, error) {
	header, err := c.header()
	if err != nil {
		return reply{}, err
	}
	return c.receiveRest(header)
}

// header reads the first line of a frame. Another protocol may never end its line, so its first byte decides.
func (c *conn) header() ([]byte, error) {
	c.in.Err = nil // a timeout does not end the connection
	if first, ok := c.in.Peek(); ok && !resp.IsType(first) {
		return nil, errNotRedis
	}
	line, ok := c.in.Next()
	if !ok {
		return nil, c.in.Err
	}
	return line, nil
}

func (c *conn) receiveRest(header []byte) (reply, error) {
	frame := resp.Frame{Limits: replyLimits}
	if _, ok := frame.Read(&c.in, header); !ok {
		return reply{}, cmp.Or(c.in.Err, errNotRedis)
	}
	if resp.IsError(frame.Type) {
		return reply{}, newServerError(string(frame.Items[0]))
	}
	var r reply
	for i, item := range frame.Items {
		r.items, r.bytes = append(r.items, string(item)), r.bytes+frame.Sizes[i]
	}
	return r, nil
}
