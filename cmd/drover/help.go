package main

import (
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// flagGroup is a heading of --help, with the beginnings of its flags' names.
type flagGroup struct {
	title    string
	prefixes []string
}

// groupFlags sorts each command's flags under headings, with what most users need first.
// A flag that no heading claims stays at the top.
func groupFlags(parser *kong.Kong) error {
	groups := []flagGroup{
		{"Redis:", []string{"redis."}},
		{"Redis login:", []string{"redis.user", "redis.password", "redis.tls"}},
		{"HTTP:", []string{"web."}},
		{"The database's log, to name the query behind an incident:", []string{"query-log"}},
		{"Packet capture, in place of MONITOR:", []string{"capture."}},
		{"Kafka, for a fleet:", []string{"kafka.", "forwarder."}},
		{"Kafka login:", []string{"kafka.sasl", "kafka.user", "kafka.password", "kafka.tls"}},
		{"The secret behind masked keys:", []string{"kafka.secret"}},
		{"drover's own log:", []string{"log."}},
	}
	for _, command := range parser.Model.Children {
		place := map[*kong.Flag]int{}
		for _, flag := range command.Flags {
			for n, group := range groups { // a later group narrows an earlier one
				if slices.ContainsFunc(group.prefixes, func(prefix string) bool { return strings.HasPrefix(flag.Name, prefix) }) {
					flag.Group, place[flag] = &kong.Group{Key: group.title, Title: group.title}, n+1
				}
			}
		}
		slices.SortStableFunc(command.Flags, func(a, b *kong.Flag) int { return place[a] - place[b] })
	}
	return nil
}
