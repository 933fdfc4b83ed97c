package main

import (
	"context"
	"errors"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"agent-reach.invalid/reach"
)

type arguments struct {
	Tag    string `json:"tag"`
	Action string `json:"action,omitempty"`
	Number int64  `json:"number,omitempty"`
}

var gates sync.Map

func gate(tag string) chan struct{} {
	found, _ := gates.LoadOrStore(tag, make(chan struct{}))
	return found.(chan struct{})
}

func host(client *reach.Client, domain string) error {
	act := func(ctx context.Context, in arguments) (any, error) {
		call := reach.CallFrom(ctx)
		var user object
		if call.User.ID != "" {
			user = object{"id": call.User.ID, "attributes": call.User.Attributes}
		}
		say(object{"event": "started", "tag": in.Tag, "key": call.IdempotencyKey, "user": user, "session_id": call.SessionID})
		switch in.Action {
		case "refuse":
			return nil, &reach.ToolError{Message: "订单不存在", Data: object{"number": in.Number}}
		case "crash":
			panic(errors.New("password=hunter2"))
		case "fill":
			return strings.Repeat("x", int(in.Number)), nil
		case "relay":
			done, err := client.Execute(ctx, reach.ExecuteRequest{Tool: in.Tag})
			if err != nil {
				return nil, err
			}
			return done.Status, nil
		case "wait":
			select {
			case <-gate(in.Tag):
			case <-ctx.Done():
				say(object{"event": "cancelled", "tag": in.Tag})
				return nil, ctx.Err()
			}
		}
		return object{"tag": in.Tag, "number": in.Number}, nil
	}
	tool := func(name string, level reach.SecurityLevel, timeout time.Duration) reach.Tool {
		return reach.NewTool(reach.Definition{
			Name:          domain + "_" + name,
			Description:   "Acts as the suite says.",
			Domain:        domain,
			SecurityLevel: level,
			Timeout:       timeout,
		}, act)
	}
	go eachLine(func(tag string) { close(gate(tag)) })
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	return client.Serve(ctx,
		tool("read", reach.ReadOnly, time.Minute),
		tool("write", reach.Write, time.Minute),
		tool("sensitive", reach.Sensitive, time.Minute),
		tool("brief_read", reach.ReadOnly, time.Second),
		tool("brief_write", reach.Write, time.Second),
	)
}
