package testenv

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// strictLogins holds clients to a rule of Apache Kafka's that kfake lacks: a second ApiVersions
// before the SASL login ends the connection.
type strictLogins struct{ net.Listener }

func (l strictLogins) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &strictLogin{Conn: conn}, nil
}

type strictLogin struct {
	net.Conn
	request             bytes.Buffer // checked, and not yet read by the broker
	askedVersions, over bool
}

func (c *strictLogin) Read(p []byte) (int, error) {
	if c.request.Len() == 0 {
		if c.over {
			return c.Conn.Read(p)
		}
		if err := c.checkRequest(); err != nil {
			_ = c.Close()
			return 0, err
		}
	}
	return c.request.Read(p)
}

func (c *strictLogin) checkRequest() error {
	var head struct {
		Size int32
		Key  kmsg.Key
	}
	if err := binary.Read(io.TeeReader(c.Conn, &c.request), binary.BigEndian, &head); err != nil {
		return err
	}
	if head.Key == kmsg.ApiVersions {
		if c.askedVersions {
			return net.ErrClosed
		}
		c.askedVersions = true
	}
	c.over = head.Key == kmsg.SASLAuthenticate
	_, err := io.CopyN(&c.request, c.Conn, int64(head.Size)-2)
	return err
}
