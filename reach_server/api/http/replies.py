"""The JSON that this door answers with."""

from collections.abc import Mapping
from typing import Any

from starlette.responses import Response

from reach_server import jsontext
from reach_server.errors import ReachError

_ADVICE = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}, 503: {"retry-after": "1"}}


def json_reply(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(jsontext.dumps(value), status, headers, "application/json")


def error_reply(error: ReachError, status: int = 0, headers: Mapping[str, str] | None = None) -> Response:
    status = status or error.http_status
    body = {"error": {"reason": error.reason, "message": str(error)}}
    return json_reply(body, status, headers or _ADVICE.get(status))
