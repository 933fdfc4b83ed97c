package reach

import (
	"context"
	"time"

	"agent-reach.invalid/reach/reachv1"
	"google.golang.org/protobuf/types/known/durationpb"
)

const longestPoll = 30 * time.Second

// Confirm relays the user's yes. It does not run the call: execute it again with the confirmation's id.
// Never let a model call it.
func (c *Client) Confirm(ctx context.Context, confirmationID string, user User) (*reachv1.Confirmation, error) {
	return c.answer(ctx, confirmationID, user, false)
}

// Decline relays the user's no.
func (c *Client) Decline(ctx context.Context, confirmationID string, user User) (*reachv1.Confirmation, error) {
	return c.answer(ctx, confirmationID, user, true)
}

func (c *Client) answer(ctx context.Context, id string, user User, decline bool) (*reachv1.Confirmation, error) {
	var fields jsonFields
	request := &reachv1.ConfirmRequest{ConfirmationId: id, User: user.message(&fields), Decline: decline}
	if fields.err != nil {
		return nil, fields.err
	}
	response, err := call(ctx, defaultTimeout, reachv1.NewConfirmationServiceClient(c.conn).Confirm, request)
	return response.GetConfirmation(), err
}

// WaitForConfirmation returns a confirmation once someone, such as an operator, has answered it or it has expired.
func (c *Client) WaitForConfirmation(ctx context.Context, confirmationID string) (*reachv1.Confirmation, error) {
	request := &reachv1.GetConfirmationRequest{ConfirmationId: confirmationID, Wait: durationpb.New(longestPoll)}
	get := reachv1.NewConfirmationServiceClient(c.conn).GetConfirmation
	for {
		response, err := call(ctx, longestPoll+defaultTimeout, get, request)
		if response.GetConfirmation().GetState() != reachv1.ConfirmationState_CONFIRMATION_STATE_PENDING {
			return response.GetConfirmation(), err
		}
	}
}
