package reach

import (
	"context"

	"agent-reach.invalid/reach/reachv1"
)

// Report returns which tools are reached, and why others are not. A nil request means all tools over 7 days.
// It takes the role viewer or operator.
func (c *Client) Report(ctx context.Context, request *reachv1.ReportRequest) (*reachv1.ReportResponse, error) {
	return call(ctx, defaultTimeout, reachv1.NewReportServiceClient(c.conn).Report, request)
}
