"""A CEL expression over `user`, `args`, `tool` and `caller`, compiled when the settings are read."""

import functools
from typing import Annotated, Any

from pydantic import AfterValidator


class ConditionError(Exception):
    """The expression has no true or false answer for these values."""


@functools.lru_cache(maxsize=4096)
def _compile(source: str) -> Any:
    from cel_expr_python import cel

    environment = cel.NewEnv(variables=dict.fromkeys(("user", "args", "tool", "caller"), cel.Type.DYN))
    try:
        program = environment.compile(source)
    except RuntimeError as error:
        cause = str(error).splitlines()[0].split("<input>:")[-1].removesuffix(" [INVALID_ARGUMENT]")
        raise ValueError(f"{source!r} does not compile: {cause}. It can use user, args, tool and caller") from None
    if program.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
        raise ValueError(f"{source!r} is not true or false")
    return program


def _checked(source: str) -> str:
    _compile(source)
    return source


Condition = Annotated[str, AfterValidator(_checked)]


def holds(condition: str, values: dict[str, Any]) -> bool:
    try:
        answer = _compile(condition).eval(data=values).value()
    except RuntimeError as error:
        raise ConditionError(str(error)) from None
    if not isinstance(answer, bool):
        raise ConditionError(str(answer))
    return answer
