package report

// Stored is what the server holds of a pattern now, estimated from a sample of its keys.
type Stored struct {
	Keys uint64 `json:"keys"`
	// Bytes is the memory that they take.
	Bytes           uint64 `json:"bytes"`
	KeysWithoutTTL  uint64 `json:"keys_without_ttl"`
	BytesWithoutTTL uint64 `json:"bytes_without_ttl"`
	// GrowthPerHour is how fast BytesWithoutTTL has been rising. It is zero unless the rise is sure, and has lasted.
	GrowthPerHour float64 `json:"growth_bytes_per_hour,omitempty"`
}

// BigKey is a large key that is in use. They are listed by Rate, highest first.
type BigKey struct {
	Cache    string `json:"cache,omitempty"`
	DB       uint32 `json:"db"`
	Key      string `json:"key"`
	Pattern  string `json:"pattern"`
	Keyspace string `json:"keyspace,omitempty"`
	// Bytes is its size, and Rate what its reads and writes move in a second.
	Bytes uint64  `json:"bytes"`
	Rate  float64 `json:"bytes_per_second"`
}
