"""The upstreams that an admin has set up, of both kinds."""

from reach_server.connectors.upstreams.registry import Upstreams

__all__ = ["Upstreams"]
