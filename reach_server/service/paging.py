"""Page sizes and tokens."""

from reach_server.errors import InvalidRequest

MOST_BYTES = 3 << 20
"""A page stops here, under the 4 MiB that gRPC clients take by default."""


def size(wanted: int) -> int:
    return min(wanted or 100, 1000)


def position(token: str) -> int | None:
    if token and not (token.isascii() and token.isdigit() and len(token) < 18):
        raise InvalidRequest("the token is not one that a previous page gave")
    return int(token) if token else None
