"""JSON as it travels: text in which integers stay exact."""

import hashlib
from typing import Any

import msgspec

from reach_server.errors import InvalidRequest, LimitExceeded

MAX_DEPTH = 100

_encoder = msgspec.json.Encoder()
_canonical = msgspec.json.Encoder(order="sorted")


def loads(text: str | bytes, what: str = "the text") -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InvalidRequest(f"{what} is not valid JSON: {error}") from None
    except RecursionError:
        raise InvalidRequest(f"{what} is nested too deeply") from None


def loads_shallow(text: str, what: str) -> Any:
    """For a caller's value that is passed on. Near Python's recursion limit, it would parse here and fail later."""
    level = [value := loads(text, what)]
    if text.count("[") + text.count("{") <= MAX_DEPTH:
        return value
    for _ in range(MAX_DEPTH + 1):
        nested = [item for item in level if isinstance(item, dict | list)]
        if not nested:
            return value
        level = [inner for item in nested for inner in (item.values() if isinstance(item, dict) else item)]
    raise LimitExceeded(f"{what} is nested more than {MAX_DEPTH} deep")


def dumps(value: Any) -> str:
    return _encoder.encode(value).decode()


def digest(*values: Any) -> str:
    """A hash of JSON values, whatever the order of their keys. It is how callers' text gets into Redis keys."""
    return hashlib.sha256(_canonical.encode(values)).hexdigest()[:32]
