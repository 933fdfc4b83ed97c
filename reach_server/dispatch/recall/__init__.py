"""The tools nearest to a request, by vectors and words."""

from reach_server.dispatch.recall.index import Subset
from reach_server.dispatch.recall.recall import Found, Recall
from reach_server.dispatch.recall.scoring import Match

__all__ = ["Found", "Match", "Recall", "Subset"]
