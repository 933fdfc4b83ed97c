"""Report, doctor and monitoring: what the records say about which tools are reached."""

from reach_server.insight.insight import Insight

__all__ = ["Insight"]
