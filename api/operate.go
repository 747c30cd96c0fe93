package api

import "time"

// Role is what an API key may do. Each includes those before it.
type Role string

// The roles.
const (
	// RoleReader may look and check.
	RoleReader Role = "reader"
	// RoleAgent may also hold leases.
	RoleAgent Role = "agent"
	// RoleAdmin may also revoke, set the floor and make backups.
	RoleAdmin Role = "admin"
)

// Identity is the reply to GET /v1/whoami.
type Identity struct {
	// Key is the API key's name. It is empty if the service has no keys, in
	// which case every caller is an admin.
	Key  string `json:"key"`
	Role Role   `json:"role"`
	// Namespaces and Prefixes limit the key, unless they are empty.
	Namespaces []string `json:"namespaces"`
	Prefixes   []string `json:"prefixes"`
}

// Health is the reply to GET /healthz.
type Health struct {
	Status  string `json:"status"`
	Version string `json:"version"`
}

// Readiness is the reply to GET /readyz, when the store can record a grant.
type Readiness struct {
	Health
	// Store is "embedded" or "redis".
	Store string `json:"store"`
	// Warnings name each store setting that weakens a promise, and the remedy.
	Warnings []string `json:"warnings"`
}

// Backup is the reply to POST /v1/backup.
type Backup struct {
	// Path is a folder on the server's machine.
	Path string    `json:"path"`
	AsOf time.Time `json:"as_of"`
}
