package api

import "time"

// StatsQuery selects the leases of GET /v1/stats. Every field is optional.
type StatsQuery struct {
	// Resource selects the leases that overlap it.
	Resource string
	Since    time.Time
}

// Stats is what the history says about how leases are used, and which TTL fits.
type Stats struct {
	Window StatsWindow `json:"window"`
	// Overall counts each lease once, however many resources it has.
	Overall Usage `json:"overall"`
	// Resources are the busiest ones, and MoreResources counts the rest.
	Resources     []ResourceUsage `json:"resources"`
	MoreResources int             `json:"more_resources"`
	// Reservations are the longest of the leases held for ReservationMs or more.
	Reservations  []Reservation `json:"reservations"`
	ReservationMs int64         `json:"reservation_ms"`
	AsOf          time.Time     `json:"as_of"`
}

// StatsWindow says what was read.
type StatsWindow struct {
	// From and To are the times of the oldest and newest event, if there is one.
	From   time.Time `json:"from,omitzero"`
	To     time.Time `json:"to,omitzero"`
	Events int       `json:"events"`
	// Truncated is true if there are older events that were not read.
	Truncated bool `json:"truncated"`
	// HeldTruncated is true if there are held leases that were not read.
	HeldTruncated bool `json:"held_truncated"`
}

// ResourceUsage is the Usage of the leases that name one resource.
type ResourceUsage struct {
	Resource string `json:"resource"`
	Usage
}

// Usage describes a set of leases.
type Usage struct {
	Leases int `json:"leases"`
	// Lapsed counts those that passed their deadline at least once, and
	// Abandoned those of them whose holder has not come back.
	Lapsed    int `json:"lapsed"`
	Abandoned int `json:"abandoned"`
	// Fenced counts those that were refused at least once, and FenceRate is
	// their share of Leases.
	Fenced       int     `json:"fenced"`
	FenceRate    float64 `json:"fence_rate"`
	Reservations int     `json:"reservations"`

	// Hold is the time from the grant to the end or the last lapse.
	Hold Distribution `json:"hold"`
	// Gap has one value a lease: the longest silence that its holder came back from.
	Gap  Distribution `json:"gap"`
	Wait Distribution `json:"wait"`

	// TTLMs is the TTL that most of the leases had.
	TTLMs int64 `json:"ttl_ms"`
	// EnoughData is false if there are too few gaps to advise from, in which
	// case there are no Candidates and no RecommendedTTLMs.
	EnoughData       bool           `json:"enough_data"`
	Candidates       []TTLCandidate `json:"candidates"`
	RecommendedTTLMs int64          `json:"recommended_ttl_ms,omitzero"`
	// Advice says the above in a sentence or two.
	Advice string `json:"advice"`
}

// Distribution has nearest-rank percentiles, which are zero if Count is.
type Distribution struct {
	Count int   `json:"count"`
	P50Ms int64 `json:"p50_ms"`
	P90Ms int64 `json:"p90_ms"`
	P99Ms int64 `json:"p99_ms"`
	MaxMs int64 `json:"max_ms"`
}

// TTLCandidate is what one TTL would have cost, both ways.
type TTLCandidate struct {
	// TTLMs is also the longest that one dead holder would block.
	TTLMs int64 `json:"ttl_ms"`
	// WouldLapse counts the leases that would have lapsed under a live holder,
	// and LapseRate is their share of Gap.Count.
	WouldLapse int     `json:"would_lapse"`
	LapseRate  float64 `json:"lapse_rate"`
	// BlockedMs is how long the abandoned leases would have blocked in all.
	BlockedMs int64 `json:"blocked_ms"`
}

// Reservation is a lease that was held too long to be one piece of work.
type Reservation struct {
	Resources []string  `json:"resources"`
	Holder    string    `json:"holder"`
	Token     Token     `json:"token"`
	GrantedAt time.Time `json:"granted_at"`
	HeldMs    int64     `json:"held_ms"`
	StillHeld bool      `json:"still_held"`
}
