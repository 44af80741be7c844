package mitigate

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/zeebo/xxh3"
	"golang.org/x/time/rate"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
	"github.com/drover/drover/internal/mitigate/keyscan"
)

const (
	ownPrefix = command.OwnKeyPrefix
	// headSize is how much of a value is looked at, to tell a marker or a placeholder. It is not kept.
	headSize = 256
)

// Every change is one script that first checks that the key is as it was last seen. A key's deadline
// to the millisecond, with a hash of its value where that matters, stands for its version.
// Commands are spelled as drover's own, so that they never count as traffic.
var (
	// KEYS: key, lock. ARGV: token, lock TTL. Returns the value and its hash, both "" if it is no string, or nil.
	lockScript = newScript(`
		if not redis.call('sEt', KEYS[2], ARGV[1], 'NX', 'PX', ARGV[2]) then return false end
		if redis.call('tYpE', KEYS[1]).ok ~= 'string' then return {'', ''} end
		local value = redis.call('gEt', KEYS[1])
		return {value, redis.sha1hex(value)}`)
	// KEYS: lock. ARGV: token.
	unlockScript = newScript(`
		if redis.call('gEt', KEYS[1]) == ARGV[1] then redis.call('dEl', KEYS[1]) end
		return 1`)
	// KEYS: key, lock. ARGV: token, deadline, hash, value, new deadline.
	replaceScript = newScript(`
		if redis.call('gEt', KEYS[2]) ~= ARGV[1] or redis.call('pExPiReTiMe', KEYS[1]) ~= tonumber(ARGV[2]) or
			redis.call('tYpE', KEYS[1]).ok ~= 'string' or redis.sha1hex(redis.call('gEt', KEYS[1])) ~= ARGV[3] then return 0 end
		redis.call('sEt', KEYS[1], ARGV[4], 'PXAT', ARGV[5])
		return 1`)
	// KEYS: key, lock. ARGV: token, value, TTL. Returns the new deadline, or 0 if the key exists.
	// A flush or a swap of the database takes the lock with it, whether or not drover sees that.
	createScript = newScript(`
		if redis.call('gEt', KEYS[2]) ~= ARGV[1] or not redis.call('sEt', KEYS[1], ARGV[2], 'NX', 'PX', ARGV[3]) then return 0 end
		return redis.call('pExPiReTiMe', KEYS[1])`)
	// KEYS: key. ARGV: deadline or 0 for any, value.
	withdrawScript = newScript(`
		if ARGV[1] ~= '0' and redis.call('pExPiReTiMe', KEYS[1]) ~= tonumber(ARGV[1]) or redis.call('tYpE', KEYS[1]).ok ~= 'string' or
			redis.call('gEt', KEYS[1]) ~= ARGV[2] then return 0 end
		return redis.call('dEl', KEYS[1])`)
	// KEYS: key, lock, and its record if one is to be kept. ARGV: token or "", deadline, later deadline, record.
	// Another's lock stops it, as what that one has stored may have to be withdrawn.
	postponeScript = newScript(`
		if redis.call('pExPiReTiMe', KEYS[1]) ~= tonumber(ARGV[2]) or
			redis.call('pExPiReTiMe', KEYS[2]) ~= -2 and redis.call('gEt', KEYS[2]) ~= ARGV[1] then return 0 end
		if KEYS[3] then redis.call('sEt', KEYS[3], ARGV[4], 'PXAT', ARGV[3]) end
		return redis.call('pExPiReAt', KEYS[1], ARGV[3], 'GT')`)
	// KEYS: key. ARGV: deadline, earlier deadline.
	shortenScript = newScript(`
		if redis.call('pExPiReTiMe', KEYS[1]) ~= tonumber(ARGV[1]) then return 0 end
		return redis.call('pExPiReAt', KEYS[1], ARGV[2], 'LT')`)
)

type script struct{ source, hash string }

func newScript(source string) script { return script{source, redis.NewScript(source).Hash()} }

// sentOnce keeps a cluster's client from repeating a script whose reply was lost: it may have run,
// and the repeat would then say that it had not. Redirections are still followed.
type sentOnce struct{ *redis.Cmd }

