"""MCP servers as upstreams, through the official SDK. Import its modules late: the SDK is slow to load."""
