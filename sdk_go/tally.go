package reach

import "sync"

// tally counts unfinished work. Unlike a sync.WaitGroup, it may be added to while it is waited on.
// It starts at one, for its owner, and stays finished once it reaches zero.
type tally struct {
	finished chan struct{}

	mu    sync.Mutex
	count int
}

func newTally() *tally { return &tally{finished: make(chan struct{}), count: 1} }

// add reports false if the tally has already finished.
func (t *tally) add() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.count == 0 {
		return false
	}
	t.count++
	return true
}

func (t *tally) done() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.count--; t.count == 0 {
		close(t.finished)
	}
}
