"""When two sets of arguments count as the same."""

import re
from typing import Any

from reach_server import jsontext

_FRACTION = re.compile(r"-?\d+\.\d+")


def exact(arguments: Any) -> str:
    """Equal as JSON: a round trip through JavaScript turns 100.0 into 100."""
    return jsontext.digest(_plain(arguments, nulls=True))


def identical(arguments: Any) -> str:
    """Also whether or not a null is spelt out, as strict-mode models do for what they omit."""
    return jsontext.digest(_plain(arguments, nulls=False))


def respelt(arguments: Any) -> str:
    """Also whether or not a number or a boolean is in quotes, which repair would put right."""
    return jsontext.digest(_quoted(_plain(arguments, nulls=False)))


def _quoted(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _quoted(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_quoted, value))
    return value if isinstance(value, str) else jsontext.dumps(value)


def alike(values: list[Any]) -> str:
    """Also across what a model that rewords may change: 100 and "100.0", the case of an id, the order of a list."""
    return jsontext.digest([_folded(_plain(value, nulls=False)) for value in values])


def _folded(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _folded(item) for name, item in value.items()}
    if isinstance(value, list):
        return sorted({jsontext.digest(_folded(item)) for item in value})
    text = str(value).strip().casefold()
    return text.rstrip("0").removesuffix(".") if _FRACTION.fullmatch(text) else text


def _plain(value: Any, nulls: bool) -> Any:
    if isinstance(value, dict):
        return {name: _plain(item, nulls) for name, item in value.items() if nulls or item is not None}
    if isinstance(value, list):
        return [_plain(item, nulls) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
