"""Links between a tool that needs an id and the tools that can find one.

"Who directed Alien?" fits `movie_credits(movie_id)`, but the model cannot call it without `search_movie`.
"""

import re
from dataclasses import dataclass
from typing import Any

from reach_server.dispatch.recall.text import words

_ID = frozenset(words("id ids uri uris uuid"))
_FINDS = frozenset(words("search find lookup 搜索 查找")) - set("搜索查找")
_QUERY = frozenset(("q", "query", "keyword", "keywords", "search", "term"))
# Letters with digits, a long number, or the word itself.
_GIVEN = re.compile(r"(?i)[a-z][-_#]?\d|\d[a-z]{3}|\d{5}|#\d|(?<![a-z])ids?(?![a-z])|编号|单号")


@dataclass(frozen=True, slots=True)
class Links:
    needs: tuple[str, ...]
    """Things, such as "movie", whose id it must be given."""
    yields: tuple[str, ...]
    """Things whose id it may return without being given one."""
    searches: bool


def links(name: str, description: str, parameters: dict[str, Any], results: list[str], writes: bool) -> Links:
    """`results` are the names of its result's fields."""
    own = frozenset(words(name))
    required = [words(key) for key in parameters.get("required", ())]
    needs = frozenset(word for key in required if key and key[-1] in _ID for word in key[-2:-1] or own)
    searches = bool(own & _FINDS or _QUERY.intersection(parameters.get("required", ())))
    returned = [key[-2] for key in map(words, results) if len(key) > 1 and key[-1] in _ID]
    yields = frozenset([*own, *returned, *(words(description)[:30] if searches else ())])
    return Links(tuple(needs), () if needs or writes else tuple(yields), searches)


def gives_id(request: str) -> bool:
    return bool(_GIVEN.search(request))
