package service

import (
	"context"
	"sync"
	"time"

	"github.com/leasefence/leasefence/internal/service/timeline"
)

const (
	// storyBytes bounds all stories together, and holds a full history of
	// ordinary events. A story that outgrows it alone loses its oldest.
	storyBytes = 384 << 20
	// storyIdle is how long a story that nobody looks at is kept.
	storyIdle = 15 * time.Minute
)

// stories keeps in memory those of the namespaces that people are looking at,
// so that a query reads only the newest events from the store. A namespace that
// nobody looks at costs nothing. The zero value is ready for use.
type stories struct {
	mu   sync.Mutex
	kept map[string]*keptStory
}

type keptStory struct {
	// story holds it while no request does.
	story chan *timeline.Story
	idle  *time.Timer
	size  int
	used  time.Time
}

// use runs work on a namespace's story, one request at a time.
func (s *stories) use(ctx context.Context, namespace string, work func(*timeline.Story) error) error {
	k := s.open(namespace)
	select {
	case story := <-k.story:
		// A panic may leave a story half changed, so that one counts as empty.
		next := timeline.New()
		defer func() {
			s.resize(namespace, k, next.Size())
			k.story <- next
		}()
		err := work(story)
		next = story
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *stories) open(namespace string) *keptStory {
	s.mu.Lock()
	defer s.mu.Unlock()
	k := s.kept[namespace]
	if k == nil {
		k = &keptStory{story: make(chan *timeline.Story, 1)}
		k.story <- timeline.New()
		k.idle = time.AfterFunc(storyIdle, func() { s.resize(namespace, k, 0) })
		if s.kept == nil {
			s.kept = map[string]*keptStory{}
		}
		s.kept[namespace] = k
	}
	k.used = time.Now()
	k.idle.Reset(storyIdle)
	return k
}

// resize notes a story's size. It drops the story if that is zero, and others,
// from the longest unused, while they take too much.
func (s *stories) resize(namespace string, k *keptStory, size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if k.size = size; size == 0 && s.kept[namespace] == k {
		s.drop(namespace)
	}
	for {
		total, stalest := 0, ""
		for name, other := range s.kept {
			if total += other.size; other != k && (stalest == "" || other.used.Before(s.kept[stalest].used)) {
				stalest = name
			}
		}
		if total <= storyBytes || stalest == "" {
			return
		}
		s.drop(stalest)
	}
}

func (s *stories) drop(namespace string) {
	s.kept[namespace].idle.Stop()
	delete(s.kept, namespace)
}
