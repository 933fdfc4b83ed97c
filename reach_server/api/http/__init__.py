"""The HTTP door: JSON for every unary RPC, the MCP endpoint, health and metrics, on one listener."""

from reach_server.api.http.door import HttpDoor

__all__ = ["HttpDoor"]
