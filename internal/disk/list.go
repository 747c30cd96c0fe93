package disk

import (
	"context"
	"io/fs"
	"os"
)

// Listings has folders that were read, by their paths.
type Listings map[string][]fs.FileInfo

type listingsKey struct{}

// Share returns a context under which List reads each folder once, for steps that follow one another.
func (l Listings) Share(ctx context.Context) context.Context {
	return context.WithValue(ctx, listingsKey{}, l)
}

// List returns what is in a folder, in no order. It follows no link in it.
func List(ctx context.Context, dir string) ([]fs.FileInfo, error) {
	shared, _ := ctx.Value(listingsKey{}).(Listings)
	if infos, read := shared[dir]; read {
		return infos, nil
	}
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = folder.Close() }()
	infos, err := folder.Readdir(0)
	if err == nil && shared != nil {
		shared[dir] = infos
	}
	return infos, err
}
