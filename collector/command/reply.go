package command

import "github.com/drover/drover/collector"

// This file holds what replies tell, for a source that sees them.

// Reply is the outline of a reply, or of one item in it. It never holds a value.
type Reply struct {
	Kind ReplyKind
	// N is an integer's value, a text's length or a list's number of items.
	N int64
}

// ReplyKind is a type of reply, the same for RESP2 and RESP3.
type ReplyKind uint8

// The kinds of reply.
const (
	Nil ReplyKind = iota
	Integer
	Text
	List
	Status
	StatusNone // what TYPE says of an absent key
	Error
	Other
)

// Rule says how a command's reply is to be read.
type Rule uint8

// The rules.
const (
	AnyReply       Rule = iota
	nilIfAbsent         // GET
	itemForEachKey      // MGET
	nilIfNoField        // HGET
	itemForField        // HMGET
	emptyIfAbsent       // HGETALL
	zeroIfAbsent        // LLEN
	countOfKeys         // EXISTS
	timeToLive          // TTL
	typeName            // TYPE
	hitIfAny            // SISMEMBER, ZSCORE: nothing may mean no key, or no such part
	rangeOfItems        // LRANGE: hitIfAny, or emptyIfAbsent if it starts at the first
	nilIfRefused        // SET
	zeroIfRefused       // SETNX, EXPIRE
	statusOnly          // SETEX
	integerOnly         // INCR, DEL
)

// replyRules maps space-separated command names to their rule. Other commands have AnyReply.
func replyRules() map[string]Rule {
	return map[string]Rule{
		"get getex getdel dump json.get":  nilIfAbsent,
		"mget json.mget":                  itemForEachKey,
		"hget":                            nilIfNoField,
		"hmget hgetex hgetdel":            itemForField,
		"hgetall hkeys hvals smembers":    emptyIfAbsent,
		"llen hlen scard zcard":           zeroIfAbsent,
		"exists touch":                    countOfKeys,
		"ttl pttl expiretime pexpiretime": timeToLive,
		"type":                            typeName,
		"lrange zrange zrevrange":         rangeOfItems,
		"set getset":                      nilIfRefused,
		"setex psetex mset hmset":         statusOnly,
		"del unlink hset hdel incr incrby decr decrby hincrby lpush rpush sadd srem":       integerOnly,
		"setnx msetnx hsetnx renamenx copy move expire pexpire expireat pexpireat persist": zeroIfRefused,
		"msetex hsetex delex delifeq": zeroIfRefused,
		"hexists sismember getbit strlen hstrlen getrange substr lindex zscore zcount xlen xrange xrevrange " +
			"zrangebyscore zrevrangebyscore zrangebylex zrevrangebylex srandmember hrandfield zrandmember bitcount": hitIfAny,
	}
}

// EndAwaiting is End for a source that will see the reply, and returns the rule for it.
func (t *Translator) EndAwaiting(b *collector.Batch) Rule {
	first := len(b.Events)
	t.End(b)
	switch rule := t.cmd.reply; {
	case len(b.Events) == first && t.cmd.step == 0:
		return AnyReply
	case t.cmd.name == "delex" && len(t.args) == 1: // with no condition it is DEL
		return integerOnly
	case rule == rangeOfItems:
		if len(t.args) >= 3 && string(t.args[1].Text) == "0" && string(t.args[2].Text) == "-1" &&
			(len(t.args) == 3 || len(t.args) == 4 && t.args[3].is("withscores")) {
			return emptyIfAbsent
		}
		return hitIfAny
	case rule == nilIfNoField, rule == itemForField:
		fields := t.args[1:]
		if at := find(fields, "fields"); at >= 0 && t.cmd.misses == MissesSilent {
			fields = fields[min(at+2, len(fields)):]
		}
		for _, field := range fields {
			b.Events[first].Part += uint16(field.Hash(0))
		}
	}
	return t.cmd.reply
}

