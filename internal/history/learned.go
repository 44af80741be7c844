package history

import (
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/zeebo/xxh3"
	bolt "go.etcd.io/bbolt"

	"github.com/drover/drover/detector"
	"github.com/drover/drover/internal/mask"
)

const (
	// maxLearnedBytes are kept over all keyspaces, and roundBytes of them written in one round. Both are after compression.
	maxLearnedBytes = 32 << 20
	roundBytes      = 512 << 10
	maxKeyspaces    = 1024
	// Of a keyspace's parts that have only drifted, a round looks at driftParts, and stops when it has driftBytes to write.
	driftParts, driftBytes = 16, 4 << 10
	// A part's news is paid for at newsRate bytes a second. One that owes more than newsCredit is restless, and takes turns with those.
	newsRate, newsCredit = 16, time.Hour
	// labelPart is stored beside a detector's own parts.
	labelPart = "label"
)

// Keyspace tells whose a detector's memory is.
type Keyspace struct {
	Cache, Name string
	// Nodes are known by the same names when the keyspace is not: it is named after the first address that answered.
	Nodes []string
}

func (k Keyspace) prefix() string { return k.Cache + "\x00" + k.Name + "\x00" }

// label says which nodes a memory was learned from, and when.
type label struct {
	Nodes []string  `json:"nodes"`
	At    time.Time `json:"at"`
}

// part is the latest of one part of a memory.
type part struct {
	// sealed is nil for one that is to be deleted.
	sealed []byte
	// sum is of its text, and lesson is the number of the one that it is from.
	sum, gist, lesson uint64
	paidAt            time.Time
	// round is when it was last written, and stored is true if it has not changed since.
	round  int
	stored bool
}

type memory struct {
	label
	parts map[string]*part
	// rest is the last lesson, as long as some of its parts wait for their turn.
	rest *lesson
}

type lesson struct {
	label
	memory *detector.Memory
	number uint64
}

// learned holds what the detectors have learned, sealed, by the prefix of each keyspace.
type learned struct {
	names    detector.Names
	aead     cipher.AEAD
	maxBytes int
	round    int

	// mu is held only for moments, since the detectors take it. Only the disk's goroutine changes memories.
	mu       sync.Mutex
	lessons  map[string]lesson
	taught   uint64
	news     bool
	memories map[string]*memory
}

func newLearned(masker *mask.Masker, secret string, maxBytes int) *learned {
	key := sha256.Sum256([]byte("drover history\x00" + secret))
	block, _ := aes.NewCipher(key[:]) // neither can fail with a key of this size
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	unchanged := func(show func(string) string) func(string) bool {
		return func(name string) bool { return utf8.ValidString(name) && show(name) == mask.Escape(name) }
	}
	return &learned{
		names: detector.Names{Key: unchanged(masker.Key), Pattern: unchanged(masker.Pattern)}, aead: aead, maxBytes: maxBytes,
		lessons: map[string]lesson{}, memories: map[string]*memory{},
	}
}

// Stores reports whether there is any use in calling Remember.
func (h *History) Stores() bool { return h.disk != nil && h.disk.Folder != "" }

// Remember takes what a detector has learned, in place of what it had before. It is written after the next report.
func (h *History) Remember(k Keyspace, m *detector.Memory) {
	l := h.disk.learned
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, known := l.lessons[k.prefix()]; m != nil && (known || len(l.lessons) < maxKeyspaces) {
		l.taught++
		l.lessons[k.prefix()], l.news = lesson{label{k.Nodes, h.now()}, m, l.taught}, true
	}
}

// waiting reports, once, that there are new lessons.
func (l *learned) waiting() (news bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	news, l.news = l.news, false
	return news
}

// Recall returns the latest that was learned of a keyspace, or nil.
func (h *History) Recall(k Keyspace) *detector.Memory {
	l := h.disk.learned
	prefix, parts := l.find(k, h.now().Add(-h.retention))
	for name, sealed := range parts {
		if parts[name] = l.open(prefix+name, sealed); parts[name] == nil {
			delete(parts, name)
		}
	}
	m, err := detector.ReadMemory(parts)
	if err != nil {
		h.disk.Logger.Warn("what was learned before cannot be read, and is learned anew", "keyspace", mask.Printable(k.Name), "err", mask.Printable(err.Error()))
	}
	return m
}

