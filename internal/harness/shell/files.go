package shell

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func (w *walker) write(dir, word string, tree bool) {
	if path, ok := resolve(dir, word); ok && w.bytes <= maxBytes {
		w.bytes += len(path)
		w.Writes = append(w.Writes, Write{Path: path, Tree: tree})
	}
}

func (w *walker) writeAll(dir string, words []string, tree bool) {
	for _, word := range w.found(words) {
		w.write(dir, word, tree)
	}
}

func (w *walker) removeAll(dir string, words []string, tree bool) {
	first := len(w.Writes)
	w.writeAll(dir, words, tree)
	for i := first; i < len(w.Writes); i++ {
		w.Writes[i].Removes = true
	}
}

func (w *walker) readAll(dir string, words []string) {
	for _, word := range words {
		if path, ok := resolve(dir, word); ok && known(word) && w.bytes <= maxBytes {
			w.bytes += len(path)
			w.Reads = append(w.Reads, path)
		}
	}
}

// isFolder follows a link only if the path ends with a slash.
func isFolder(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

// files notes what the usual file tools write and print.
func (w *walker) files(name string, args []string, s *scope) {
	switch name {
	case "cat", "nl", "less", "more", "bat", "get-content":
		_, paths := mixedOptions(args, "")
		w.readAll(s.dir, paths)
	case "head", "tail":
		_, paths := mixedOptions(args, "-n -c")
		w.readAll(s.dir, paths)
	case "tee", "sponge":
		_, paths := mixedOptions(args, "")
		w.writeAll(s.dir, paths, false)
	case "touch", "truncate":
		_, paths := mixedOptions(args, "-d -r -s -t --date --reference --size")
		w.writeAll(s.dir, paths, false)
	case "rm", "unlink", "shred":
		found, words := mixedOptions(args, "")
		w.removeAll(s.dir, words, found.has("-r", "-R", "--recursive"))
		w.discard(s.dir, words...)
	case "cp", "mv", "ln", "install", "rsync":
		w.copy(s.dir, args, name == "mv")
	case "dd":
		for _, arg := range args {
			if path, ok := strings.CutPrefix(arg, "of="); ok {
				w.write(s.dir, path, false)
			}
		}
	case "sed", "gsed":
		w.sed(s.dir, args)
	case "perl", "ruby":
		if found, paths := leadingOptions(args, "-e -E -M -I"); found.has("-i") {
			w.writeAll(s.dir, paths, false)
		}
	case "apply_patch", "applypatch":
		w.writeAll(s.dir, PatchPaths(strings.Join(args, "\n")+"\n"+s.stdin), false)
	}
}

func (w *walker) copy(dir string, args []string, moves bool) {
	found, sources := mixedOptions(args, "-t -S -m --target-directory --suffix --mode")
	target, into := found.value("-t", "--target-directory")
	if !into {
		if len(sources) < 2 {
			return
		}
		sources, target = sources[:len(sources)-1], sources[len(sources)-1]
		into = (isFolder(enter(dir, target)+"/") && !found.has("-T")) || strings.HasSuffix(target, "/")
	}
	if moves {
		w.writeAll(dir, sources, true)
		w.discard(dir, slices.DeleteFunc(w.found(sources), func(word string) bool { return !isFolder(enter(dir, word)) })...)
	}
	tree := moves || found.has("-r", "-R", "-a", "--recursive", "--archive")
	if !into {
		w.write(dir, target, tree)
		return
	}
	for _, source := range sources {
		w.write(dir, target+"/"+filepath.Base(source), tree)
	}
}

func (w *walker) sed(dir string, args []string) {
	found, operands := mixedOptions(args, "-e -f --expression --file")
	if len(operands) > 0 && operands[0] == "" {
		// The empty backup suffix of BSD's -i.
		operands = operands[1:]
	}
	if !found.has("-e", "-f", "--expression", "--file") && len(operands) > 0 {
		operands = operands[1:]
	}
	if found.has("-i", "--in-place") {
		w.writeAll(dir, operands, false)
	} else {
		w.readAll(dir, operands)
	}
}

// PatchPaths returns the paths, as written, that a patch in the format of
// Codex's apply_patch adds, changes, removes or moves to.
func PatchPaths(patch string) []string {
	var paths []string
	for line := range strings.Lines(patch) {
		for _, header := range []string{"*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"} {
			if path, ok := strings.CutPrefix(strings.TrimSpace(line), header); ok {
				paths = append(paths, strings.TrimSpace(path))
			}
		}
	}
	return paths
}
