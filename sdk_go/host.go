package reach

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"agent-reach.invalid/reach/reachv1"
)

// Host runs tools for the server. It dials in, reconnects by itself, and needs no open port.
type Host struct {
	client      *Client
	definitions []*reachv1.ToolDefinition
	registered  bool // From then on it resumes, so that an old host cannot undo a deploy.
	runner      *runner
	outbox      *outbox
	reads       sync.Map // Invoke id to the context.CancelFunc of a running read.

	work     *tally // Streams that may still deliver a call, and calls whose result must still be delivered.
	streams  sync.WaitGroup
	life     context.Context
	end      context.CancelCauseFunc
	draining context.Context
	drain    func()
	ready    chan struct{} // Closed by the first Welcome.
	greet    sync.Once
	done     chan struct{}
}

var errStopped = errors.New("reach: the host was shut down")

// Host registers the tools and runs them in the background until [Host.Shutdown]. It returns once every replica can
// send them calls, and waits for a server that is not up yet until ctx ends. After that, ctx does not matter.
func (c *Client) Host(ctx context.Context, tools ...Tool) (*Host, error) {
	h := &Host{
		client: c,
		runner: &runner{tools: map[string]Tool{}, slots: make(chan struct{}, c.config.Concurrency), log: c.config.Logger},
		outbox: newOutbox(),
		work:   newTally(),
		ready:  make(chan struct{}),
		done:   make(chan struct{}),
	}
	if len(tools) == 0 {
		return nil, errors.New("reach: a host needs at least one tool")
	}
	for _, tool := range tools {
		if tool.err != nil {
			return nil, tool.err
		}
		if tool.run == nil {
			return nil, errors.New("reach: a Tool must be made by NewTool")
		}
		if _, twice := h.runner.tools[tool.definition.Name]; twice {
			return nil, fmt.Errorf("reach: two tools are named %q", tool.definition.Name)
		}
		h.runner.tools[tool.definition.Name] = tool
		h.definitions = append(h.definitions, tool.definition)
	}
	h.life, h.end = context.WithCancelCause(context.Background())
	draining, drain := context.WithCancel(context.Background())
	h.draining, h.drain = draining, sync.OnceFunc(func() { drain(); h.work.done() })

	go func() {
		h.end(h.stayConnected())
		h.streams.Wait()
		close(h.done)
	}()
	select {
	case <-h.ready:
		return h, nil
	case <-h.done:
		return nil, h.Err()
	case <-ctx.Done():
		h.end(errStopped)
		return nil, fmt.Errorf("reach: no server at %s took the host: %w", c.config.Address, ctx.Err())
	}
}

// Serve hosts the tools until ctx ends, then drains for up to [Config.DrainTimeout]. It returns nil after a clean stop.
func (c *Client) Serve(ctx context.Context, tools ...Tool) error {
	host, err := c.Host(ctx, tools...)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-host.Done():
	}
	ctx, cancel := context.WithTimeout(context.Background(), c.config.DrainTimeout)
	defer cancel()
	return host.Shutdown(ctx)
}

// Shutdown takes no more calls, finishes those that it has, and waits until the server has stored each write's result.
// If ctx ends first it gives up and returns an error, and an unfinished write stays unknown.
func (h *Host) Shutdown(ctx context.Context) error {
	h.drain()
	select {
	case <-h.work.finished:
		h.end(errStopped)
	case <-ctx.Done():
		h.end(fmt.Errorf("reach: the host stopped before it had drained: %w", ctx.Err()))
	}
	<-h.done
	return h.Err()
}

// Done is closed when the host has stopped: by Shutdown, or by itself, as when its key is revoked.
func (h *Host) Done() <-chan struct{} { return h.done }

// Err says why the host stopped. It is nil while the host runs, and after a clean Shutdown.
func (h *Host) Err() error {
	if err := context.Cause(h.life); err != errStopped {
		return err
	}
	return nil
}
