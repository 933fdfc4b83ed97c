package reach

import (
	"sync"
	"time"

	"agent-reach.invalid/reach/reachv1"
	"google.golang.org/grpc"
)

const closeTimeout = 2 * time.Second

// stream is one Host RPC. It has a connection of its own, so that its successor can reach another replica.
type stream struct {
	conn    *grpc.ClientConn
	rpc     reachv1.HostService_HostClient
	calls   *tally        // The calls that it delivered, and one for as long as it may deliver more.
	retired chan *Error   // Receives when another stream is needed: nil for GoAway, or why this one ended.
	ended   chan struct{} // Closed when nothing more can be received.

	sending sync.Mutex
}

func newStream(conn *grpc.ClientConn, rpc reachv1.HostService_HostClient) *stream {
	return &stream{
		conn:    conn,
		rpc:     rpc,
		calls:   newTally(),
		retired: make(chan *Error, 1),
		ended:   make(chan struct{}),
	}
}

// send drops what it cannot send: the receiver learns why, and a write's result is sent until it is acknowledged.
func (s *stream) send(request *reachv1.HostRequest) {
	s.sending.Lock()
	defer s.sending.Unlock()
	_ = s.rpc.Send(request)
}

// close lets the server read what was sent before the connection goes.
func (s *stream) close() {
	defer time.AfterFunc(closeTimeout, func() { s.conn.Close() }).Stop()
	s.sending.Lock()
	_ = s.rpc.CloseSend()
	s.sending.Unlock()
	<-s.ended
	s.conn.Close()
}