func (sentOnce) NoRetry() bool { return true }

// store is one database of one keyspace.
type store struct{ client redis.UniversalClient }

func (s store) run(ctx context.Context, code script, keys []string, args ...any) *redis.Cmd {
	send := func(name, text string) *redis.Cmd {
		all := []any{command.Own(name), text, len(keys)}
		for _, key := range keys {
			all = append(all, key)
		}
		cmd := redis.NewCmd(ctx, append(all, args...)...)
		cmd.SetErr(s.client.Process(ctx, sentOnce{cmd}))
		return cmd
	}
	if cmd := send("evalsha", code.hash); !redis.HasErrorPrefix(cmd.Err(), "NOSCRIPT") {
		return cmd
	}
	return send("eval", code.source)
}

// entry is a key as it was seen at one moment.
type entry struct {
	key string
	// deadline is in Unix milliseconds by the server's clock. It is noKey or noTTL without one.
	deadline int64
	// due is the deadline by drover's clock.
	due      time.Time
	isString bool
	// head is the start of a string, and whole is true if that is all of it.
	head  string
	whole bool
}

const noTTL, noKey = -1, -2

// serverTime returns the time by the server's clock, in Unix milliseconds. The key must have a TTL.
func (e entry) serverTime() int64 { return e.deadline - time.Until(e.due).Milliseconds() }

// holds reports whether the key's value is value, as far as it was read.
func (e entry) holds(value string) bool {
	return e.isString && e.head == value[:min(len(value), headSize+1)]
}

// inspect reads keys without changing them. With values false it reads only their deadlines.
func (s store) inspect(ctx context.Context, values bool, keys ...string) ([]entry, error) {
	type answers struct{ deadline, left, head *redis.Cmd }
	pipe, asked := s.client.Pipeline(), make([]answers, len(keys))
	for i, key := range keys {
		// In this order, a rewrite between the commands makes the deadline fail a later check.
		asked[i].deadline = pipe.Do(ctx, command.Own("pexpiretime"), key)
		asked[i].left = pipe.Do(ctx, command.OwnPTTL, key)
		if values {
			asked[i].head = pipe.Do(ctx, command.Own("getrange"), key, 0, headSize)
		}
	}
	_, _ = pipe.Exec(ctx) // each command has its own error
	now, entries := time.Now(), make([]entry, len(keys))
	for i, a := range asked {
		deadline, err := a.deadline.Int64()
		left, leftErr := a.left.Int64()
		if err = errors.Join(err, leftErr); err != nil {
			return nil, err
		}
		e := entry{key: keys[i], deadline: deadline, due: now.Add(time.Duration(min(left, 1<<42)) * time.Millisecond)}
		if values && !redis.HasErrorPrefix(a.head.Err(), "WRONGTYPE") {
			if e.head, err = a.head.Text(); err != nil {
				return nil, err
			}
			e.isString, e.whole = deadline != noKey, len(e.head) <= headSize
		}
		entries[i] = e
	}
	return entries, nil
}

func (s store) inspectOne(ctx context.Context, key string) (entry, error) {
	entries, err := s.inspect(ctx, true, key)
	if err != nil {
		return entry{}, err
	}
	return entries[0], nil
}

// lock makes two drovers act on a key once.
type lock struct {
	store
	name, token string
	// value is what the key held when the lock was taken. valueHash is empty if that was no string.
	value, valueHash string
}

// lock returns nil if someone else holds the lock.
func (s store) lock(ctx context.Context, key string, ttl time.Duration) (*lock, error) {
	l := &lock{store: s, name: ownKey("lock", key), token: rand.Text()}
	found, err := s.run(ctx, lockScript, []string{key, l.name}, l.token, ttl.Milliseconds()).StringSlice()
	if err != nil || len(found) != 2 {
		if errors.Is(err, redis.Nil) {
			err = nil
		}
		return nil, err
	}
	l.value, l.valueHash = found[0], found[1]
	return l, nil
}

// release lets go of the lock, also when ctx has ended. If that fails, the lock expires.
func (l *lock) release(ctx context.Context) {
	ctx, cancel := lastWords(ctx)
	defer cancel()
	l.run(ctx, unlockScript, []string{l.name}, l.token)
}

