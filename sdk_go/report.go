package reach

import (
	"context"
	"time"

	"agent-reach.invalid/reach/reachv1"
)

// ReportRequest narrows a report. Its zero value is every tool over 7 days.
type ReportRequest struct {
	Window time.Duration
	Tool   string
	Domain string
	Owner  string
}

// Report returns which tools are reached, and why others are not. It takes the role viewer or operator.
func (c *Client) Report(ctx context.Context, request ReportRequest) (*reachv1.ReportResponse, error) {
	return call(ctx, defaultTimeout, reachv1.NewReportServiceClient(c.conn).Report, &reachv1.ReportRequest{
		Window: optionalDuration(request.Window),
		Tool:   request.Tool,
		Domain: request.Domain,
		Owner:  request.Owner,
	})
}
