package collector

import (
	"slices"
	"strings"
)

// Verb is the name of a command that can set off an incident. It is zero for any other, and where it was not seen.
type Verb uint8

// A verb's number is its place here, and is part of the wire format. So add only at the end.
var verbs = strings.Split(" DEL UNLINK DELEX DELIFEQ GETDEL GETEX EXPIRE PEXPIRE EXPIREAT PEXPIREAT RENAME JSON.DEL "+
	"SET SETEX PSETEX SETNX GETSET MSET MSETNX MSETEX JSON.SET HSET HMSET HSETNX HDEL HINCRBY INCR INCRBY INCRBYFLOAT DECR DECRBY ZADD ZINCRBY SADD PART", " ")

// ReadsPart is the verb of every command that fetches only a part of a value, such as HGET.
var ReadsPart = VerbOf("PART")

// ReadsWhole reports whether e is a command that fetches all of its key's value.
func (e *Event) ReadsWhole() bool {
	return e.Op == OpRead && e.Verb != ReadsPart && e.Flags&Notified == 0
}

// VerbOf returns the verb of a command's name, in any letter case.
func VerbOf(name string) Verb { return Verb(max(slices.Index(verbs, strings.ToUpper(name)), 0)) }

// Command returns the name of the command behind a write, or nothing if that is not known. A notification
// gives only the usual one for its operation.
func (e *Event) Command() string {
	switch {
	case e.Verb != 0 && int(e.Verb) < len(verbs):
		return verbs[e.Verb]
	case e.Op == OpFlush && e.Flags&AllDatabases != 0:
		return "FLUSHALL"
	case e.Op == OpFlush:
		return "FLUSHDB"
	case e.Op == OpDelete:
		return "DEL"
	case e.Op == OpSet:
		return "SET"
	}
	return ""
}
