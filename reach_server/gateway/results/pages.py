"""Cut JSON into pages that each fit a budget, are valid JSON, and together hold all of it exactly once.

A page is `{"partial": ..., "from": [...], "left_out": "..."}`. `partial` has the shape of the whole. `from` is the
way to its first piece: field names, list indexes and, inside a string, a count of characters.
"""

from collections import deque
from collections.abc import Sequence
from itertools import islice
from typing import Any

import msgspec

from reach_server.catalog.schema.outline import spell
from reach_server.gateway.results.view import VERBATIM, below, clip, rank

Way = list[Any]
_encode = msgspec.json.encode
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ITEMS = msgspec.json.Decoder(list[msgspec.Raw])
_MOST_DEPTH = 32


class _NoRoom(Exception):
    """A field's name, a number or sheer depth takes a page by itself."""


def split(data: bytes, budget: int, key_fields: Sequence[str] = (), origin: Way | None = None) -> list[bytes]:
    """`data` is compact JSON: the whole, or what is left of it from `origin` on."""
    try:
        return _split(data, budget, list(key_fields), origin or [], "partial")
    except _NoRoom:
        whole = b'{"partial":%b,"from":%b}' % (data, _encode(origin)) if origin else data
        return _split(_encode(whole.decode()), budget, [], [], "partial_text")


def resplit(pages: list[bytes], budget: int) -> list[bytes]:
    """The same content under another budget."""
    first, *rest = map(VERBATIM.decode, pages)
    label, origin = next(iter(first)), first.get("from", [])
    joined = _thaw(first[label])
    for page in rest:
        joined = _join(joined, page[label], page["from"])
    data = msgspec.json.encode(joined, enc_hook=lambda text: "".join(text.pieces))
    return split(data, budget, (), origin) if label == "partial" else _split(data, budget, [], origin, label)


class _Pieces:
    """A string that is being joined. Adding to a str would copy it for each page."""

    def __init__(self, text: str) -> None:
        self.pieces = [text]


def _thaw(value: Any) -> Any:
    return _Pieces(value) if isinstance(value, str) else value


def _join(held: Any, part: Any, way: Way) -> Any:
    if isinstance(part, str):
        held = _thaw(held)
        held.pieces.append(part)
        return held
    if len(way) > 1:  # The first member continues the last one held.
        if isinstance(part, dict):
            held[way[0]] = _join(held[way[0]], part.pop(way[0]), way[1:])
        else:
            held[-1] = _join(held[-1], part.pop(0), way[1:])
    if isinstance(part, dict):
        held.update(part)
    else:
        held.extend(part)
    return held


def _split(data: bytes, budget: int, keys: list[str], origin: Way, label: str) -> list[bytes]:
    note_room = min(budget // 4, 200)
    root = _open(data, keys, origin, budget - note_room, 0)
    pages: list[bytes] = []
    while root and not root.finished:
        way = root.way()
        start = b',"from":' + _encode(way) if way else b""
        if not (part := root.take(budget - note_room - len(start) - len(label) - 19, True)):
            raise _NoRoom
        note = b""
        if not root.finished:
            text = "; ".join(root.left_out(())).replace("\\", "/").replace('"', "'")
            note = b',"left_out":' + _encode(clip("".join(filter(str.isprintable, text)), note_room - 2))
        pages.append(b'{"%b":%b%b%b}' % (label.encode(), part, start, note))
    if not pages:
        raise _NoRoom
    return pages


def _open(data: bytes, keys: list[str], origin: Way, page: int, depth: int) -> "_Text | _Members | None":
    if len(data) == 2 or depth > _MOST_DEPTH:
        return None
    if data.startswith(b'"'):
        return _Text(msgspec.json.decode(data), origin)
    return _Members(data, keys, origin, page, depth) if data.startswith((b"{", b"[")) else None


class _Text:
    def __init__(self, text: str, origin: Way) -> None:
        self._text, self._at, self._before = text, 0, origin[0] if origin else 0

    @property
    def finished(self) -> bool:
        return self._at == len(self._text)

    def way(self) -> Way:
        return [done] if (done := self._before + self._at) else []

    def take(self, room: int, first: bool) -> bytes:
        count = min(room - 2, len(self._text) - self._at)
        while count > 0 and len(part := _encode(self._text[self._at : self._at + count])) > room:
            count = min(count - 1, count * room // len(part))
        if count <= 0:
            return b""
        self._at += count
        return part

    def left_out(self, path: tuple[Any, ...]) -> list[str]:
        return [_note(path, f"{len(self._text) - self._at} of {self._before + len(self._text)} characters")]


class _Members:
    """What is left of an object or a list. Only its first member can be partly taken."""

    def __init__(self, data: bytes, keys: list[str], origin: Way, page: int, depth: int) -> None:
        self._keys, self._page, self._depth = keys, page, depth
        self._named, self._begun = data.startswith(b"{"), bool(origin)
        self._left: deque[tuple[Any, Any]]
        if self._named:
            fields = list(_FIELDS.decode(data).items())
            if not origin:  # A total or a cursor must not wait behind the rows.
                fields.sort(key=lambda field: (rank(keys, field[0]) == len(keys), len(field[1]) > page // 4))
            self._left = deque(fields)
        else:
            self._left = deque(enumerate(_ITEMS.decode(data), origin[0] if origin else 0))
        self._inner = self._open_first(origin[1:]) if origin[1:] else None

    @property
    def finished(self) -> bool:
        return not self._left

    def way(self) -> Way:
        return [self._left[0][0], *(self._inner.way() if self._inner else ())] if self._begun else []

    def take(self, room: int, first: bool) -> bytes:
        """`first`: nothing is on the page yet."""
        parts: list[bytes] = []
        room -= 1
        while self._left:
            name, raw = self._left[0]
            label = _encode(name) + b":" if self._named else b""
            room -= len(label) + 1
            if self._inner is None and len(raw) <= room:
                part = bytes(raw)
            else:
                alone = first and not parts
                # A row or a text that fits the next page stays in one piece.
                whole = len(raw) <= self._page * 3 // 4 and not (self._named and bytes(raw).startswith(b"["))
                if self._inner is None and (alone or not whole):
                    self._inner = self._open_first([])
                if self._inner is None or not (part := self._inner.take(room, alone)):
                    break
            parts.append(label + part)
            room -= len(part)
            if self._inner and not self._inner.finished:
                break
            self._left.popleft()
            self._inner = None
        self._begun |= bool(parts)
        return (b"{%b}" if self._named else b"[%b]") % b",".join(parts) if parts else b""

    def left_out(self, path: tuple[Any, ...]) -> list[str]:
        notes = self._inner.left_out((*path, self._left[0][0])) if self._inner else []
        skip = 1 if self._inner else 0
        if not (count := len(self._left) - skip):
            return notes
        if not self._named:
            return [*notes, _note(path, f"{count} of {self._left[-1][0] + 1} items")]
        names = ", ".join(name[:40] for name, _ in islice(self._left, skip, skip + 5))
        return [*notes, _note(path, f"fields {names}" + (f" and {count - 5} more" if count > 5 else ""))]

    def _open_first(self, origin: Way) -> "_Text | _Members | None":
        name, raw = self._left[0]
        keys = below(self._keys, name) if self._named else self._keys
        return _open(bytes(raw), keys, origin, self._page, self._depth + 1)


def _note(path: tuple[Any, ...], what: str) -> str:
    return f"{spell(path)}: {what}" if path else what