// lastWords returns a short context for tidying up, which outlives ctx.
func lastWords(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), time.Second)
}

// replace stores value, unless the key has changed in any way since it was seen and locked.
func (l *lock) replace(ctx context.Context, e entry, value []byte, deadline int64) (bool, error) {
	return l.run(ctx, replaceScript, []string{e.key, l.name}, l.token, e.deadline, l.valueHash, value, deadline).Bool()
}

// create stores value if the key is absent and the lock is still held, and returns its deadline, or else 0.
func (l *lock) create(ctx context.Context, key string, value []byte, ttl time.Duration) (int64, error) {
	return l.run(ctx, createScript, []string{key, l.name}, l.token, value, ttl.Milliseconds()).Int64()
}

// withdraw removes what create stored. With a deadline of 0, it does so even if its TTL has been changed.
func (s store) withdraw(ctx context.Context, key string, deadline int64, value []byte) error {
	ctx, cancel := lastWords(ctx)
	defer cancel()
	return s.run(ctx, withdrawScript, []string{key}, deadline, value).Err()
}

// postpone moves a key's deadline on, unless it has changed since it was seen.
func (s store) postpone(ctx context.Context, e entry, deadline int64, record string) (bool, error) {
	keys := []string{e.key, ownKey("lock", e.key)}
	if record != "" {
		keys = append(keys, ownKey("bump", e.key))
	}
	return s.run(ctx, postponeScript, keys, "", e.deadline, deadline, record).Bool()
}

// extend moves on the deadline of what drover has stored, unless the key has changed since.
func (l *lock) extend(ctx context.Context, key string, deadline, later int64) (bool, error) {
	if later <= deadline {
		return true, nil
	}
	return l.run(ctx, postponeScript, []string{key, l.name}, l.token, deadline, later).Bool()
}

// shorten moves a deadline that drover has set back, unless the key has changed since.
func (s store) shorten(ctx context.Context, key string, deadline, earlier int64) (bool, error) {
	return s.run(ctx, shortenScript, []string{key}, deadline, earlier).Bool()
}

// scan passes on the keys that match glob, a page at a time.
func (s store) scan(ctx context.Context, glob string, pace *rate.Limiter, page func([]string) error) error {
	return keyscan.Each(ctx, s.client, "match", glob, pace, page)
}

// ownKey names a key of drover's that belongs to key and lies in the same cluster slot. It holds
// nothing of key's name.
func ownKey(purpose, key string) string {
	hash := xxh3.HashString128(key)
	return fmt.Sprintf("%s%s:{%s}:%016x%016x", ownPrefix, purpose, keyscan.SlotTags()[collector.Slot(key)], hash.Hi, hash.Lo)
}

// describe says what went wrong with Redis, without the key that its answer may quote.
func describe(err error) string {
	answer, ok := errors.AsType[redis.Error](err)
	if !ok {
		return "Redis did not answer: " + err.Error()
	}
	switch code, _, _ := strings.Cut(answer.Error(), " "); {
	case code == "READONLY" || code == "MASTERDOWN" || code == "UNBLOCKED" || strings.Contains(answer.Error(), "read only replica"):
		return "the node has become a replica, as in a failover; drover follows the new primary if it watches that"
	case isDenied(err):
		return "Redis refused it; grant the ACL that drover doctor prints"
	case strings.Contains(answer.Error(), "unknown command"):
		return "Redis lacks a command; mitigation needs version 7 or later, with scripts"
	case strings.Contains(answer.Error(), "SELECT is not allowed") || strings.Contains(answer.Error(), "DB index is out of range"):
		return "the server lacks the rule's database; a cluster has only 0, unless Valkey's cluster-databases is set"
	default:
		return "Redis answered " + code
	}
}

// isDenied reports whether the ACL refused a command, alone or inside a script.
func isDenied(err error) bool {
	_, isAnswer := errors.AsType[redis.Error](err)
	return isAnswer && aclRefusal.MatchString(err.Error())
}

var aclRefusal = regexp.MustCompile(`^NOPERM|^ERR (ACL failure in script|The user executing the script can't)`)
