package live

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/collector/command"
)

const (
	maxReplyText  = 64 << 10
	maxReplyItems = 512
	maxReplyDepth = 8
)

var errNotRedis = errors.New("the answer is not in the Redis protocol")

// conn is a bare connection. go-redis cannot hand over a socket that it has set up, and its own
// set-up commands would show in MONITOR as traffic.
type conn struct {
	net.Conn
	in      *bufio.Reader
	timeout time.Duration
	release func() bool
	// sent counts the commands of all the source's connections.
	sent *atomic.Uint64
	// user and password are those that it logged in with.
	user, password        string
	isTLS, hasCertificate bool
}

// reply is one frame: its RESP type and, cut to a bound, every scalar in it.
type reply struct {
	kind  byte
	items []string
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
	c := &conn{Conn: socket, in: bufio.NewReader(socket), timeout: s.timing.answer, sent: &s.sent, user: server.Username, password: server.Password}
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
	c.sent.Add(uint64(len(commands)))
	_, err := c.Write(encode(commands...))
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
	var r reply
	if err := r.read(c.in, 0); err != nil {
		return reply{}, err
	}
	if r.kind == '-' {
		return reply{}, newServerError(r.items[0])
	}
	return r, nil
}

func (r *reply) read(in *bufio.Reader, depth int) error {
	kind, err := in.ReadByte()
	if err != nil {
		return err
	}
	if depth > maxReplyDepth || !strings.ContainsRune("+-:_#,($=*>~%", rune(kind)) {
		return errNotRedis
	}
	if depth == 0 {
		r.kind = kind
	}
	line, err := readLine(in)
	if err != nil {
		return err
	}
	if !strings.ContainsRune("$=*>~%", rune(kind)) {
		r.add(line)
		return nil
	}
	n, err := strconv.ParseInt(line, 10, 31)
	if err != nil {
		return errNotRedis
	}
	switch kind {
	case '$', '=':
		return r.readBulk(in, int(n))
	case '%':
		n *= 2
	}
	for range n {
		if err := r.read(in, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (r *reply) readBulk(in *bufio.Reader, size int) error {
	if size < 0 {
		r.add("")
		return nil
	}
	text := make([]byte, min(size, maxReplyText))
	if _, err := io.ReadFull(in, text); err != nil {
		return err
	}
	r.add(string(text))
	_, err := in.Discard(size - len(text) + len("\r\n"))
	return err
}

func (r *reply) add(item string) {
	if len(r.items) < maxReplyItems {
		r.items = append(r.items, item)
	}
}

// readLine returns the start of a line of any length.
func readLine(in *bufio.Reader) (string, error) {
	part, err := in.ReadSlice('\n')
	line := string(part[:min(len(part), maxReplyText)])
	for errors.Is(err, bufio.ErrBufferFull) {
		_, err = in.ReadSlice('\n')
	}
	return strings.TrimRight(line, "\r\n"), err
}
