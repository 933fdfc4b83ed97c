"""What the SDK raises, and the one exception that a tool raises on purpose."""

from typing import Any


class ReachError(Exception):
    """An RPC failed. `reason` is a name from the protocol's ErrorReason, or "UNREACHABLE" or "DEADLINE_EXCEEDED"."""

    reason = "INTERNAL"

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason or self.reason


class AccessDenied(ReachError):
    """The key is not valid, lacks the role, or may not touch this."""

    reason = "KEY_INVALID"


class InvalidRequest(ReachError, ValueError):
    """Something is missing, malformed or past a limit. The text names it."""

    reason = "INVALID_REQUEST"


class NotFound(ReachError):
    """There is no such thing, it has expired, or the caller may not see it."""

    reason = "NOT_FOUND"


class Conflict(ReachError):
    """The thing is not in a state that allows this, such as a declined confirmation."""

    reason = "CONFLICT"


class Unavailable(ReachError):
    """The server did not answer, or cannot serve just now."""

    reason = "UNREACHABLE"
    #: False only if the request is known to have had no effect.
    delivered = True


class ToolRefused(InvalidRequest):
    """A tool that was to be hosted has a definition that cannot be registered."""


class ToolError(Exception):
    """Raise it in a tool that refuses and has changed nothing. The model sees the message and the data."""

    def __init__(self, message: str, data: Any = None) -> None:
        super().__init__(message)
        self.data = data
