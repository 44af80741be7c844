package index

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"github.com/drover/drover/collector"
	"github.com/drover/drover/collector/command"
	"github.com/drover/drover/internal/mitigate/keyscan"
)

const (
	// walkRate is the number of keys and members a second that are walked while a pass lasts.
	walkRate = 100_000
	// openCost is what a look at one collection counts for.
	openCost = 20
	pageSize = 500
	// A reply counts against maxmemory. So pages begin with one member, and grow while they stay within pageBytes.
	pageGrowth, pageBytes = 8, 64 << 10
	// Hashes and lists mostly hold cached values. They are read in small pages, and only familySample
	// of those whose names begin alike, unless one is an index.
	valuePageSize, familySample, maxFamilies = 32, 32, 256
	// bulky is the size from which a collection that is no index is read only in a census.
	bulky = 2000
	// longID is the length from which a bare id is taken for a key's own digest.
	longID = 16
)

// Commands lists what a Finder sends, on any key. None of them writes.
func Commands() []string {
	return []string{"hscan", "lrange", "pexpiretime", "scan", "sscan", "type", "zscan"}
}

// NewPace returns the limit on what Finders walk.
func NewPace() *rate.Limiter { return rate.NewLimiter(walkRate, walkRate/10) }

// indexWord leaves out the "tag" of words such as "staging".
var indexWord = regexp.MustCompile(`Tag|(?i)(^|[^a-z])tag|tag(s|[^a-z]|$)|index|idx|conj|depend|invalidat|keys|entries|:ti:`)

// pass is one round of reading.
type pass struct {
	*Finder
	client redis.UniversalClient
	// families counts the hashes and lists that were no index, by the start of their names. It is -1 after one that was.
	families map[string]int
}

func (f *Finder) newPass() (*pass, error) {
	client, err := f.opts.Client()
	return &pass{f, client, map[string]int{}}, err
}

