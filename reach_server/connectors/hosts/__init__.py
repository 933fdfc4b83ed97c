"""Tools that a service hosts over its stream, on this replica or another."""

from reach_server.connectors.hosts.hosts import Hosts
from reach_server.connectors.hosts.link import Link

__all__ = ["Hosts", "Link"]
