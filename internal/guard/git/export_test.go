package git

import (
	"context"
)

// Push is Remote.Push for one branch.
func (b *Branch) Push(ctx context.Context, request PushRequest) (Pushed, error) {
	pushed, err := b.remote.Push(ctx, []Part{{b, request}}, nil, Options{})
	return pushed[0], err
}