func (p *pass) readAll(ctx context.Context) error {
	for _, kind := range []string{"set", "zset", "hash", "list"} {
		err := keyscan.Each(ctx, p.client, "type", kind, p.opts.Pace, func(names []string) error {
			for _, name := range names {
				if err := p.read(ctx, name, kind); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) readNamed(ctx context.Context, names []string) error {
	for _, name := range names {
		if err := p.opts.Pace.WaitN(ctx, openCost); err != nil {
			return err
		}
		kind, err := p.client.Do(ctx, command.Own("type"), name).Text()
		if err == nil && slices.Contains([]string{"set", "zset", "hash", "list"}, kind) {
			err = p.read(ctx, name, kind)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) familyOf(name string) string {
	if digit := strings.IndexAny(name, "0123456789"); digit >= 0 {
		name = name[:digit]
	}
	if _, known := p.families[name]; !known && len(p.families) >= maxFamilies {
		return ""
	}
	return name
}

// read notes the keys that one collection lists.
func (p *pass) read(ctx context.Context, name, kind string) error {
	holdsValues, named, family := kind == "hash" || kind == "list", indexWord.MatchString(name), p.familyOf(name)
	if holdsValues && !named && p.families[family] >= familySample {
		return nil
	}
	p.follow(name, true, true) // from before its TTL is read
	expiry, err := p.client.Do(ctx, command.Own("pexpiretime"), name).Int64()
	if err != nil {
		return err
	}
	if expiry == -1 {
		expiry = Never
	}
	fullPage := pageSize
	if holdsValues {
		fullPage = valuePageSize
	}
	lists, lapses, walked, bytes, longest := false, expiry != Never, 0, 0, 1
	for cursor, count, more := uint64(0), 1, expiry > 0; more; count = max(min(count*pageGrowth, fullPage, pageBytes/longest), 1) {
		var members []member
		if members, cursor, err = p.page(ctx, name, kind, cursor, count); redis.HasErrorPrefix(err, "WRONGTYPE") {
			break
		} else if err != nil {
			return err
		}
		for _, m := range members {
			bytes, longest = bytes+len(m.text), max(longest, len(m.text))
			lapses = lapses || m.until != Never || named && m.saysForEver
			lists = p.note(name, named, m.text, min(expiry, m.until)) || lists
		}
		switch walked += len(members); {
		case cursor == 0, !lists && bytes > max(pageBytes, walked*collector.MaxKeyLen): // too long to be names
			more = false
		case walked < fullPage:
		case lapses:
			more = lists || named || !holdsValues
		default: // of an index that keeps its members for ever, it is enough to know that it is one
			more = !lists && named && walked < bulky
		}
		if err := p.opts.Pace.WaitN(ctx, min(openCost+len(members), p.opts.Pace.Burst())); err != nil {
			return err
		}
	}
	p.follow(name, lists || named, lists || named || walked >= bulky)
	if holdsValues && lists {
		p.families[family] = -1
	} else if holdsValues && p.families[family] >= 0 {
		p.families[family]++
	}
	return nil
}

// note reports whether a member names a key of a rule. A bare id does so only in a collection that is named like an index.
func (p *pass) note(index string, named bool, member string, until int64) (lists bool) {
	member = unwrap(member)
	for _, name := range p.opts.Resolve(member) {
		if named || !name.Bare {
			p.mu.Lock()
			p.table.note(index, name, until, !name.Bare || len(member) >= longID)
			p.mu.Unlock()
			lists = true
		}
	}
	return lists
}

// member is one of a collection, and the time that is kept beside it.
type member struct {
	text  string
	until int64
	// saysForEver marks the score that an index of times gives to a key with no TTL. Others in it may well lapse.
	saysForEver bool
}

// page reads some members. The cursor is 0 at the start and at the end.
func (p *pass) page(ctx context.Context, name, kind string, cursor uint64, count int) (members []member, next uint64, err error) {
	var items []string
	if kind == "list" {
		if items, err = p.client.Do(ctx, command.Own("lrange"), name, cursor, cursor+uint64(count)-1).StringSlice(); len(items) == count {
			next = cursor + uint64(count)
		}
	} else {
		cmd := redis.NewScanCmd(ctx, nil, command.Own(kind[:1]+"scan"), name, cursor, "count", count)
		err = p.client.Process(ctx, cmd)
		items, next = cmd.Val()
	}
	if kind == "set" || kind == "list" {
		for _, item := range items {
			members = append(members, member{text: item, until: Never})
		}
		return members, next, err
	}
	for ; len(items) >= 2; items = items[2:] {
		forEver := kind == "zset" && (items[1] == "-1" || items[1] == "inf")
		if members = append(members, member{items[0], asTime(items[1]), forEver}); kind == "hash" {
			members = append(members, member{text: items[1], until: Never})
		}
	}
	return members, next, err
}

// asTime reads a score or a field's value as Unix milliseconds. Libraries prune their indexes by it.
func asTime(text string) int64 {
	n, _ := strconv.ParseFloat(text[:min(len(text), 32)], 64)
	for _, perMilli := range []float64{1e-3, 1, 1e3, 1e6} {
		if millis := n / perMilli; millis > 1e12 && millis < 1e13 {
			return int64(millis)
		}
	}
	return Never
}

// unwrap returns a string that a client has serialized.
func unwrap(text string) string {
	const java = "\xac\xed\x00\x05t" // two bytes of length follow
	switch n := len(text); {
	case n > 2 && text[0] == '"' && text[n-1] == '"':
		return strings.ReplaceAll(text[1:n-1], `\/`, "/")
	case strings.HasPrefix(text, "s:") && strings.HasSuffix(text, `";`): // PHP
		_, text, _ = strings.Cut(text[:n-2], `"`)
	case strings.HasPrefix(text, java) && n > len(java)+2:
		return text[len(java)+2:]
	}
	return text
}
