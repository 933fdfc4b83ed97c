// A shipping service in Go. It hosts its tool until it is stopped.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"agent-reach.invalid/reach"
)

type Order struct {
	OrderID int64 `json:"order_id" jsonschema:"The order's number"`
}

type Parcel struct {
	OrderID int64  `json:"order_id"`
	Place   string `json:"place"`
}

var places = map[int64]string{9007199254740993: "杭州转运中心"}

func track(_ context.Context, order Order) (Parcel, error) {
	place, ok := places[order.OrderID]
	if !ok {
		return Parcel{}, &reach.ToolError{Message: fmt.Sprintf("Order %d has no parcel.", order.OrderID)}
	}
	return Parcel{order.OrderID, place}, nil
}

func main() {
	client, err := reach.New(reach.Config{})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	err = client.Serve(ctx, reach.NewTool(reach.Definition{
		Name:          "order_track",
		Description:   "Live tracking of an order, for when the user asks where a parcel is.",
		Aliases:       []string{"快递到哪了"},
		Domain:        "shipping",
		SecurityLevel: reach.ReadOnly,
	}, track))
	if err != nil {
		log.Fatal(err)
	}
}
