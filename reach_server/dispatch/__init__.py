"""The funnel from a request to a few tools."""
