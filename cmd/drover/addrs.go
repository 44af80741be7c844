package main

import (
	"errors"
	"os"
	"regexp"
	"strings"
)

const defaultAddr = "127.0.0.1:6379"

type addrFlags struct {
	Addrs []string `name:"redis.addr" sep:"none" placeholder:"ADDR" help:"Server to watch: host:port, or a redis://, rediss:// or unix:// URL. Repeat it for several. Default: 127.0.0.1:6379, or none if there is another source."`
}

// addrs returns the servers that were named or, if there is no source at all, the usual one.
func (f addrFlags) addrs(hasOtherSource bool) (addrs []string, _ error) {
	if _, isSet := os.LookupEnv("DROVER_REDIS_ADDR"); len(f.Addrs) == 0 && !isSet && !hasOtherSource {
		return []string{defaultAddr}, nil
	}
	for _, list := range f.Addrs {
		addrs = append(addrs, splitAddrs(list)...)
	}
	if len(addrs) == 0 && !hasOtherSource {
		return nil, errors.New("no server to watch; give --redis.addr or DROVER_REDIS_ADDR a value such as 127.0.0.1:6379")
	}
	return addrs, nil
}

var nextURL = regexp.MustCompile(`[,\s]+(?:rediss?|unix)://`)

// splitAddrs reads a list of addresses, as a variable must hold it. A password or a path may hold a
// comma, so such a URL ends only where the next URL begins.
func splitAddrs(list string) []string {
	const separators = ", \t\r\n"
	list = strings.Trim(list, separators)
	if at := nextURL.FindStringIndex(list); at != nil {
		return append(splitAddrs(list[:at[0]]), splitAddrs(list[at[0]:])...)
	}
	if strings.ContainsAny(list, "@?=") || strings.HasPrefix(list, "unix:") || strings.HasPrefix(list, "/") {
		return []string{list}
	}
	return strings.FieldsFunc(list, func(r rune) bool { return strings.ContainsRune(separators, r) })
}
