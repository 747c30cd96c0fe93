package holder

import "slices"

// maxFiles bounds the work of a hook, which hashes them around each command.
const maxFiles = 64

// File is what the agents of one session know of a file. They are one holder, so
// no lease keeps them apart.
type File struct {
	Path string `json:"path"`
	// Knowing are the subagent that wrote it last and those that read it since. It
	// is empty if no subagent wrote it last.
	Knowing []string `json:"knowing,omitzero"`
	// Intact is true if it was as the holder knew it when the last command began.
	Intact bool `json:"intact,omitzero"`
}

// Meet notes a read or a write by a subagent, or by the main agent if that is empty.
func (h *Harness) Meet(subagent, path string, how Evidence) {
	i := slices.IndexFunc(h.Files, func(f File) bool { return f.Path == path })
	if i < 0 {
		h.Files = append(h.Files[max(len(h.Files)+1-maxFiles, 0):], File{Path: path})
		i = len(h.Files) - 1
	}
	switch f := &h.Files[i]; {
	case how == GuessedRead:
	case how != Printed && subagent == "":
		f.Knowing = nil
	case how != Printed:
		f.Knowing = []string{subagent}
	case f.Knowing != nil && !slices.Contains(f.Knowing, subagent):
		f.Knowing = append(f.Knowing, subagent)
	}
}

// Unseen returns one of paths that another subagent wrote and this one has not
// read. It says so once, since not every way of reading a file can be seen.
func (h *Harness) Unseen(subagent string, paths []string) (string, bool) {
	for _, f := range h.Files {
		if slices.Contains(paths, f.Path) && f.Knowing != nil && !slices.Contains(f.Knowing, subagent) {
			h.Meet(subagent, f.Path, Printed)
			return f.Path, true
		}
	}
	return "", false
}

// MarkIntact notes which files are as the holder knows them, before a command.
func (h *Harness) MarkIntact(paths []string) {
	for i, f := range h.Files {
		h.Files[i].Intact = slices.Contains(paths, f.Path)
	}
}
