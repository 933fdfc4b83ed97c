"""The one table that `make bench` prints."""

import statistics
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple


class Row(NamedTuple):
    what: str
    ours: str
    against: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None


def at_most(what: str, ours: float, other: float, unit: str, named: str, target: float | None) -> Row:
    ratio = ours / other
    goal = "" if target is None else f"≤ {target:g}x"
    met = None if target is None else ratio <= target
    return Row(what, f"{figure(ours)} {unit}", f"{named} {figure(other)} {unit}", f"{ratio:.2f}x", goal, met)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def milliseconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000


def median_ms(work: Callable[[], object], times: int) -> float:
    return statistics.median(milliseconds(work) for _ in range(times))


def show(rows: Iterable[Row]) -> None:
    print("| What | Agent-Reach | Against | Ratio | Target | Met |\n|---|---|---|---|---|---|")
    for row in rows:
        print(f"| {' | '.join(row[:5])} | {({True: 'yes', False: 'NO', None: ''})[row.met]} |", flush=True)
