package command

import (
	"bytes"
	"cmp"
	"math/bits"
	"strings"
	"time"

	"github.com/drover/drover/collector"
)

// Command says what one Redis command does to its keys. Positions count from 0, after the name.
type Command struct {
	name   string
	packed uint64
	verb   collector.Verb

	// emit adds the events. It is nil for a command that gives none.
	emit func(*Translator)
	op   collector.Op
	// arity is the least number of arguments.
	arity int
	// first is the position of the first key, key count or member. For a command whose keys run
	// to the end, step is the distance between them and trailing the number of arguments after them.
	first, step, trailing int
	// value is the position of the first cached value, or 0. More follow every valueStep.
	value, valueStep int
	flags            collector.Flags
	ttl              ttlForm
	misses           Misses
	script, search   bool
	reply            Rule
	effect           Effect
}

// Effect is what a command does to its connection.
type Effect uint8

// The effects.
const (
	NoEffect   Effect = iota
	Selects           // a database
	Executes          // a transaction
	Discards          // a transaction
	Resets            // everything
	Configures        // CLIENT, which can turn replies off
	Subscribes        // or the reverse
	Pings             // as a subscriber may, too
	Streams           // from here on the server sends a copy of all commands, or of its data
)

// Effect says what c does to its connection.
func (c *Command) Effect() Effect { return c.effect }

// Verb returns c's name as an event carries it.
func (c *Command) Verb() collector.Verb { return c.verb }

// Known reports whether c is in the table.
func (c *Command) Known() bool { return c != unknown }

// FromOutside returns c as a source must take it that cannot see inside a script: as doing
// something to each key that it declares.
func (c *Command) FromOutside() *Command {
	switch {
	case !c.script:
		return c
	case strings.HasSuffix(c.name, "_ro"):
		return readingScript
	}
	return writingScript
}

// Misses says how a command's lookups show in keymiss notifications.
type Misses uint8

// The ways a command reports absent keys.
const (
	MissesExact  Misses = iota // one notification for each absent key that it reads
	MissesSilent               // possibly none, so silence does not prove a hit
	MissesExtra                // possibly repeated, or for keys that are not among its arguments
)

// Misses says how c's lookups show in keymiss notifications.
func (c *Command) Misses() Misses { return c.misses }

// RunsScript reports whether c runs a script, whose own commands MONITOR prints next.
func (c *Command) RunsScript() bool { return c.script }

// Searches reports whether c lists keys, as an application does before it deletes by pattern.
func (c *Command) Searches() bool { return c.search }

// MayWrite reports whether c can give an event that is not a read.
func (c *Command) MayWrite() bool { return c.emit != nil && (c.arity != keyOnly || !c.op.IsRead()) }

// KeyOnly reports whether c, given one argument, does just op to that key. A source may then
// call Origin.Add in place of a Translator.
func (c *Command) KeyOnly() (op collector.Op, ok bool) { return c.op, c.arity == keyOnly }

// KeysOnly is KeyOnly for any number of arguments, as with MGET and DEL.
func (c *Command) KeysOnly() (op collector.Op, ok bool) {
	return c.op, c.arity == keyOnly && c.step == 1
}

// keyOnly is the arity of commands that need one key and do one thing to it.
const keyOnly = -1

