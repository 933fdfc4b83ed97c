"""JSON as it travels: text in which integers stay exact."""

import hashlib
from typing import Any

import msgspec

from reach_server.errors import InvalidRequest

_encoder = msgspec.json.Encoder()
_canonical = msgspec.json.Encoder(order="sorted")


def loads(text: str | bytes, what: str = "the text") -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InvalidRequest(f"{what} is not valid JSON: {error}") from None
    except RecursionError:
        raise InvalidRequest(f"{what} is nested too deeply") from None


def dumps(value: Any) -> str:
    return _encoder.encode(value).decode()


def digest(*values: Any) -> str:
    """A hash of JSON values, whatever the order of their keys. It is how callers' text gets into Redis keys."""
    return hashlib.sha256(_canonical.encode(values)).hexdigest()[:32]
