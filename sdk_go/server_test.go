package reach_test

import (
	"context"
	"net"
	"os"
	"sync"
	"testing"

	"agent-reach.invalid/reach/reachv1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"
)

// relay is a stand-in for the server, so that examples and tests run with Go alone. It hands each call to the host
// that said Hello last, and checks nothing. The conformance suite runs the SDK against a real server.
type relay struct {
	reachv1.UnimplementedCatalogServiceServer
	reachv1.UnimplementedGatewayServiceServer
	reachv1.UnimplementedHostServiceServer

	mu          sync.Mutex
	definitions map[string]*reachv1.ToolDefinition
	host        reachv1.HostService_HostServer
	waiting     sync.Map
}

var server = &relay{definitions: map[string]*reachv1.ToolDefinition{}}

func TestMain(m *testing.M) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	rpcs := grpc.NewServer()
	reachv1.RegisterCatalogServiceServer(rpcs, server)
	reachv1.RegisterGatewayServiceServer(rpcs, server)
	reachv1.RegisterHostServiceServer(rpcs, server)
	go rpcs.Serve(listener)
	os.Clearenv()
	os.Setenv("REACH_ADDRESS", listener.Addr().String())
	os.Setenv("REACH_API_KEY", "secret")
	m.Run()
}

func (r *relay) definition(name string) *reachv1.ToolDefinition {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.definitions[name]
}

func (r *relay) Register(_ context.Context, request *reachv1.RegisterRequest) (*reachv1.RegisterResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	response := &reachv1.RegisterResponse{}
	for _, tool := range request.Tools {
		registration := &reachv1.Registration{Name: tool.Name, Version: "v1"}
		if tool.Name == "" {
			registration = &reachv1.Registration{Outcome: reachv1.RegistrationOutcome_REGISTRATION_OUTCOME_REFUSED, Error: "no name"}
		}
		r.definitions[tool.Name] = tool
		response.Registrations = append(response.Registrations, registration)
	}
	return response, nil
}

func (r *relay) Execute(ctx context.Context, request *reachv1.ExecuteRequest) (*reachv1.ExecuteResponse, error) {
	id, answer := request.IdempotencyKey, make(chan *reachv1.Result, 1)
	invoke := &reachv1.Invoke{
		InvokeId:      id,
		Tool:          request.Tool,
		ArgumentsJson: request.ArgumentsJson,
		User:          request.User,
		Timeout:       &durationpb.Duration{Seconds: 600},
	}
	if r.definition(request.Tool).SecurityLevel != reachv1.SecurityLevel_SECURITY_LEVEL_READONLY {
		invoke.Receipt = id
	}
	r.waiting.Store(id, answer)
	r.mu.Lock()
	r.host.Send(&reachv1.HostResponse{Message: &reachv1.HostResponse_Invoke{Invoke: invoke}})
	r.mu.Unlock()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case result := <-answer:
		status := map[reachv1.Outcome]reachv1.Status{
			reachv1.Outcome_OUTCOME_OK:         reachv1.Status_STATUS_OK,
			reachv1.Outcome_OUTCOME_TOOL_ERROR: reachv1.Status_STATUS_TOOL_ERROR,
			reachv1.Outcome_OUTCOME_CRASHED:    reachv1.Status_STATUS_OUTCOME_UNKNOWN,
		}[result.Outcome]
		return &reachv1.ExecuteResponse{Status: status, ResultJson: result.ResultJson, Message: result.Message}, nil
	}
}

func (r *relay) Host(stream reachv1.HostService_HostServer) error {
	for {
		request, err := stream.Recv()
		if err != nil {
			return nil
		}
		response := &reachv1.HostResponse{}
		r.mu.Lock()
		switch message := request.Message.(type) {
		case *reachv1.HostRequest_Hello:
			r.host, response.Message = stream, &reachv1.HostResponse_Welcome{}
		case *reachv1.HostRequest_Drain:
			response.Message = &reachv1.HostResponse_Drained{}
		case *reachv1.HostRequest_Result:
			response.Message = &reachv1.HostResponse_Ack{Ack: &reachv1.Ack{InvokeId: message.Result.InvokeId}}
			if answer, ok := r.waiting.LoadAndDelete(message.Result.InvokeId); ok {
				answer.(chan *reachv1.Result) <- message.Result
			}
		}
		stream.Send(response)
		r.mu.Unlock()
	}
}
