package timeline

import (
	"iter"

	"github.com/leasefence/leasefence/api"
)

// index finds the items whose resources overlap others. An item is filed under
// each resource's key, and under each folder above it with a slash added.
type index[T comparable] map[string]map[T]struct{}

func (x index[T]) add(resources []api.Resource, item T) {
	for key := range keys(resources, "/", "") {
		if x[key] == nil {
			x[key] = map[T]struct{}{}
		}
		x[key][item] = struct{}{}
	}
}

func (x index[T]) remove(resources []api.Resource, item T) {
	for key := range keys(resources, "/", "") {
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
		for key := range keys(resources, "", "/") {
			for item := range x[key] {
				if !yield(item) {
					return
				}
			}
		}
	}
}

// keys yields those of resources, and of the folders above them with one suffix. With
// another, it also yields each resource's own key with that.
func keys(resources []api.Resource, above, below string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, r := range resources {
			for _, folder := range r.Ancestors() {
				if !yield(folder + above) {
					return
				}
			}
			if !yield(r.Key) || (below != "" && !yield(r.Key+below)) {
				return
			}
		}
	}
}
