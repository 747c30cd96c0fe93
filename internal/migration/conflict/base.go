package conflict

import (
	"context"
	"slices"
	"sync"
)

// baseFolder is what the base has in a folder, while that is being read.
type baseFolder struct {
	files func() ([]file, error)
	// graph starts to read the graph in a folder, unless it has.
	graph func(dir string) func() ([]*node, error)
}

func (r Repo) readBase(ctx context.Context, commit, folder string) *baseFolder {
	files := begin(func() ([]file, error) { return r.list(ctx, commit, folder) })
	graphs := map[string]func() ([]*node, error){}
	return &baseFolder{files, func(dir string) func() ([]*node, error) {
		if graphs[dir] == nil {
			graphs[dir] = begin(func() ([]*node, error) {
				// Its failure is reported to whoever asks for the files, which comes first.
				all, _ := files()
				return r.nodes(ctx, slices.DeleteFunc(slices.Clone(all), func(f file) bool { return !inGraph(dir, f.path) }))
			})
		}
		return graphs[dir]
	}}
}

// begin starts work, and returns what waits for it.
func begin[T any](work func() (T, error)) func() (T, error) {
	result := sync.OnceValues(work)
	go func() { _, _ = result() }()
	return result
}

func inGraph(dir, file string) bool {
	n := Parse(file)
	return n.kind == linked && n.dir == dir
}

// nodes reads Python files.
func (r Repo) nodes(ctx context.Context, files []file) ([]*node, error) {
	texts, err := r.read(ctx, files)
	nodes := make([]*node, len(texts))
	for i, text := range texts {
		nodes[i] = &node{script: readScript(text), path: files[i].path}
	}
	return nodes, err
}