// rows maps space-separated command names to what they do.
func rows() map[string]Command {
	const (
		read, probe, inspect = collector.OpRead, collector.OpProbe, collector.OpInspect
		set, add, update     = collector.OpSet, collector.OpAdd, collector.OpUpdate
		remove, ifAbsent     = collector.OpDelete, collector.IfAbsent
	)
	type t = *Translator
	one := func(op collector.Op) Command { return Command{emit: t.oneKey, op: op, arity: keyOnly} }
	all := func(op collector.Op) Command { return Command{emit: t.keysToEnd, op: op, arity: keyOnly, step: 1} }
	part := func(c Command) Command {
		c.verb = collector.ReadsPart
		return c
	}
	seconds, millis := ttlForm{unit: time.Second}, ttlForm{unit: time.Millisecond}

	return map[string]Command{
		"get dump hgetall hvals smembers":  one(read),
		"lrange zrange zrevrange json.get": {emit: t.readRange, op: read, arity: 1},
		"getrange substr hget hmget hkeys hrandfield hscan lindex " +
			"srandmember sscan zrangebylex zrangebyscore zrevrangebylex " +
			"zrevrangebyscore zrandmember zscan zscore zmscore zrank zrevrank xrange xrevrange " +
			"geodist geohash geopos geosearch georadius_ro georadiusbymember_ro bitfield_ro " +
			"json.resp json.objkeys vemb vgetattr vlinks vrandmember vrange vsim " +
			"arget argetrange argrep arlastitems armget arop arscan": part(one(read)),
		"hexists sismember smismember getbit lpos vismember json.arrindex " +
			"bf.exists bf.mexists cf.exists cf.mexists": one(probe),
		"ttl pttl expiretime pexpiretime type strlen digest bitcount bitpos hlen hstrlen httl hpttl " +
			"hexpiretime hpexpiretime llen scard zcard zcount zlexcount xlen xpending json.type " +
			"json.strlen json.arrlen json.objlen vcard vdim vinfo arcount arinfo arlen arnext": one(inspect),
		"incr incrby incrbyfloat increx decr decrby append setrange setbit hdel hincrby hincrbyfloat " +
			"hexpire hexpireat hpexpire hpexpireat hpersist lpop rpop linsert lrem lset ltrim " +
			"lpushx rpushx spop srem zincrby zpopmax zpopmin zrem zremrangebylex zremrangebyrank " +
			"zremrangebyscore pfadd geoadd xadd xcfgset xdel xdelex " +
			"xidmprecord xsetid xtrim json.merge json.clear json.toggle json.numincrby " +
			"json.nummultby json.strappend json.arrappend json.arrinsert json.arrpop json.arrtrim " +
			"bf.add bf.madd bf.insert cf.add cf.addnx cf.del vadd vrem vsetattr " +
			"ardel ardelrange arinsert armset arring arseek arset": one(update),
		"bitfield xack xackdel xautoclaim xclaim xnack": {emit: t.oneKey, op: update, arity: 1, misses: MissesExtra},

		"mget sunion":                   all(read),
		"sdiff sinter pfcount":          part(all(read)),
		"exists":                        all(probe),
		"touch":                         all(inspect),
		"del unlink":                    all(remove),
		"json.mget":                     {emit: t.keysToEnd, op: read, arity: 2, step: 1, trailing: 1},
		"blpop brpop bzpopmax bzpopmin": {emit: t.keysToEnd, op: update, arity: 2, step: 1, trailing: 1},

		"lcs": {emit: t.twoKeys, op: read, arity: 2},
		"lmove blmove rpoplpush brpoplpush smove": {emit: t.twoKeys, op: update, arity: 2},
		"zdiff zinter zunion":                     {emit: t.countedKeys, op: read, arity: 2},
		"sintercard zintercard":                   {emit: t.countedKeys, op: inspect, arity: 2},
		"lmpop zmpop":                             {emit: t.countedKeys, op: update, arity: 2},
		"blmpop bzmpop":                           {emit: t.countedKeys, op: update, arity: 3, first: 1},
		"xread":                                   part(Command{emit: t.streams, op: read, arity: 3, misses: MissesExtra}),
		"xreadgroup":                              {emit: t.streams, op: update, arity: 6, first: 3, misses: MissesExtra},
		"object memory json.debug":                {emit: t.subcommand, op: inspect, arity: 2, misses: MissesSilent},
		"xinfo":                                   {emit: t.subcommand, op: inspect, arity: 2},
		"xgroup":                                  {emit: t.subcommand, op: update, arity: 2},

		"set":       {emit: t.set, arity: 2, value: 1},
		"setnx":     {emit: t.set, arity: 2, value: 1, flags: ifAbsent},
		"getset":    {emit: t.set, arity: 2, value: 1, flags: collector.ReturnsOld},
		"setex":     {emit: t.setWithTTL, arity: 3, value: 2, ttl: seconds},
		"psetex":    {emit: t.setWithTTL, arity: 3, value: 2, ttl: millis},
		"mset":      {emit: t.pairs, arity: 2, step: 2, value: 1, valueStep: 2},
		"msetnx":    {emit: t.pairs, arity: 2, step: 2, value: 1, valueStep: 2, flags: ifAbsent},
		"msetex":    {emit: t.countedPairs, arity: 3},
		"json.set":  {emit: t.jsonSet, arity: 3, value: 2},
		"json.mset": {emit: t.jsonTriples, arity: 3, step: 3, value: 2, valueStep: 3},

		"json.del json.forget":   {emit: t.jsonDelete, arity: 1},
		"restore restore-asking": {emit: t.restore, arity: 3, value: 2},

		"hset hmset":       {emit: t.fields, op: add, arity: 3, value: 2, valueStep: 2},
		"hsetnx":           {emit: t.fields, op: add, arity: 3, value: 2, flags: ifAbsent},
		"hsetex":           {emit: t.fieldsWithTTL, op: add, arity: 5},
		"lpush rpush sadd": {emit: t.members, op: add, arity: 2, value: 2, valueStep: 1},
		"zadd":             {emit: t.scoredMembers, op: add, arity: 3},

		"getex":     {emit: t.getAndExpire, arity: 1},
		"getdel":    {emit: t.readThen, op: remove, arity: 1},
		"delex":     {emit: t.compareAndDelete, arity: 1, value: 2},
		"delifeq":   {emit: t.oneKey, op: remove, arity: 2, value: 1},
		"hgetdel":   {emit: t.readThen, op: update, arity: 1, misses: MissesSilent},
		"hgetex":    part(Command{emit: t.oneKey, op: read, arity: 1, misses: MissesSilent}),
		"persist":   one(collector.OpExpire),
		"expire":    {emit: t.expire, arity: 2, ttl: seconds},
		"pexpire":   {emit: t.expire, arity: 2, ttl: millis},
		"expireat":  {emit: t.expire, arity: 2, ttl: ttlForm{time.Second, true}},
		"pexpireat": {emit: t.expire, arity: 2, ttl: ttlForm{time.Millisecond, true}},

		"rename":   {emit: t.rename, arity: 2},
		"renamenx": {emit: t.rename, arity: 2, flags: ifAbsent},
		"copy":     {emit: t.copyKey, arity: 2},
		"move":     {emit: t.move, arity: 2},
		"migrate":  {emit: t.migrate, arity: 5, misses: MissesExtra},

		"sdiffstore sinterstore sunionstore": {emit: t.store, op: set, arity: 2},
		"bitop":                              {emit: t.store, op: set, arity: 3, first: 1},
		"pfmerge":                            {emit: t.store, op: update, arity: 1, misses: MissesExtra},
		"zdiffstore zinterstore zunionstore": {emit: t.storeCounted, op: read, arity: 3, first: 1},
		"zrangestore geosearchstore":         {emit: t.storeOne, arity: 2},
		"sort sort_ro":                       {emit: t.storeOption, arity: 1, first: 1, misses: MissesExtra},
		"georadius":                          {emit: t.storeOption, arity: 5, first: 5},
		"georadiusbymember":                  {emit: t.storeOption, arity: 4, first: 4},

		"flushdb":  {emit: t.flush},
		"flushall": {emit: t.flush, flags: collector.AllDatabases},

		"eval eval_ro evalsha evalsha_ro fcall fcall_ro": {script: true},

		"keys scan":                   {search: true, misses: MissesExtra},
		"watch unwatch multi":         {},
		"select":                      {effect: Selects},
		"exec":                        {effect: Executes},
		"discard":                     {effect: Discards},
		"reset":                       {effect: Resets},
		"client":                      {effect: Configures},
		"ping":                        {effect: Pings},
		"monitor sync psync replconf": {effect: Streams},
		"subscribe psubscribe ssubscribe unsubscribe punsubscribe sunsubscribe": {effect: Subscribes},
	}
}

