package reach

import (
	"context"
	"fmt"
	"time"

	"agent-reach.invalid/reach/reachv1"
)

// Tool is a definition with the function that runs it. Make one with [NewTool].
type Tool struct {
	definition *reachv1.ToolDefinition
	run        func(ctx context.Context, arguments string) (any, error)
	err        error
}

// NewTool joins a definition and its function. The parameters' schema is derived from In by [SchemaFor], unless the
// definition has one. A mistake in either is reported by [Client.Host].
//
// To refuse a call without having changed anything, the function returns a [*ToolError]. Any other error, or a panic,
// is a crash: the model does not see its text, and a write's outcome is unknown.
//
// A read's context ends at its deadline, or when nobody waits for it. A write's context never ends, since a write
// that stops halfway is worse than a late one. [CallFrom] reads the user and the idempotency key from either.
func NewTool[In, Out any](definition Definition, run func(context.Context, In) (Out, error)) Tool {
	if definition.Parameters == nil {
		schema, err := SchemaFor[In]()
		if err != nil {
			return Tool{err: fmt.Errorf("tool %q: %w", definition.Name, err)}
		}
		definition.Parameters = schema
	}
	message, err := definition.message()
	return Tool{definition: message, err: err, run: func(ctx context.Context, text string) (any, error) {
		arguments, err := decodeArguments[In](text)
		if err != nil {
			return nil, &ToolError{Message: "The tool did not run. Correct these arguments and call it again: " + err.Error()}
		}
		return run(ctx, arguments)
	}}
}

// Call is what a running tool knows of its call.
type Call struct {
	ID             string    // The id of the call's record.
	User           User      // Its ID is empty with no user.
	IdempotencyKey string    // Set for a write, and the same on each attempt. Pass it on to what has the effect.
	Deadline       time.Time // When the caller stops waiting.
	SessionID      string
	Traceparent    string
	Probe          bool // This is a health check.

	handoff string
}

type callKey struct{}

// CallFrom returns the call that a tool's context belongs to, or the zero Call for any other context.
func CallFrom(ctx context.Context) Call {
	call, _ := ctx.Value(callKey{}).(Call)
	return call
}