// find prefers the latest memory that shares a node with the keyspace, and then one of its name.
func (l *learned) find(k Keyspace, oldest time.Time) (best string, sealed map[string][]byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	best, latest := k.prefix(), time.Time{}
	for prefix, m := range l.memories {
		at := m.At
		if prefix == k.prefix() {
			at = at.Add(time.Minute) // of those that one run has left, its own is the one
		}
		shares := slices.ContainsFunc(k.Nodes, func(node string) bool { return slices.Contains(m.Nodes, node) })
		if shares && strings.HasPrefix(prefix, k.Cache+"\x00") && at.After(latest) {
			best, latest = prefix, at
		}
	}
	sealed = map[string][]byte{}
	if m := l.memories[best]; m != nil && !m.At.Before(oldest) {
		for name, p := range m.parts {
			sealed[name] = p.sealed
		}
	}
	return best, sealed
}

// open returns nil for a part that another secret has sealed.
func (l *learned) open(key string, sealed []byte) []byte {
	data, err := l.aead.Open(nil, nil, sealed, []byte(key))
	if err == nil {
		data, err = expand(data)
	}
	if err != nil {
		return nil
	}
	return data
}

// load takes in a file's memories. Those already here are newer, and are to be written in their place.
func (l *learned) load(tx *bolt.Tx, progress func()) error {
	stored := map[string]*memory{}
	err := tx.Bucket([]byte(learnedBucket)).ForEach(func(key, value []byte) error {
		progress()
		sealed, err := checked(key, value)
		cut := strings.LastIndexByte(string(key), 0) + 1
		prefix, name := string(key[:cut]), string(key[cut:])
		if stored[prefix] == nil {
			stored[prefix] = &memory{parts: map[string]*part{}}
		}
		if stored[prefix].parts[name] = (&part{sealed: slices.Clone(sealed), stored: true}); name == labelPart {
			_ = json.Unmarshal(l.open(string(key), sealed), &stored[prefix].label) // with no time it is deleted as too old
		}
		return err
	})
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, m := range l.memories {
		for _, p := range m.parts {
			p.stored = false
		}
	}
	for prefix, old := range stored {
		m := cmp.Or(l.memories[prefix], old)
		for name := range old.parts {
			m.parts[name] = cmp.Or(m.parts[name], new(part))
		}
		l.memories[prefix] = m
	}
	return nil
}

// maskAgain leaves of each memory what may be named now.
func (l *learned) maskAgain() {
	for prefix, m := range l.memories {
		parts := map[string][]byte{}
		for name, p := range m.parts {
			if data := l.open(prefix+name, p.sealed); data != nil {
				parts[name] = data
			}
			p.stored = false
		}
		was, _ := detector.ReadMemory(parts) // what cannot be read goes
		l.take(prefix, lesson{label: m.label, memory: was}, true)
	}
}