const slotBits = 11

var (
	// slots is an open-addressed table, sparse enough that most lookups take one probe.
	slots   = index(rows())
	unknown = &Command{misses: MissesExtra}

	readingScript = &Command{emit: (*Translator).countedKeys, op: collector.OpInspect, arity: 3, first: 1, script: true, flags: collector.Scripted}
	writingScript = &Command{emit: (*Translator).countedKeys, op: collector.OpUpdate, arity: 3, first: 1, script: true, flags: collector.Scripted}
)

func index(rows map[string]Command) *[1 << slotBits]*Command {
	var table [1 << slotBits]*Command
	replies := map[string]Rule{}
	for names, rule := range replyRules() {
		for name := range strings.FieldsSeq(names) {
			replies[name] = rule
		}
	}
	for names, row := range rows {
		for name := range strings.FieldsSeq(names) {
			c := row
			c.name, c.packed, c.reply, c.verb = name, pack([]byte(name)), replies[name], cmp.Or(c.verb, collector.VerbOf(name))
			i := slot(c.packed)
			for table[i] != nil {
				i = (i + 1) % uint64(len(table))
			}
			table[i] = &c
		}
	}
	return &table
}

// pack folds a name into one word, ignoring case. Up to eight bytes fit without loss.
func pack(name []byte) (packed uint64) {
	for _, c := range name {
		packed = bits.RotateLeft64(packed, 8) ^ uint64(c|0x20)
	}
	return packed
}

func slot(packed uint64) uint64 { return packed * 0x9e3779b97f4a7c15 >> (64 - slotBits) }

// Lookup finds a command by its name, in any letter case. An unknown command gives no events.
func Lookup(name []byte) *Command {
	packed := pack(name)
	for i := slot(packed); ; i = (i + 1) % uint64(len(slots)) {
		c := slots[i]
		if c == nil {
			return unknown
		}
		if c.packed == packed && len(c.name) == len(name) && (len(name) <= 8 || bytes.EqualFold(name, []byte(c.name))) {
			return c
		}
	}
}
