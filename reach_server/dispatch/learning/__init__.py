"""Which requests lead to which tool, and which tool follows which."""

from reach_server.dispatch.learning.learning import Learning
from reach_server.dispatch.learning.lessons import Lesson

__all__ = ["Learning", "Lesson"]
