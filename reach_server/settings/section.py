"""What every part of the settings shares."""

from typing import Any, TypeVar

import pydantic

from agent_reach.plain import unknown
from reach_server.errors import InvalidRequest

S = TypeVar("S", bound=pydantic.BaseModel)


class Section(pydantic.BaseModel):
    """Frozen, and an unknown key is an error that suggests the right one."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        for key in data:
            if key not in fields:
                raise ValueError(unknown("key", str(key), fields))
        # A heading whose lines are all commented out reads as null.
        return {key: value for key, value in data.items() if value is not None or fields[key].default is None}


def parse(kind: type[S], data: Any, source: str) -> S:
    """Validate, with an error that names the place and never repeats a value, which may be a secret."""
    try:
        return kind.model_validate(data)
    except pydantic.ValidationError as error:
        problems = [
            ": ".join(filter(None, [".".join(map(str, e["loc"])), e["msg"].removeprefix("Value error, ")]))
            for e in error.errors()
        ]
        raise InvalidRequest(f"{source}: {'; '.join(problems)}") from None
