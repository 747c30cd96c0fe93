package conflict

import (
	"context"
	"path"
	"slices"
	"strings"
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
				nodes, read := r.grepNodes(ctx, commit, dir)
				// Its failure is reported to whoever asks for the files, which comes first.
				all, _ := files()
				rest, err := r.nodes(ctx, slices.DeleteFunc(slices.Clone(all), func(f file) bool { return read[f.path] || !inGraph(dir, f.path) }))
				return append(nodes, rest...), err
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

// grepNodes reads a commit's graph as the lines that lack a control character. That is twice as
// quick as cat-file, which writes each file by itself, but it passes over empty and unreadable ones.
func (r Repo) grepNodes(ctx context.Context, commit, dir string) (nodes []*node, read map[string]bool) {
	args := strings.Fields("grep -z --text --heading --threads=1 --no-color --no-line-number --no-column --no-full-name --no-recurse-submodules -vFe \x01")
	output, err := r.git().Run(ctx, append(args, commit, "--", path.Join(dir, "*.py"))...)
	if err != nil {
		return nil, nil
	}
	files := strings.Split("\n"+output, "\n"+commit+":"+dir)[1:]
	read = make(map[string]bool, len(files))
	for _, file := range files {
		name, source, _ := strings.Cut(file, "\n")
		if name = dir + name; inGraph(dir, name) {
			nodes, read[name] = append(nodes, &node{script: readScript(strings.TrimPrefix(source, "\ufeff")), path: name}), true
		}
	}
	return nodes, read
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
