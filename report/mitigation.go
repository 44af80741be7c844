package report

import "time"

// Action is a kind of mitigation.
type Action string

// The actions.
const (
	TTLBump    Action = "ttl_bump"
	Refresh    Action = "refresh"
	NullMarker Action = "null_marker"
	Spread     Action = "spread"
	Prewarm    Action = "prewarm"
)

// Actions lists every action.
func Actions() []Action { return []Action{TTLBump, Refresh, NullMarker, Spread, Prewarm} }

// Result is how an action came out.
type Result string

// The results.
const (
	Done    Result = "done"
	DryRun  Result = "dry_run"
	Skipped Result = "skipped" // it turned out to be needless or unsafe
	Limited Result = "limited" // a cap on actions held it back
	Failed  Result = "failed"
)

// Results lists every result.
func Results() []Result { return []Result{Done, DryRun, Skipped, Limited, Failed} }

// MitigationReport is the part of a Report that mitigation fills in.
type MitigationReport struct {
	// Mode is off, dry-run or on.
	Mode string `json:"mode"`
	// Recent holds the latest actions, oldest first.
	Recent []Mitigation      `json:"recent"`
	Totals []MitigationTotal `json:"totals"`
	Rules  []RuleStatus      `json:"rules"`
	// ReloadFailed is true while the last attempt to reload the rules has failed.
	ReloadFailed bool `json:"reload_failed,omitempty"`
}

// Mitigation is one action, on one key or on Count keys of a rule.
type Mitigation struct {
	At     time.Time `json:"at"`
	Rule   string    `json:"rule"`
	Action Action    `json:"action"`
	DB     uint32    `json:"db"`
	Key    string    `json:"key,omitempty"`
	Count  uint64    `json:"count"`
	Result Result    `json:"result"`
	// Reason never holds a key or a value.
	Reason string `json:"reason"`
}

// MitigationTotal counts the keys that an action has come out for in one way, since the start.
type MitigationTotal struct {
	Action Action `json:"action"`
	Result Result `json:"result"`
	Count  uint64 `json:"count"`
}

// RuleStatus is the state of one rule.
type RuleStatus struct {
	Rule string `json:"rule"`
	// BreakerOpen is true while the origin is given a rest after failures.
	BreakerOpen bool `json:"breaker_open"`
	// Misrouted is true while the origin says "not found" for ids that are known to exist.
	Misrouted bool `json:"misrouted"`
	// Stopped lists the actions that were given up because they had no effect.
	Stopped []StoppedAction `json:"stopped"`
	// Held lists the actions that cannot act for now, on some keys or on all.
	Held []StoppedAction `json:"held"`
}

// StoppedAction is an action that was given up or is held back, and why.
type StoppedAction struct {
	Action Action `json:"action"`
	Reason string `json:"reason"`
}
