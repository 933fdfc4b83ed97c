package reach

import (
	"context"
	"math/rand/v2"
	"time"
)

const (
	firstPause   = 50 * time.Millisecond
	longestPause = time.Second
	forever      = time.Duration(1<<63 - 1)
)

// backoff is a pause that doubles. Its jitter keeps clients from returning all at once.
type backoff struct {
	since time.Time
	last  time.Duration
}

// wait pauses, and reports whether to try again: not once patience has passed since the first pause.
func (b *backoff) wait(ctx context.Context, patience time.Duration) bool {
	if b.since.IsZero() {
		b.since = time.Now()
	}
	if time.Since(b.since) >= patience {
		return false
	}
	b.last = min(max(2*b.last, firstPause), longestPause)
	select {
	case <-time.After(b.last/2 + rand.N(b.last/2)):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
