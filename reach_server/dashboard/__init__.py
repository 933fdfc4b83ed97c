"""The dashboard: pages rendered on the server, over the same service as every other door."""

from reach_server.dashboard.dashboard import Dashboard

__all__ = ["Dashboard"]