// Fits reports whether a command with so many events could have been given this reply.
func (r Rule) Fits(reply Reply, events int) bool {
	kind := reply.Kind
	switch {
	case kind == Error:
		return true
	case r == nilIfAbsent, r == nilIfNoField:
		return kind == Nil || kind == Text
	case r == itemForEachKey:
		return kind == List && reply.N == int64(events)
	case r == itemForField, r == emptyIfAbsent:
		return kind == List
	case r == zeroIfAbsent, r == countOfKeys, r == timeToLive, r == zeroIfRefused, r == integerOnly:
		return kind == Integer
	case r == typeName, r == statusOnly:
		return kind == Status || kind == StatusNone
	case r == nilIfRefused:
		return kind == Status || kind == Nil || kind == Text
	}
	return true
}

// LabelItem takes in the i-th item of a list that fits. It comes before Label.
func (r Rule) LabelItem(events []collector.Event, i int64, item Reply) {
	switch {
	case len(events) == 0:
	case r == itemForEachKey:
		if events[i].Outcome = outcomeOf(item.Kind != Nil); item.Kind == Text {
			events[i].Size = clampSize(int(item.N))
		}
	case r == itemForField && item.Kind == Nil:
		events[0].Flags |= collector.PartMissing
	case r == itemForField:
		events[0].Outcome = collector.Hit
	}
}

// Label gives a command's events what a reply that fits tells of them. size is that of all its texts.
func (r Rule) Label(events []collector.Event, reply Reply, size int64) {
	for i := range events {
		switch e := &events[i]; {
		case reply.Kind == Error:
			e.Flags |= collector.Failed
		case !e.Op.IsRead():
			r.labelWrite(e, reply, len(events))
		case r != itemForEachKey:
			if r.labelRead(e, reply, len(events)); i == 0 {
				e.Size = clampSize(int(size))
			}
		}
	}
}

func (r Rule) labelRead(e *collector.Event, reply Reply, keys int) {
	switch r {
	case nilIfAbsent:
		e.Outcome = outcomeOf(reply.Kind != Nil)
	case nilIfRefused: // a SET with GET, and a TTL that is over
		e.Outcome = outcomeOf(reply.Kind == Text)
	case nilIfNoField:
		if e.Outcome = outcomeOf(reply.Kind != Nil); reply.Kind == Nil {
			e.Flags |= collector.PartMissing
		}
	case itemForField:
		e.Outcome = outcomeOf(e.Outcome == collector.Hit)
	case emptyIfAbsent, zeroIfAbsent:
		e.Outcome = outcomeOf(reply.N != 0)
	case countOfKeys:
		if reply.N == 0 || reply.N == int64(keys) {
			e.Outcome = outcomeOf(reply.N != 0)
		}
	case timeToLive:
		e.Outcome = outcomeOf(reply.N != -2)
	case typeName:
		e.Outcome = outcomeOf(reply.Kind != StatusNone)
	case hitIfAny, zeroIfRefused:
		if reply.N > 0 || reply.Kind == Other {
			e.Outcome = collector.Hit
		}
	default:
	}
}

func (r Rule) labelWrite(e *collector.Event, reply Reply, keys int) {
	ifAbsent, ifPresent := e.Flags&collector.IfAbsent != 0, e.Flags&collector.IfPresent != 0
	var refused bool
	switch {
	case r == nilIfRefused && e.Flags&collector.ReturnsOld != 0:
		e.Outcome = outcomeOf(reply.Kind != Nil)
		refused = ifAbsent && reply.Kind != Nil || ifPresent && reply.Kind == Nil
	case r == integerOnly && e.Op == collector.OpDelete && (reply.N == 0 || reply.N == int64(keys)):
		e.Outcome = outcomeOf(reply.N != 0)
	case r == nilIfRefused, r == zeroIfRefused:
		refused = reply.Kind == Nil || reply.Kind == Integer && reply.N == 0
		if e.Op == collector.OpSet && ifAbsent && (!refused || keys == 1) { // a refusal does not say which key caused it
			e.Outcome = outcomeOf(refused)
		}
	}
	if refused {
		e.Flags |= collector.Refused
	}
}

// Unlabel takes back what a reply has told of events.
func Unlabel(events []collector.Event) {
	for i := range events {
		e := &events[i]
		if e.Outcome, e.Flags = collector.Unknown, e.Flags&^(collector.Refused|collector.Failed|collector.PartMissing); e.Op.IsRead() {
			e.Size = 0
		}
	}
}

func outcomeOf(found bool) collector.Outcome {
	if found {
		return collector.Hit
	}
	return collector.Miss
}
