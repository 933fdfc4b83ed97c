"""The Agent-Reach server."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reach_server.in_process import embedded

__all__ = ["embedded"]


def __getattr__(name: str) -> Any:
    # Lazy, so that `reach --help` loads no server module.
    if name != "embedded":
        raise AttributeError(name)
    from reach_server.in_process import embedded

    return embedded
