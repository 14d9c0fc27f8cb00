package client

import (
	"container/list"
	"sync"
)

// turns lets one call at a time send for a company, in the order of the calls. Without it a retry, or a
// slow connection, would let a later request overtake.
type turns struct {
	mu    sync.Mutex
	lines map[string]*line
}

type line struct {
	waiting list.List
	// down is the holder's, and passes to the next, so that many calls don't each wait out one outage.
	down outage
}

type turn struct {
	*line
	ready   chan struct{}
	release func()
}

// take joins the company's line. The turn's release may be called early, and more than once.
func (t *turns) take(company string) *turn {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lines == nil {
		t.lines = map[string]*line{}
	}
	ready, l := make(chan struct{}), t.lines[company]
	if l == nil {
		l = new(line)
		t.lines[company] = l
		close(ready)
	}
	place := l.waiting.PushBack(ready)
	return &turn{line: l, ready: ready, release: sync.OnceFunc(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		held := l.waiting.Front() == place
		l.waiting.Remove(place)
		if next := l.waiting.Front(); next == nil {
			delete(t.lines, company)
		} else if held {
			close(next.Value.(chan struct{}))
		}
	})}
}
