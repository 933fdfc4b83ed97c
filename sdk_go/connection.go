package reach

import (
	"context"
	"time"

	"google.golang.org/grpc"
	reconnect "google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
)

const maxMessageBytes = 64 << 20

// dial makes a connection to whichever address answers, and prefers the one at first.
func (c *Config) dial(first int) (*grpc.ClientConn, error) {
	var state resolver.State
	for i := range c.addresses {
		address := c.addresses[(first+i)%len(c.addresses)]
		state.Addresses = append(state.Addresses, resolver.Address{Addr: address, ServerName: address})
	}
	replicas := manual.NewBuilderWithScheme("reach")
	replicas.InitialState(state)
	transport := insecure.NewCredentials()
	if c.TLS != nil {
		transport = credentials.NewTLS(c.TLS)
	}
	return grpc.NewClient("reach:///"+c.addresses[0],
		grpc.WithResolvers(replicas),
		grpc.WithTransportCredentials(transport),
		grpc.WithPerRPCCredentials(bearer(c.APIKey)),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessageBytes)),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 10 * time.Second}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           reconnect.Config{BaseDelay: firstPause, Multiplier: 2, Jitter: 0.2, MaxDelay: longestPause},
			MinConnectTimeout: 3 * time.Second,
		}),
	)
}

// bearer signs each RPC. One that is made with a tool's context also carries that call's trace and handoff.
type bearer string

func (key bearer) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	metadata := map[string]string{"authorization": "Bearer " + string(key)}
	if handoff := CallFrom(ctx).handoff; handoff != "" {
		metadata["reach-handoff"] = handoff
	}
	if traceparent, _ := ctx.Value(traceKey{}).(string); traceparent != "" {
		metadata["traceparent"] = traceparent
	}
	return metadata, nil
}

func (bearer) RequireTransportSecurity() bool { return false }

type traceKey struct{}

// WithTraceparent makes the RPCs of a context part of a W3C trace. A tool's context already has its call's.
func WithTraceparent(ctx context.Context, traceparent string) context.Context {
	return context.WithValue(ctx, traceKey{}, traceparent)
}