// take seals the parts of a lesson that have changed: all, or those with news and a few that have drifted. With no memory in it, all parts go.
func (l *learned) take(prefix string, from lesson, all bool) {
	var fresh map[string]detector.Part
	if from.memory != nil {
		fresh = from.memory.Parts(l.names)
		fresh[labelPart] = detector.Part{Encode: func() ([]byte, error) { return json.Marshal(from.label) }}
	}
	room, before, next := l.maxBytes, map[string]*part{}, &memory{label: from.label, parts: map[string]*part{}}
	for other, m := range l.memories {
		if other == prefix {
			before = m.parts
			continue
		}
		for name, p := range m.parts {
			room -= len(other) + len(name) + len(p.sealed)
		}
	}
	var drifted []string
	for name, now := range fresh {
		was := cmp.Or(before[name], new(part))
		if next.parts[name] = was; all || now.Gist == 0 {
			next.parts[name] = l.seal(prefix+name, now, from.number, *was)
		} else if owed := max(was.paidAt.Sub(from.At), 0); now.Gist != was.gist && owed < newsCredit {
			p := l.seal(prefix+name, now, from.number, *was)
			next.parts[name], p.paidAt = p, from.At.Add(owed+time.Duration(len(p.sealed)/newsRate)*time.Second)
		} else if was.lesson != from.number {
			drifted = append(drifted, name)
		}
	}
	slices.SortFunc(drifted, func(a, b string) int {
		return cmp.Or(cmp.Compare(before[a].lesson, before[b].lesson), cmp.Compare(a, b))
	})
	for i, bytes := 0, 0; i < len(drifted) && next.rest == nil; i++ {
		if name := drifted[i]; i == driftParts || bytes >= driftBytes {
			next.rest = &from
		} else if next.parts[name] = l.seal(prefix+name, fresh[name], from.number, *before[name]); !next.parts[name].stored {
			bytes += len(next.parts[name].sealed)
		}
	}
	// Patterns come last, as the parts that a memory can best do without.
	for _, name := range slices.SortedFunc(maps.Keys(fresh), func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }) {
		if p := next.parts[name]; len(prefix)+len(name)+len(p.sealed) <= room {
			room -= len(prefix) + len(name) + len(p.sealed)
		} else {
			delete(next.parts, name)
		}
	}
	for name := range before {
		next.parts[name] = cmp.Or(next.parts[name], new(part))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.memories[prefix] = next
}

// seal returns p brought up to date. A part that cannot be encoded stays as it was.
func (l *learned) seal(key string, from detector.Part, lesson uint64, p part) *part {
	if text, err := from.Encode(); err == nil && xxh3.Hash(text) != p.sum {
		p.sealed, p.sum, p.stored = l.aead.Seal(nil, nil, compress(text), []byte(key)), xxh3.Hash(text), false
	}
	p.gist, p.lesson = from.Gist, lesson
	return &p
}

// change is a part to be written or deleted.
type change struct {
	prefix, name string
	*part
}

func (c change) write(tx *bolt.Tx) error {
	key := []byte(c.prefix + c.name)
	if c.sealed == nil {
		return tx.Bucket([]byte(learnedBucket)).Delete(key)
	}
	return putBytes(tx, learnedBucket, key, c.sealed)
}

// changes takes in the lessons, and returns what to write: all, or a round's worth of the parts that have waited longest.
func (l *learned) changes(oldest time.Time, all bool) (changes []change) {
	l.mu.Lock()
	lessons := l.lessons
	l.lessons = map[string]lesson{}
	l.mu.Unlock()
	for prefix, m := range l.memories {
		if m.At.Before(oldest) {
			l.take(prefix, lesson{}, true)
		} else if _, newer := lessons[prefix]; m.rest != nil && !newer {
			lessons[prefix] = *m.rest
		}
	}
	for prefix, from := range lessons {
		l.take(prefix, from, all)
	}
	for prefix, m := range l.memories {
		for name, p := range m.parts {
			if !p.stored {
				changes = append(changes, change{prefix, name, p})
			}
		}
	}
	// The parts that keep an incident from paging anew have a head start on the patterns.
	const headStart = 8
	turn := func(c change) int { return c.round + headStart*strings.Count(c.name, "/") }
	slices.SortFunc(changes, func(a, b change) int { return cmp.Compare(turn(a), turn(b)) })
	bytes := 0
	for i, c := range changes {
		if bytes += len(c.sealed); bytes > roundBytes && i > 0 && !all {
			return changes[:i]
		}
	}
	return changes
}

func (l *learned) written(changes []change) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(changes) > 0 {
		l.round++
	}
	for _, c := range changes {
		if c.stored, c.round = true, l.round; c.sealed == nil {
			if delete(l.memories[c.prefix].parts, c.name); len(l.memories[c.prefix].parts) == 0 {
				delete(l.memories, c.prefix)
			}
		}
	}
}
