package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/collector/live"
	"github.com/drover/drover/internal/mitigate"
)

// rulesAtOnce keeps the SCANs and loads of many rules from adding up.
const rulesAtOnce = 4

// TryRules tries each rule in each keyspace that it applies to, and writes nothing. It follows the
// nodes' sections, which tell it the users that the least ACL is for.
func (r *Report) TryRules(ctx context.Context, config mitigate.Config, keyspaces []live.Keyspace) {
	r.Rules = make([]Section, len(config.Rules))
	var group errgroup.Group
	group.SetLimit(rulesAtOnce)
	for i, rule := range config.Rules {
		group.Go(func() error {
			r.Rules[i] = ruleSection(ctx, rule, keyspaces)
			r.Rules[i].Checks = append(r.Rules[i].Checks, r.readRates(rule)...)
			return nil
		})
	}
	_ = group.Wait() // a failure is a finding

	r.LeastACL = nil
	var selectors []string
	for _, selector := range mitigate.LeastACL(config) {
		selectors = append(selectors, argument(selector))
	}
	for _, s := range r.Sections {
		if command := "ACL SETUSER " + argument(s.User) + " " + strings.Join(selectors, " "); s.User != "" && !slices.Contains(r.LeastACL, command) {
			r.LeastACL = append(r.LeastACL, command)
		}
	}
}

func ruleSection(ctx context.Context, rule mitigate.Rule, keyspaces []live.Keyspace) Section {
	s := Section{Name: rule.Match.String(), Description: "mitigation rule"}
	if rule.DB != 0 {
		s.Description += fmt.Sprint(" in database ", rule.DB)
	}
	var names []string
	for _, keyspace := range keyspaces {
		if names = append(names, keyspace.Name); rule.Server != "" && rule.Server != keyspace.Name {
			continue
		}
		for _, c := range tryRule(ctx, rule, keyspace) {
			if len(keyspaces) > 1 {
				c.Finding = "On " + keyspace.Name + ": " + c.Finding
			}
			s.Checks = append(s.Checks, c)
		}
	}
	switch {
	case len(keyspaces) == 0:
		s.Checks = []Check{{Name: "server", Status: Failed, Finding: "A rule needs a server; give its address."}}
	case len(s.Checks) == 0:
		s.Checks = []Check{{Name: "server", Status: Failed, Finding: fmt.Sprintf("No server is named %s, so the rule would never apply. Found: %s.", rule.Server, list(names))}}
	}
	return s
}

// readRates tells of the rule's actions that would find no popular key on a node.
func (r *Report) readRates(rule mitigate.Rule) []Check {
	nodes, actions := r.names(func(s *Section) bool { return s.readsUnseen }), rule.NeedReadRates()
	if len(nodes) == 0 || len(actions) == 0 {
		return nil
	}
	var names []string
	for _, action := range actions {
		names = append(names, string(action))
	}
	return []Check{{Name: "read rates", Status: Gap, Finding: fmt.Sprintf("On %s, %s cannot act: %s. The node's checks say how to get it.",
		list(nodes), strings.Join(names, " and "), mitigate.NoReadRates)}}
}

func tryRule(ctx context.Context, rule mitigate.Rule, keyspace live.Keyspace) (checks []Check) {
	client, err := keyspace.Client(rule.DB)
	if err != nil {
		return []Check{{Name: "redis", Status: Failed, Finding: sentence(err.Error())}}
	}
	defer client.Close()
	statuses := map[mitigate.Verdict]Status{mitigate.Pass: OK, mitigate.Warn: Gap, mitigate.Fail: Failed}
	for _, f := range mitigate.Try(ctx, rule, client) {
		// Keys that could not be read would pass for an empty cache.
		if f.Verdict == mitigate.Warn && len(checks) > 0 && checks[0].Status == Failed {
			continue
		}
		if len(f.Grant) > 0 {
			f.Text += "; grant the least ACL below"
		}
		checks = append(checks, Check{Name: f.Name, Status: statuses[f.Verdict], Finding: sentence(f.Text)})
	}
	return checks
}

// BrokenRules names the mitigation rules that could not work.
func (r *Report) BrokenRules() []string {
	return (&Report{Sections: r.Rules}).names(func(s *Section) bool {
		return slices.ContainsFunc(s.Checks, func(c Check) bool { return c.Status == Failed })
	})
}

func sentence(s string) string { return strings.ToUpper(s[:1]) + strings.TrimSuffix(s[1:], ".") + "." }
