"""Words and phrases, in scripts with spaces and without."""

import re
import unicodedata

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_UNIT = re.compile(rf"([{_UNSPACED}]+)|[^\W_{_UNSPACED}]+")
_STRETCH = re.compile(rf"[{_UNSPACED}]+|[^\W\d_{_UNSPACED}]+(?: +[^\W\d_{_UNSPACED}]+)*")
# Ids, addresses and what redaction left behind.
_PERSONAL = re.compile(r"[a-z_.-]*[\d@/][a-z\d_.@/-]*|\[redacted\]")
_FILLER = frozenset(
    re.findall(
        r"[a-z]+|\S",
        "about all also and any are based been but can could did does don find for from get give has have help how "
        "including information interested into its just know like look looking more need not now our out please "
        "provide related show some specific tell than thanks that the their them then there these they this those "
        "using want was were what when where which while who why will with would you your "
        "的 了 吗 呢 吧 啊 呀 我 你 您 他 她 们 请 帮 给 要 想 是 在 有 和 与 把 这 那 个 一 么 什 怎 就 都 也 还 能",
    )
)


def length(text: str) -> float:
    """In words. Two characters of a script without spaces count as one."""
    return sum(len(run) / 2 if run else 1 for run in _UNIT.findall(text))


def plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def units(text: str) -> list[str]:
    """Words, and the characters of scripts without spaces."""
    return [unit for match in _UNIT.finditer(plain(text)) for unit in match[1] or [match[0]]]


def phrases(text: str) -> set[str]:
    """Every short run of words that could serve as a keyword. Nothing with a digit does: it is somebody's id."""
    found: set[str] = set()
    for stretch in _STRETCH.findall(_PERSONAL.sub("|", plain(text))):
        unspaced = re.match(f"[{_UNSPACED}]", stretch)
        parts, glue, sizes = (stretch, "", range(2, 7)) if unspaced else (stretch.split(), " ", range(1, 4))
        edges = [unit not in _FILLER and bool(unspaced or len(unit) > 2) for unit in parts]
        for size in sizes:
            found.update(
                glue.join(parts[at : at + size])
                for at in range(len(parts) - size + 1)
                if edges[at] and edges[at + size - 1]
            )
    return found
