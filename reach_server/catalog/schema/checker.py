"""A compiled schema: validates, and repairs what has exactly one lossless reading."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jsonschema_rs
from jsonschema_rs import ValidationError

from agent_reach.v1.gateway_service_pb2 import Hint
from reach_server.catalog.names import exported_parameter
from reach_server.catalog.schema import patterns
from reach_server.catalog.schema.effort import Effort
from reach_server.catalog.schema.hints import describe
from reach_server.catalog.schema.outline import Path, spell
from reach_server.catalog.schema.providers import parameter_names
from reach_server.catalog.schema.repair import DROP, apply, fixes_for

_ROUNDS = 6
_MOST_EFFORT = 20_000
_UNEXPLAINED = "does not fit the schema, and is too large or too deeply nested to say where"


def compile_schema(schema: Any) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(schema, offline=True, validate_formats=False, pattern_options=patterns.ENGINE)


@dataclass(slots=True)
class Checked:
    arguments: Any
    repaired: list[str]
    hints: list[Hint]
    """Empty if `arguments` is valid."""


class Checker:
    """Takes a schema that `normalize` returned. Never changes the value that it is given."""

    def __init__(self, schema: Any) -> None:
        self._schema, self._validator = schema, compile_schema(schema)
        self._names = parameter_names(schema)
        self._exported = {alias: name for name in self._names if (alias := exported_parameter(name)) != name}

    def check(self, arguments: Any) -> Checked:
        if self._exported and isinstance(arguments, dict):
            names = {alias: name for alias, name in self._exported.items() if name not in arguments}
            arguments = {names.get(key, key): value for key, value in arguments.items()}
        try:
            return Checked(arguments, [], []) if self._validator.is_valid(arguments) else self._repair(arguments)
        except (ValueError, RecursionError):
            return Checked(arguments, [], [Hint(message=_UNEXPLAINED)])

    def problems(self, value: Any) -> list[Hint]:
        """Without repair, and without quoting the value, which may hold hidden fields."""
        try:
            return [] if self._validator.is_valid(value) else describe(self._errors(value), quote=False)
        except (ValueError, RecursionError):
            return [Hint(message=_UNEXPLAINED)]

    def _repair(self, arguments: Any) -> Checked:
        """In rounds, since an object that came as text may need repair inside."""
        value, errors = arguments, self._errors(arguments)
        made: dict[Path, Any] = {}
        for _ in range(_ROUNDS):
            found = (fixes_for(error) or {} for error in errors)
            if not (fixes := {path: fix for some in found for path, fix in some.items() if path not in made}):
                break
            made |= fixes
            value = apply(value, fixes)
            if not (errors := self._errors(value)):
                return Checked(value, [spell(path) for path in made], [])
        nulls = {path for path, fix in made.items() if fix is DROP}
        return Checked(arguments, [], describe(errors, quote=True, nulls=nulls, parameters=self._names))

    def _errors(self, value: Any) -> list[ValidationError]:
        """An error costs far more than the value behind it, so a huge value gets only its first, or none."""
        if self._validator.is_valid(value):
            return []
        if not self._effort.exceeds(value, _MOST_EFFORT):
            return list(self._validator.iter_errors(value))
        if not self._effort.has_unions:
            try:
                self._validator.validate(value)
            except ValidationError as error:
                return [error]
        raise ValueError("too costly to explain")

    @cached_property
    def _effort(self) -> Effort:
        return Effort(self._schema)
