package reach

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"time"

	"agent-reach.invalid/reach/reachv1"
)

const (
	maxResultBytes  = 4 << 20
	maxMessageRunes = 8192
	maxQueued       = 1024
)

// runner turns an Invoke into a Result, with a bound on the calls that run and on those that wait.
type runner struct {
	tools  map[string]Tool
	slots  chan struct{}
	queued atomic.Int32
	log    *slog.Logger
}

// run returns nil for a read that nobody waits for any more.
func (r *runner) run(ctx context.Context, invoke *reachv1.Invoke, deadline time.Time) *reachv1.Result {
	tool, known := r.tools[invoke.Tool]
	if !known {
		return resultOf(invoke, reachv1.Outcome_OUTCOME_NOT_RUN, "", "this host does not run "+invoke.Tool)
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if !r.takeSlot(ctx, deadline) {
		return resultOf(invoke, reachv1.Outcome_OUTCOME_NOT_RUN, "", "the host is too busy to start the call in time")
	}
	defer func() { <-r.slots }()
	if invoke.Receipt != "" {
		ctx = context.WithoutCancel(ctx)
	}

	// A goroutine of its own, so that even runtime.Goexit in a tool is answered.
	ended := make(chan *reachv1.Result)
	go func() {
		var result *reachv1.Result
		defer func() {
			if cause := recover(); result == nil {
				result = r.crash(invoke, fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
			}
			ended <- result
		}()
		result = r.call(ctx, tool, invoke, deadline)
	}()
	result := <-ended
	if ctx.Err() != nil {
		return nil
	}
	return result
}

// takeSlot waits for half the time left at most. A call that starts later is likely to end late, and a late write is
// unknown to its caller, while one that never started can simply be made again.
func (r *runner) takeSlot(ctx context.Context, deadline time.Time) bool {
	select {
	case r.slots <- struct{}{}:
	default:
		defer r.queued.Add(-1)
		if r.queued.Add(1) > maxQueued {
			return false
		}
		select {
		case r.slots <- struct{}{}:
		case <-time.After(time.Until(deadline) / 2):
			return false
		case <-ctx.Done():
			return false
		}
	}
	if !time.Now().Before(deadline) {
		<-r.slots
		return false
	}
	return true
}

func (r *runner) call(ctx context.Context, tool Tool, invoke *reachv1.Invoke, deadline time.Time) *reachv1.Result {
	user, err := userFrom(invoke.User)
	if err != nil {
		return r.crash(invoke, err)
	}
	ctx = WithTraceparent(ctx, invoke.Traceparent)
	value, err := tool.run(context.WithValue(ctx, callKey{}, Call{
		ID:             invoke.CallId,
		User:           user,
		IdempotencyKey: invoke.IdempotencyKey,
		Deadline:       deadline,
		SessionID:      invoke.SessionId,
		Traceparent:    invoke.Traceparent,
		Probe:          invoke.Probe,
		handoff:        invoke.Handoff,
	}), invoke.ArgumentsJson)

	outcome, message := reachv1.Outcome_OUTCOME_OK, ""
	if refusal, ok := errors.AsType[*ToolError](err); ok {
		outcome, message, value = reachv1.Outcome_OUTCOME_TOOL_ERROR, refusal.Message, refusal.Data
	} else if ctx.Err() != nil { // A read that stops when it is told to has not crashed.
		return resultOf(invoke, reachv1.Outcome_OUTCOME_CRASHED, "", ctx.Err().Error())
	} else if err != nil {
		return r.crash(invoke, err)
	}
	text, err := encodeJSON(value)
	switch {
	case err != nil:
		return r.crash(invoke, fmt.Errorf("the result is not JSON: %w", err))
	case len(text) <= maxResultBytes:
		return resultOf(invoke, outcome, text, message)
	case outcome == reachv1.Outcome_OUTCOME_TOOL_ERROR: // TOO_LARGE would say that the tool succeeded.
		return resultOf(invoke, outcome, "", message)
	default:
		return resultOf(invoke, reachv1.Outcome_OUTCOME_TOO_LARGE, "", fmt.Sprintf("the result has %d bytes", len(text)))
	}
}

func (r *runner) crash(invoke *reachv1.Invoke, err error) *reachv1.Result {
	r.log.Error("reach: a tool crashed", "tool", invoke.Tool, "call_id", invoke.CallId, "error", err)
	return resultOf(invoke, reachv1.Outcome_OUTCOME_CRASHED, "", err.Error())
}

func resultOf(invoke *reachv1.Invoke, outcome reachv1.Outcome, text, message string) *reachv1.Result {
	return &reachv1.Result{
		InvokeId:   invoke.InvokeId,
		Receipt:    invoke.Receipt,
		Outcome:    outcome,
		ResultJson: text,
		Message:    fmt.Sprintf("%.*s", maxMessageRunes, strings.ToValidUTF8(message, "\uFFFD")),
	}
}
