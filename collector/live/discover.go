package live

import (
	"context"
	"errors"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	maxNodes = 1024
	// topologyAnswer is the wait for one node's view of the topology, when others can be asked.
	topologyAnswer = time.Second
)

// listed is a node as a seed tells of it.
type listed struct {
	name string
	// id is the node's id in its cluster, or the run id that a Sentinel knows it by.
	id string
	// primary names the node that it follows, and succeeds the primary whose place it has just taken.
	primary, succeeds string
	// slots is the first range of slots that it holds, and allSlots has every range.
	slots, allSlots string
	// myself marks the node that was asked. Without discovery it keeps the name that the user gave,
	// announced is the one that its cluster knows, and the others are unwatched.
	myself, unwatched bool
	announced         string
}

// group is the nodes that hold one set of keys.
type group struct {
	keyspace string
	nodes    []listed
	// joined is the keyspace of an earlier seed that turned out to hold the same keys.
	joined string
}

// seed is an address that the user gave. Its own goroutine reads the topology behind it.
type seed struct {
	source *Source
	// address is the model for the addresses of the nodes that are found, and nodeUser their login
	// if it is not the seed's.
	address  url.URL
	nodeUser *url.Userinfo
	// master is the one Sentinel master that is wanted, and plain the one whose keyspace has no suffix.
	master, plain string
	sharesName    bool

	mode   string
	secure bool
	info   Info
	// asked is the connection to the node that answered last, and peers are the others that could.
	asked *control
	peers []string
	last  []group
}

func parseSeeds(addrs []string, opts Options) ([]*seed, error) {
	var seeds []*seed
	for _, addr := range addrs {
		s, err := parseSeed(addr, opts)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(seeds, func(o *seed) bool { return o.name() == s.name() && o.master == s.master }) {
			continue
		}
		for _, other := range seeds {
			if other.name() == s.name() {
				other.sharesName, s.sharesName = true, true
			}
		}
		seeds = append(seeds, s)
	}
	return seeds, nil
}

// parseSeed takes out of addr the options that go-redis gives to Sentinel URLs.
func parseSeed(addr string, opts Options) (*seed, error) {
	s := &seed{}
	if u, err := url.Parse(strings.TrimSpace(addr)); err == nil && strings.Contains(addr, "://") {
		query := u.Query()
		if query.Has("username") || query.Has("password") {
			s.nodeUser = url.UserPassword(query.Get("username"), query.Get("password"))
		}
		if s.master = query.Get("master_name"); s.master != "" || s.nodeUser != nil {
			for _, option := range []string{"master_name", "username", "password"} {
				query.Del(option)
			}
			u.RawQuery = query.Encode()
			addr = u.String()
		}
		if s.address = *u; u.Scheme == "unix" {
			s.address = url.URL{Scheme: "redis", User: u.User}
		}
	}
	opts.Addr = addr
	var err error
	s.source, err = New(opts)
	return s, err
}

func (s *seed) name() string { return s.source.Name() }

// sourceFor returns a source for a node that the seed lists.
func (s *seed) sourceFor(name string, opts Options) (*Source, error) {
	if name == s.name() {
		opts.Addr = s.source.opts.Addr
		return New(opts)
	}
	if s.mode == "sentinel" && s.nodeUser != nil {
		return s.sourceAt(name, s.nodeUser, opts)
	}
	return s.sourceAt(name, s.address.User, opts)
}

func (s *seed) sourceAt(name string, user *url.Userinfo, opts Options) (*Source, error) {
	opts.Addr = name // with no scheme, TLS is left to opts.Login, as it is for the seed
	if address := s.address; address.Scheme != "" {
		address.Host, address.User = name, user
		opts.Addr = address.String()
	}
	// Nodes announce IP addresses, which a certificate that is made out to a name does not hold.
	host, _, _ := net.SplitHostPort(name)
	if seedHost, _, err := net.SplitHostPort(s.name()); err == nil && net.ParseIP(seedHost) == nil && net.ParseIP(host) != nil {
		opts.Login = withServerName(opts.Login, host, seedHost)
	}
	return New(opts)
}

// withServerName returns a login that checks a certificate for name where it would for host.
func withServerName(login func(*redis.Options) error, host, name string) func(*redis.Options) error {
	return func(server *redis.Options) (err error) {
		if login != nil {
			err = login(server)
		}
		if config := server.TLSConfig; config != nil && (config.ServerName == "" || config.ServerName == host) {
			server.TLSConfig = config.Clone()
			server.TLSConfig.ServerName = name
		}
		return err
	}
}

func (s *seed) usesTLS() bool {
	server, err := s.source.connectOptions()
	return err == nil && server.TLSConfig != nil
}

