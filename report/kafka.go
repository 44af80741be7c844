package report

// KafkaReport is the state of a process's own traffic with Kafka. Whoever runs that traffic fills it in.
type KafkaReport struct {
	Topics []Topic `json:"topics"`
	// Forwarders lists those whose caches this process holds.
	Forwarders []Forwarder `json:"forwarders"`
}

// TopicRole says what a topic carries.
type TopicRole string

// The roles.
const (
	EventsTopic    TopicRole = "events"
	LogsTopic      TopicRole = "logs"
	IncidentsTopic TopicRole = "incidents"
)

// Topic is one topic that is read or written.
type Topic struct {
	Name    string    `json:"name"`
	Role    TopicRole `json:"role"`
	Up      bool      `json:"up"`
	Problem string    `json:"problem,omitempty"`
	// Messages and Bytes count what has been read, or written and acknowledged.
	Messages uint64 `json:"messages"`
	Bytes    uint64 `json:"bytes"`
	// QueuedBytes wait to be written. Dropped counts the events, or the incidents, that never were.
	QueuedBytes uint64 `json:"queued_bytes"`
	Dropped     uint64 `json:"dropped"`
	// Skipped counts the messages that were read and not used, by reason. The reasons are a fixed set.
	Skipped map[string]uint64 `json:"skipped,omitempty"`
}

// Forwarder is one drover forward, as a consumer sees it.
type Forwarder struct {
	Name  string `json:"name"`
	Cache string `json:"cache"`
	// Up is false once it has stopped or fallen silent.
	Up      bool   `json:"up"`
	Problem string `json:"problem,omitempty"`
	// LagSeconds is how old its latest message was when it was read.
	LagSeconds float64 `json:"lag_seconds"`
}
