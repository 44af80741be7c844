package live

import "strings"

// channelPattern is the one pattern that the documented ACL grants; Redis matches it literally.
const channelPattern = "__keyevent@*__:*"

// attach starts both streams on c. The subscription is made even when the server sends no
// notifications, and MONITOR is not kept without it: it puts the connection under the pubsub
// buffer limit, which stops a stalled reader from filling the server's memory. It returns the number
// of its own commands that the stream will show.
func attach(c *conn) (uint64, error) {
	subscribe, monitor := []string{"PSUBSCRIBE", channelPattern}, []string{"MONITOR"}
	_, err := c.do("HELLO", "3")
	if err == nil {
		if _, err := c.do(subscribe...); err != nil {
			return 0, explainRefusal("PSUBSCRIBE", err)
		}
		if err := c.send(monitor); err != nil {
			return 0, err
		}
		return 0, explainRefusal("MONITOR", c.await('+'))
	}
	if !refused(err) || strings.HasPrefix(err.Error(), "DENIED") {
		return 0, explainRefusal("HELLO", err)
	}

	// In RESP2 a subscriber may not send MONITOR. One write leaves no time between the two.
	if err := c.send(monitor, subscribe); err != nil {
		return 0, err
	}
	if err := c.await('+'); err != nil {
		return 0, explainRefusal("MONITOR", err)
	}
	return 1, explainRefusal("PSUBSCRIBE", c.await('*'))
}

// await reads up to a reply of the given kind, past frames of the stream that started first.
func (c *conn) await(kind byte) error {
	for {
		if r, err := c.receive(); err != nil || r.kind == kind {
			return err
		}
	}
}