// resolve finds out what the seed is, and lists its nodes. The connection lasts until ctx ends or close.
func (s *seed) resolve(ctx context.Context) ([]group, error) {
	s.close()
	s.asked = &control{source: s.source}
	var err error
	if s.info, err = s.asked.readInfo(ctx, Info{}); err != nil {
		return nil, err
	}
	if s.mode = s.info.Mode; !s.info.Known {
		if s.mode, err = s.asked.readMode(ctx); err != nil {
			return nil, err
		}
	}
	alone := []group{{keyspace: s.name(), nodes: []listed{{name: s.name()}}}}
	switch {
	case s.mode != "sentinel" && (s.master != "" || s.nodeUser != nil):
		return nil, &accessError{"the options master_name, username and password", errors.New("it is not a Sentinel"),
			"give a Sentinel's address, or leave them out and put the password " + urlWithPassword}
	case s.mode == "sentinel" && s.source.opts.NoDiscovery:
		return nil, &accessError{"to be watched with --redis.no-discovery", errSentinel,
			"give the address of the Redis itself, or leave the flag out"}
	case !s.hasTopology():
		s.close()
		return alone, nil
	}
	s.secure = s.usesTLS()
	groups, err := s.read(ctx)
	if s.mode == "cluster" && refused(err) {
		loss := "the cluster's other nodes go unseen"
		if s.source.opts.NoDiscovery {
			loss = "the node's shard may be misnamed"
		}
		s.source.log.Warn("Redis refused CLUSTER NODES, so "+loss+". Grant +cluster|nodes.", "err", err)
		s.mode = "" // it is not asked again
		s.close()
		return alone, nil
	}
	return groups, err
}

func (s *seed) hasTopology() bool { return s.mode == "cluster" || s.mode == "sentinel" }

func (s *seed) read(ctx context.Context) (groups []group, err error) {
	if s.mode == "cluster" {
		groups, err = s.readCluster(ctx)
	} else {
		groups, err = s.readSentinel(ctx)
	}
	if err == nil {
		s.last = groups
	}
	return groups, err
}

// reread lists the nodes again. After a failure, the next call asks another node.
func (s *seed) reread(ctx context.Context) ([]group, error) {
	groups, err := s.read(ctx)
	if len(s.peers) == 0 {
		return groups, err
	}
	if i := slices.Index(s.peers, s.asked.source.Name()); err != nil || i < 0 {
		if next, err := s.sourceAt(s.peers[(i+1)%len(s.peers)], s.address.User, s.source.opts); err == nil {
			s.close()
			next.timing.answer = topologyAnswer
			s.asked = &control{source: next}
		}
	}
	return groups, err
}

func (s *seed) close() {
	if s.asked != nil {
		s.asked.close()
	}
}

// field returns the item that follows name in a reply of names and values.
func field(items []string, name string) string {
	for i := 0; i+1 < len(items); i += 2 {
		if items[i] == name {
			return items[i+1]
		}
	}
	return ""
}

// Discover returns a source for every node behind addrs, each node once. A seed that cannot be
// reached stands for itself, so that trying it tells why. The error is for a malformed address, or
// for a Sentinel that does not tell of its nodes.
func Discover(ctx context.Context, addrs []string, opts Options) ([]*Source, error) {
	nodes, err := discover(ctx, addrs, opts)
	if err != nil {
		return nil, err
	}
	sources := make([]*Source, len(nodes))
	for i, n := range nodes {
		if sources[i], err = n.seed.sourceFor(n.name, opts); err != nil {
			return nil, err
		}
	}
	return sources, nil
}

func discover(ctx context.Context, addrs []string, opts Options) ([]placed, error) {
	seeds, err := parseSeeds(addrs, opts)
	if err != nil {
		return nil, err
	}
	views, failures := make([]*view, len(seeds)), make([]error, len(seeds))
	var asking sync.WaitGroup
	for i, s := range seeds {
		asking.Go(func() {
			defer s.close()
			groups, err := s.resolve(ctx)
			if err != nil {
				groups = []group{{keyspace: s.name(), nodes: []listed{{name: s.name()}}}}
				if s.mode == "sentinel" || s.mode != "" && isAccessError(err) {
					failures[i] = s.source.describe(err)
				}
			}
			views[i] = &view{seed: s, groups: groups}
		})
	}
	asking.Wait()
	if err := errors.Join(failures...); err != nil {
		return nil, err
	}
	t := topology{views: views, heard: map[string]*hearsay{}}
	for _, s := range seeds {
		t.about(s.name()).Info = s.info
	}
	nodes, _ := t.nodes()
	return nodes, nil
}
