"""What is kept of past traffic, within which bounds, and how much each part counts."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import msgspec

MOST_PER_TOOL = 32
MOST_PER_USER_AND_TOOL = 4
MOST_PER_USER = 200

_WEAK = 0.25
# Reads succeed all day. Once there is no room, one is worth a write and an encoding only now and then.
_WEAK_STAYS = 86400


class Lesson(msgspec.Struct, frozen=True, array_like=True):
    """That a request, or else a call of another tool, led to the tool."""

    request: str
    previous_tool: str
    user: str
    """A hash."""
    strong: bool
    """Someone said so, as against a read that merely succeeded."""
    time: float


def with_lesson(lessons: Sequence[Lesson], new: Lesson, user_total: int) -> list[Lesson] | None:
    """A tool's lessons with this one in and, if need be, an older one out. None if it adds nothing."""
    kind = [old for old in lessons if bool(old.request) == bool(new.request)]
    own = [old for old in kind if old.user == new.user]
    same = [old for old in own if (old.request, old.previous_tool) == (new.request, new.previous_tool)]
    if same:
        rivals = same
    elif len(own) >= MOST_PER_USER_AND_TOOL or user_total >= MOST_PER_USER:
        rivals = own
    elif len(kind) >= MOST_PER_TOOL:
        rivals = kind
    else:
        return [*lessons, new]
    out = min(rivals, key=lambda old: (old.strong, old.time), default=None)
    if out is None or (not new.strong and (out.strong or new.time - out.time < _WEAK_STAYS)):
        return None
    return [*(old for old in lessons if old is not out), new]


def weights(lessons: Sequence[Lesson]) -> dict[str, float]:
    """By request. However much a user repeats, all their lessons on a tool count as one."""
    requests = [(lesson, 1.0 if lesson.strong else _WEAK) for lesson in lessons if lesson.request]
    by_user: defaultdict[str, float] = defaultdict(float)
    for lesson, weight in requests:
        by_user[lesson.user] += weight
    found: defaultdict[str, float] = defaultdict(float)
    for lesson, weight in requests:
        found[lesson.request] += weight / max(by_user[lesson.user], 1)
    return dict(found)


def predecessors(lessons: Sequence[Lesson]) -> Counter[str]:
    """How many users came to the tool from each other tool."""
    return Counter(lesson.previous_tool for lesson in lessons if lesson.previous_tool)
