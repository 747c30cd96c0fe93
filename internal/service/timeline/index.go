package timeline

import (
	"iter"

	"github.com/leasefence/leasefence/api"
)

// index finds the items whose resources overlap others. An item is filed under
// each resource's key, and under each folder above it with a slash added.
type index[T comparable] map[string]map[T]struct{}

func (x index[T]) add(resources []api.Resource, item T) {
	for key := range keys(resources, "/") {
		if x[key] == nil {
			x[key] = map[T]struct{}{}
		}
		x[key][item] = struct{}{}
	}
}

func (x index[T]) remove(resources []api.Resource, item T) {
	for key := range keys(resources, "/") {
		if delete(x[key], item); len(x[key]) == 0 {
			delete(x, key)
		}
	}
}

// overlapping may yield an item twice, unless the caller removes it.
func (x index[T]) overlapping(resources []api.Resource) iter.Seq[T] {
	return func(yield func(T) bool) {
		if len(x) == 0 {
			return
		}
		visit := func(key string) bool {
			for item := range x[key] {
				if !yield(item) {
					return false
				}
			}
			return true
		}
		for key := range keys(resources, "") {
			if !visit(key) {
				return
			}
		}
		for _, r := range resources {
			if !visit(r.Key + "/") {
				return
			}
		}
	}
}

// keys yields those of resources, and of the folders above them with a suffix.
func keys(resources []api.Resource, suffix string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, r := range resources {
			for _, folder := range r.Ancestors() {
				if !yield(folder + suffix) {
					return
				}
			}
			if !yield(r.Key) {
				return
			}
		}
	}
}
