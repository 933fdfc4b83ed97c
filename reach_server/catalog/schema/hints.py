"""Validation errors in words that a model can act on: where, what was wanted, and what came."""

import difflib
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any

from jsonschema_rs import ValidationError

from agent_reach.v1.gateway_service_pb2 import Hint
from reach_server import jsontext
from reach_server.catalog.schema.outline import Path, spell
from reach_server.catalog.schema.repair import TYPE_NAMES, fixes_for

MOST_HINTS = 10
_WANTED = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "exclusiveMinimum": "more than {}",
    "exclusiveMaximum": "less than {}",
    "multipleOf": "a multiple of {}",
    "minLength": "at least {} characters",
    "maxLength": "at most {} characters",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
    "additionalItems": "at most {} items",
    "minProperties": "at least {} fields",
    "maxProperties": "at most {} fields",
    "uniqueItems": "no item twice",
    "pattern": "text that matches {}",
    "const": "{}",
    "not": "a value that does not fit {}",
    "falseSchema": "nothing here",
    "contains": "an item that fits the schema's `contains`",
    "propertyNames": "field names that fit the schema's `propertyNames`",
}


def explain(tool_name: str, hints: Sequence[Hint]) -> str:
    lines = [f"- {hint.path or 'the arguments'}: {hint.message}" for hint in hints]
    return "\n".join([f"{tool_name} was not called, because its arguments are invalid:", *lines, _NEXT_STEP])


_NEXT_STEP = "Correct them and call it again. If you do not know a value, ask the user; do not make one up."


def describe(
    errors: Sequence[ValidationError], *, quote: bool, nulls: Collection[Path] = (), parameters: Sequence[str] = ()
) -> list[Hint]:
    """`nulls` are fields that repair left out. `parameters` are the names that the top level knows."""
    found = islice(_Wording(quote, nulls, parameters).all(errors), MOST_HINTS)
    return [Hint(path=spell(path), message=message[:1000]) for path, message in dict.fromkeys(found)]


class _Wording:
    def __init__(self, quote: bool, nulls: Collection[Path], parameters: Sequence[str]) -> None:
        self._quote, self._nulls, self._parameters = quote, nulls, parameters

    def all(self, errors: Sequence[ValidationError]) -> Iterator[tuple[Path, str]]:
        for error in errors:
            path, keyword, details = tuple(error.instance_path), error.kind.name, error.kind.as_dict()
            if keyword == "required":
                path = (*path, details["property"])
                yield path, "is required and cannot be null" if path in self._nulls else "is required but missing"
            elif keyword in ("additionalProperties", "unevaluatedProperties"):
                known = () if path else self._parameters
                for name in details["unexpected"]:
                    yield (*path, name), "is not a known field" + (_nearest(name, known) or "; leave it out")
            elif keyword in ("anyOf", "oneOf"):
                yield from self._union(error, details["context"])
            else:
                yield path, self._mismatch([error])

    def _union(self, error: ValidationError, branches: list[list[ValidationError]]) -> Iterator[tuple[Path, str]]:
        """Speak of the alternative that the value was meant for, if that is clear."""
        path = tuple(error.instance_path)
        if not all(branches):
            yield path, "fits more than one of the alternatives, but must fit exactly one"
            return
        meant = [errors for errors in branches if not any(_rules_out(each, len(path), 0) for each in errors)]
        if not meant:
            yield path, self._mismatch([next(e for e in errors if _rules_out(e, len(path), 0)) for errors in branches])
            return
        meant = [errors for errors in meant if not any(_rules_out(each, len(path), 1) for each in errors)] or meant
        if len(meant) == 1:
            yield from self.all([each for each in meant[0] if not (self._quote and fixes_for(each))] or meant[0])
            return
        options = (
            " and ".join(f"{spell(at[len(path) :])} {text}".strip() for at, text in islice(self.all(errors), 3))
            for errors in sorted(meant, key=len)[:5]
        )
        yield path, "fits none of the alternatives; correct one of these: " + "; or ".join(dict.fromkeys(options))

    def _mismatch(self, errors: list[ValidationError]) -> str:
        value = errors[0].instance
        kind = TYPE_NAMES.get(type(value), "number")
        wanted = " or ".join(dict.fromkeys(map(_wanted, errors)))
        if not self._quote or value is None:
            return f"expected {wanted}, got {_a(kind)}"
        got = f"the {kind} {_show(value)}" if errors[0].kind.name == "type" else _show(value)
        if errors[0].kind.name.endswith(("Length", "Items")) and isinstance(value, str | list):
            got = f"{len(value)}: {got}"
        options = [option for error in errors for option in _options(error)]
        return f"expected {wanted}, got {got}" + (_nearest(value, options) if isinstance(value, str) else "")


def _rules_out(error: ValidationError, depth: int, below: int) -> bool:
    """The value has the wrong type for an alternative or, one level below, the wrong tag."""
    if len(error.instance_path) != depth + below:
        return False
    return len(_options(error)) == 1 if below else error.kind.name in ("type", "enum", "const")


def _options(error: ValidationError) -> list[Any]:
    details = error.kind.as_dict()
    return [details["expected_value"]] if error.kind.name == "const" else list(details.get("options", ()))


def _wanted(error: ValidationError) -> str:
    keyword, details = error.kind.name, error.kind.as_dict()
    if keyword == "type":
        return " or ".join(map(_a, sorted(details["types"], key=lambda kind: kind == "null")))
    if keyword == "enum":
        more = len(details["options"]) - 20
        return "one of " + ", ".join(map(_show, details["options"][:20])) + (f" and {more} more" if more > 0 else "")
    if keyword not in _WANTED:
        return f"a value that fits the schema's `{keyword}`"
    detail = next(iter(details.values()), None)
    return _WANTED[keyword].format(detail if keyword == "pattern" else "{}" not in _WANTED[keyword] or _show(detail))


def _a(kind: str) -> str:
    return kind if kind == "null" else f"an {kind}" if kind[0] in "aio" else f"a {kind}"


def _show(value: Any) -> str:
    text = str(value) if type(value) not in TYPE_NAMES else jsontext.dumps(value)
    return text if len(text) <= 80 else text[:79] + "…"


def _nearest(text: str, options: Sequence[Any]) -> str:
    folded = {option.casefold(): option for option in options[:2000] if isinstance(option, str)}
    close = difflib.get_close_matches(text[:80].strip().casefold(), folded, n=1, cutoff=0.5)
    return f"; did you mean {_show(folded[close[0]])}?" if close else ""
