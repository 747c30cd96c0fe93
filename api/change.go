package api

import "time"

// Limits on a Work.
const (
	MaxWorkFiles = 256
	MaxWorkBytes = 64 << 10
)

// Action says how a change was made, or what a refusal stopped.
type Action string

// The actions.
const (
	// ActionEdit is a change to the files of a work tree, by any tool.
	ActionEdit Action = "edit"
	ActionPush Action = "push"
	// ActionRun is a command under `run`, or a migration that was applied.
	ActionRun Action = "run"
	// ActionGone goes only with a read, which found a branch gone with its files unmerged.
	ActionGone Action = "gone"
	// The last two go only with a refusal.
	ActionAcquire Action = "acquire"
	// ActionSeal says that the next holder stopped what still ran under the lease.
	ActionSeal Action = "seal"
)

// Work says where a holder works and, with a change or a refusal, on what. The
// service keeps it as it was sent. Every field is optional.
type Work struct {
	Action Action `json:"action,omitzero"`
	// Tree is the work tree, as HOST:PATH.
	Tree   string `json:"tree,omitzero"`
	Branch string `json:"branch,omitzero"`
	Commit string `json:"commit,omitzero"`
	// Database tells the database that a command reached from any other.
	Database string `json:"database,omitzero"`
	Files    []File `json:"files,omitzero"`
	// MoreFiles counts those that did not fit in Files.
	MoreFiles int `json:"more_files,omitzero"`
	// Versions are the migrations that a command applied, as its tool names them.
	Versions []string `json:"versions,omitzero"`
	// Dropped are the commits of others that a push took off the branch, or their migrations that a run undid.
	Dropped []string `json:"dropped,omitzero"`
	// Rival is the holder whose work a refusal was about.
	Rival string `json:"rival,omitzero"`
}

// File is one file as a change left it.
type File struct {
	// Path is from the project's root, with slashes.
	Path string `json:"path"`
	// Blob is git's id of the content, and empty if the file was deleted.
	Blob string `json:"blob,omitzero"`
	// Was has the ids of the file's earlier contents, where they are known.
	Was []string `json:"was,omitzero"`
	// Slot is the place that a migration takes, in words. Two with one slot collide.
	Slot string `json:"slot,omitzero"`
	// Collides goes with a conflict, and is the migration that the base already has.
	Collides string `json:"collides,omitzero"`
}

// Change is a write that was reported, or an exclusive lease that ended with
// none and was not released as unused.
type Change struct {
	Holder string    `json:"holder"`
	At     time.Time `json:"at"`
	// Detail is the report's, or else the lease's note or purpose.
	Detail    string   `json:"detail"`
	Resources []string `json:"resources"`
	// Token is zero for a change that was made with no lease.
	Token Token `json:"token,omitzero"`
	Work  Work  `json:"work,omitzero"`
	// Unknown marks the one entry that stands for history which was wiped, restored
	// or pruned. It has no holder, and anything may have changed.
	Unknown bool `json:"unknown,omitzero"`
}

// StateQuery is the query of GET /v1/state. With Seen or WithinMs, the reply has
// the changes that others than Holder made after both.
type StateQuery struct {
	Resource string
	// Seen is the Revision of an earlier reply.
	Seen   string
	Holder string
	// WithinMs is an age, so that the caller's clock need not agree with the store's.
	WithinMs int64
}
