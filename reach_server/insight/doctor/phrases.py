"""Words and phrases, in scripts with spaces and without."""

import re

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_UNIT = re.compile(rf"([{_UNSPACED}]+)|[^\W_{_UNSPACED}]+")


def length(text: str) -> float:
    """In words. Two characters of a script without spaces count as one."""
    return sum(len(run) / 2 if run else 1 for run in _UNIT.findall(text))
