package live

import (
	"strings"

	"github.com/drover/drover/collector/monitor"
)

// channelPattern is the one pattern that the documented ACL grants; Redis matches it literally.
const channelPattern = "__keyevent@*__:*"

// attach starts both streams on c. The subscription is made even when the server sends no
// notifications, and MONITOR is not kept without it: it puts the connection under the pubsub
// buffer limit, which stops a stalled reader from filling the server's memory.
func attach(c *conn) (process, error) {
	hello, err := c.do(monitor.OwnHello, "3")
	if err != nil && (!refused(err) || strings.HasPrefix(err.Error(), "DENIED")) {
		return process{}, explainRefusal("HELLO", err)
	}
	resp3 := err == nil
	p, err := identify(c, hello)
	if err != nil {
		return process{}, err
	}
	return p, startStreams(c, resp3)
}

func startStreams(c *conn, resp3 bool) error {
	subscribe, watch := []string{monitor.OwnPSubscribe, channelPattern}, []string{"MONITOR"}
	if resp3 {
		if _, err := c.do(subscribe...); err != nil {
			return explainRefusal("PSUBSCRIBE", err)
		}
		if err := c.send(watch); err != nil {
			return err
		}
		return explainRefusal("MONITOR", c.await('+'))
	}

	// In RESP2 a subscriber may not send MONITOR. One write leaves no time between the two.
	if err := c.send(watch, subscribe); err != nil {
		return err
	}
	if err := c.await('+'); err != nil {
		return explainRefusal("MONITOR", err)
	}
	return explainRefusal("PSUBSCRIBE", c.await('*'))
}

// await reads up to a reply of the given kind, past frames of the stream that started first.
func (c *conn) await(kind byte) error {
	for {
		if r, err := c.receive(); err != nil || r.kind == kind {
			return err
		}
	}
}
